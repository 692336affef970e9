"""Recipes for decoders as onnxruntime-genai's model builder writes them, with GroupQueryAttention."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from zoo.exporters import run
from zoo.text import tokens

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def build(repository, precision, path):
    """The builder is a script that imports its neighbours. Its weights go to a second file."""
    script = Path(importlib.util.find_spec("onnxruntime_genai").origin).parent / "models/builder.py"
    from huggingface_hub.constants import HF_HUB_CACHE

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        options = ["-m", repository, "-o", folder, "-p", precision, "-e", "cpu", "-c", HF_HUB_CACHE]
        subprocess.run([sys.executable, script, *options, "--extra_options", "hf_token=false"], check=True)
        for file in Path(folder).glob("model.onnx*"):
            file.rename(path.with_name(file.name))


def smollm2_steps(path):
    """A token after a prompt, and prompts alone."""
    ids = tokens(SMOLLM2, 1, 1024)["input_ids"]
    pasts = [f"past_key_values.{layer}.{kind}" for layer in range(30) for kind in ("key", "value")]
    no_past = dict.fromkeys(pasts, np.zeros((1, 3, 0, 64), np.float32))

    def step(start, end, past):
        return {"input_ids": ids[:, start:end], "attention_mask": np.ones((1, end), np.int64), **past}

    present = run(path, step(0, 64, no_past))
    token = step(64, 65, {name: present[name.replace("past_key_values", "present")] for name in pasts})
    return {"1x1+64": token, "1x64+0": step(0, 64, no_past), "1x1024+0": step(0, 1024, no_past)}


def smollm2(path):
    build(SMOLLM2, "fp32", path)
    return smollm2_steps(path)


def smollm2_int4(path):
    build(SMOLLM2, "int4", path)
    return smollm2_steps(path)
