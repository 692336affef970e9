"""Makes one model's folder in the cache. Usage: python -m zoo.prepare NAME

A recipe writes the model to the path that it is given, and returns its inputs by case.
"""

import fcntl
import importlib
import shutil
import sys
import warnings

import numpy as np

from zoo import FORESTS, MODELS


def prepare(name):
    model = (MODELS | FORESTS)[name]
    draft = model.folder.with_name(f".{name}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    with open(model.folder.with_name(f".{name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if model.folder.exists():
            return
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        recipe = getattr(importlib.import_module(f"zoo.{model.recipes}"), name.replace("-", "_"))
        for index, (case, feed) in enumerate(recipe(draft / "model.onnx").items()):
            np.savez(draft / f"{index}-{case}.npz", **feed)
        draft.rename(model.folder)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    prepare(sys.argv[1])
