"""A daemon with a TCP port and a few small models."""

import numpy as np
import pytest
from onnx import helper

from support import small_models
from support.small_models import model_of, port, save
from support.web import wait_until_ready

DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64".split()


def mixed():
    """Returns its inputs, whose sizes put the second one at an odd place of a binary body."""
    types = {"flag": np.uint8, "number": np.int64}
    return model_of(
        [helper.make_node("Identity", [name], [f"{name}_out"]) for name in types],
        [port(name, dtype, [1]) for name, dtype in types.items()],
        [port(f"{name}_out", dtype, [1]) for name, dtype in types.items()],
    )


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("http-models")
    served = {
        "double": small_models.scale(),
        "pair": small_models.pair(),
        "counter": small_models.counter(),
        "strings": small_models.identity(object),
        "twice": model_of([helper.make_node("Add", ["x", "x"], ["y"])], [port("x")], [port("y")]),
        "wide": small_models.scale(np.ones(4)),
        "mixed": mixed(),
        'naïve "name"': small_models.scale(5),
        **{dtype: small_models.identity(dtype) for dtype in DTYPES},
    }
    for name, model in served.items():
        save(model, root / f"{name}.onnx")
    (root / "double.labels.txt").write_text("cat\ndog\n")

    for version in (1, 2):
        (root / f"ranked/{version}").mkdir(parents=True)
        save(small_models.scale(version), root / f"ranked/{version}/model.onnx")
    (root / "ranked/names.txt").write_text("ant\nbee\ncow\n")
    (root / "ranked/config.pbtxt").write_text("""
        name: "ranked"
        platform: "onnxruntime_onnx"
        max_batch_size: 8
        version_policy { all {} }
        input [ { name: "x", data_type: TYPE_FP32, dims: [ 3 ] } ]
        output [ { name: "y", data_type: TYPE_FP32, dims: [ 3 ], label_filename: "names.txt" } ]
    """)
    return root


@pytest.fixture(scope="module")
def web(start_module_daemon, models):
    return wait_until_ready(start_module_daemon("--models", models, "--http-admin", http=True))


@pytest.fixture
def start_web(start_daemon, models):
    return lambda *flags: wait_until_ready(start_daemon("--models", models, *flags, http=True))


@pytest.fixture(params=DTYPES)
def dtype(request):
    return request.param
