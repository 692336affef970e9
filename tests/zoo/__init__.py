"""Real pretrained models with real inputs, for `make test-models` and `make bench`.

A model is downloaded or exported on first use, in the exporters' own environment, and then kept in the
cache outside the checkout. This module needs only NumPy.
"""

from __future__ import annotations

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(
    os.environ.get("INFERD_CACHE") or Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "inferd")
)
Feed = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Model:
    name: str
    recipes: str  # The module of this package that has a function of the model's name.
    storage: Literal["f32", "f16", "int8", "int4"] = "f32"
    environment: str = "models"

    @property
    def folder(self) -> Path:
        return CACHE / "models" / self.name

    @property
    def path(self) -> Path:
        """The ONNX file, made first if need be."""
        if not self.folder.exists():
            print(f"zoo: preparing {self.name} in {self.folder}", file=sys.stderr, flush=True)
            subprocess.run([ROOT / "scripts/deps.sh", self.environment], check=True)
            python = CACHE / f"venv-{self.environment}/bin/python"
            subprocess.run([python, "-m", "zoo.prepare", self.name], cwd=ROOT / "tests", check=True)
        return self.folder / "model.onnx"

    def cases(self) -> dict[str, Feed]:
        """Inputs by the name of their shape. The first is the usual size."""
        files = sorted(self.path.parent.glob("*.npz"))
        return {file.stem.split("-", 1)[1]: dict(np.load(file)) for file in files}


MODELS = {
    model.name: model
    for model in (
        Model("resnet50", "vision"),
        Model("resnet18", "vision"),
        Model("mobilenetv2", "vision"),
        Model("minilm", "text"),
        Model("bert", "text"),
        Model("minilm-int8", "text", "int8"),
        Model("resnet50-qdq", "vision", "int8"),
        Model("resnet50-qoperator", "vision", "int8"),
        Model("minilm-uint8", "text", "int8"),
        Model("minilm-f16", "text", "f16"),
        Model("minilm-o3", "text"),
        Model("minilm-o3-int8", "text", "int8"),
        Model("minilm-dynamo", "text"),
        Model("minilm-opset23", "text"),
        Model("cross-encoder", "text"),
        Model("gpt2", "text"),
        Model("t5-encoder", "text"),
        Model("t5-decoder", "text"),
        Model("smollm2", "decoders", environment="genai"),
        Model("smollm2-int4", "decoders", "int4", environment="genai"),
        Model("resnet18-dynamo", "vision"),
        Model("vit", "vision"),
        Model("dinov2", "vision"),
        Model("detr", "vision"),
        Model("piper", "speech"),
        Model("whisper-encoder", "speech"),
        Model("whisper-decoder", "speech"),
        Model("wav2vec2", "speech"),
        Model("mobilenetv2-nhwc", "tensorflow_models", environment="tensorflow"),
    )
}

# Their outputs include lists of dictionaries, which OpenVINO lacks.
FORESTS = {name: Model(name, "forests") for name in ("random-forest", "xgboost", "lightgbm")}

# The cases by which speed is judged, as (model, case).
SUITE = [
    ("resnet50", "1x224x224"),
    ("resnet18", "1x224x224"),
    ("mobilenetv2", "1x224x224"),
    ("minilm", "1x16"),
    ("minilm", "1x128"),
    ("minilm", "16x16"),
    ("bert", "1x128"),
]
