"""Runs the examples in the pages for developers and load testers, in order, on the demo and on tiny models.

The examples of http.md and grpc.md run beside the tests of those protocols."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from support.daemon_process import ROOT
from support.decoders import Decoder
from support.draw import Draw
from support.encoders import Encoder
from support.hub_models import write_trio
from support.text_models import parse
from support.trees import ml_graph
from support.web import wait_until_ready

# These download or export a model. A tiny one takes its place.
MAKES_A_MODEL = re.compile(r"hf download|import to_onnx|onnxruntime_genai")
STARTS_THE_DAEMON = re.compile(r"(?m)^(?:build/)?inferd (.*)&\n")

# The last option counts. Runs are short, and no threshold depends on this machine's speed.
PREAMBLE = """
inferctl() {
    if [ "$1" = bench ]; then set -- "${@/#50ms/60}" --seconds 0.05; fi
    command inferctl "$@"
}
curl() { command curl --silent --fail "$@"; }
"""


def write_hub_folders(folder):
    write_trio(folder / "models")
    (folder / "docs").mkdir()
    (folder / "docs/swaps.md").write_text(
        "# Swaps\n\nTo replace a model while it serves, rename the new file over the old one.\n"
    )


def write_argmax(folder):
    graph = "g (float[1, 10] scores) => (int64[1, 1] digit) { digit = ArgMax <axis = 1> (scores) }"
    onnx.save(parse(graph), folder / "argmax.onnx")


def write_forest(folder):
    stump = ml_graph(
        "TreeEnsembleClassifier",
        np.zeros((1, 4), np.float32),
        outputs=2,
        classlabels_int64s=[0, 1, 2],
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_featureids=[2, 0, 0],
        nodes_values=[2.5, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        class_treeids=[0, 0],
        class_nodeids=[1, 2],
        class_ids=[0, 1],
        class_weights=[1.0, 1.0],
    )
    onnx.save(renamed(stump.typed_model(), {"x0": "X"}), folder / "forest.onnx")


def write_encoder(folder):
    encoder = Encoder(Draw([0]), np.ones((2, 4), np.int64))
    encoder.graph.input(np.zeros((2, 4), np.int64))
    names = {"x0": "input_ids", "x1": "attention_mask", "x2": "token_type_ids"}
    model = renamed(encoder.graph.output(encoder.states).typed_model(), names)
    (folder / "models/embedder/onnx").mkdir(parents=True)
    onnx.save(model, folder / "models/embedder/onnx/model.onnx")


def write_decoder(folder):
    """Its caches have SmolLM2's shape, and its last states serve as logits."""
    decoder = Decoder(layers=1, heads=3, key_heads=3, size=64, vocabulary=192)
    names = {f"past.{cache}": f"past_key_values.{cache}" for cache in decoder.caches}
    model = renamed(
        onnx.load_from_string(decoder.model), {"ids": "input_ids", "mask": "attention_mask", **names}
    )
    (folder / "smollm2").mkdir()
    onnx.save(model, folder / "smollm2/model.onnx")
    tokenizer = Tokenizer(models.WordLevel({f"w{number}": number for number in range(192)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "smollm2/tokenizer.json"))


def renamed(model, inputs):
    for port in model.graph.input:
        port.name = inputs.get(port.name, port.name)
    for node in model.graph.node:
        node.input[:] = [inputs.get(name, name) for name in node.input]
    return model


# For each page, what writes the models that it needs, and a pattern for what its examples print.
PAGES = {
    "python": (None, r"<class 'inferd\."),
    "c-api": (write_argmax, r"probability 0\.\d+\nthe digit is \d"),
    "inferctl": (None, r"\(between steps\)"),
    "load-testing": (None, r"requests/s: p99 .* passes"),
    "models": (None, r"picture"),
    "operators": (None, r"picture"),
    "classical-models": (write_forest, r"\[0\] \[\[1\. 0\. 0\.\]\]"),
    "text": (write_hub_folders, r"swaps\.md: Swaps"),
    "tokenizers": (write_hub_folders, r'"special":\s*true'),
    "int8": (write_hub_folders, r"int8 against f32"),
    "padding": (write_encoder, r"True False"),
    "decoders": (write_decoder, r"^(w\d+\s){25}$"),
}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_work(start_daemon, build_dir, tmp_path, page):
    write_models, expected = PAGES[page]
    for name in ("build", "client", "demo", "LICENSE"):
        (tmp_path / name).symlink_to(ROOT / name)
    if write_models:
        write_models(tmp_path)

    text = next(ROOT.glob(f"docs/**/{page}.md")).read_text()
    start = STARTS_THE_DAEMON.search(text)
    flags = start[1].replace("--http 127.0.0.1:8000", "").split() if start else []
    daemon = wait_until_ready(start_daemon(*flags, http=True, cwd=tmp_path))
    text = STARTS_THE_DAEMON.sub("", text).replace("http://127.0.0.1:8000", daemon.url)
    text = text.replace("127.0.0.1:8000", daemon.url)

    blocks = {"c": [], "sh": [], "python": [], "text": []}
    for language, code in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if not MAKES_A_MODEL.search(code):
            blocks[language].append(code)
    if blocks["c"]:
        program, *additions = blocks["c"]
        end = "inferd_close(client);"
        (tmp_path / "app.c").write_text(program.replace(end, "".join(additions) + end))

    path = os.pathsep.join([str(build_dir), str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": tmp_path, "env": {**os.environ, "INFERD_SOCKET": daemon.socket, "PATH": path}}
    script = PREAMBLE + "".join(blocks["sh"]).replace("cc app.c", "cc -Wall -Werror app.c")
    printed = subprocess.check_output(["bash", "-ec", script], text=True, **options)
    if blocks["python"]:
        printed += subprocess.check_output(["python", "-c", "".join(blocks["python"])], text=True, **options)
    assert re.search(expected, printed), printed
