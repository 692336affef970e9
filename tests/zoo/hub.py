"""Whole hub folders: links into the Hugging Face cache, with an ONNX file in onnx/. Importing needs only NumPy.

As a program, which hub_folder() runs in the exporters' environment: python -m zoo.hub NAME
"""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from zoo import CACHE, MODELS, ROOT

REPOSITORIES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5-small": "intfloat/e5-small-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "cross-encoder": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "granite": "ibm-granite/granite-embedding-30m-english",
    "mxbai": "mixedbread-ai/mxbai-rerank-xsmall-v1",
    "sentiment": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}


def hub_folder(name: str) -> Path:
    folder = CACHE / "hub" / name
    if not folder.exists():
        subprocess.run([ROOT / "scripts/deps.sh", "models"], check=True)
        python = CACHE / "venv-models/bin/python"
        subprocess.run([python, "-m", "zoo.hub", name], cwd=ROOT / "tests", check=True)
    return folder


def _prepare(name: str) -> None:
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "vocab.txt", "model.safetensors"]
    snapshot = Path(snapshot_download(REPOSITORIES[name], allow_patterns=patterns))
    draft = CACHE / "hub" / f".{name}.draft"
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(
        snapshot,
        draft,
        ignore=shutil.ignore_patterns("onnx"),
        copy_function=lambda source, link: Path(link).symlink_to(Path(source).resolve()),
    )
    graph = draft / "onnx/model.onnx"
    graph.parent.mkdir()
    if name in MODELS:
        graph.symlink_to(MODELS[name].path)
    else:
        from optimum.exporters.onnx import main_export

        export = draft / "export"
        task = "feature-extraction" if (draft / "modules.json").exists() else "text-classification"
        main_export(str(snapshot), export, task=task, library_name="transformers", do_validation=False)
        (export / "model.onnx").rename(graph)
        (export / "tokenizer.json").rename(graph.with_name("tokenizer.json"))
        shutil.rmtree(export)
    draft.rename(draft.with_name(name))


if __name__ == "__main__":
    _prepare(sys.argv[1])
