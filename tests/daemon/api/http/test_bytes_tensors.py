"""Tensors of BYTES, with Triton's client."""

import struct

import numpy as np
import onnx
import pytest
import tritonclient.http as triton

from support.web import call, wait_until_ready

MODELS = {
    "twice": "(string[n,2] x) => (string[n,4] y) { y = Concat<axis = 1>(x, x) }",
    "flat": "(string[n] x) => (string[n] y) { y = Identity(x) }",
    "listing": "(float[1] x) => (float[1] y, seq(float[1]) items) { y = Neg(x)  items = SequenceConstruct(x) }",
}


@pytest.fixture(scope="module")
def web(start_module_daemon, tmp_path_factory):
    root = tmp_path_factory.mktemp("string-models")
    for name, graph in MODELS.items():
        (root / name / "1").mkdir(parents=True)
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')
        onnx.save(model, root / name / "1/model.onnx")
    (root / "twice/config.pbtxt").write_text(
        'max_batch_size: 4 input [{ name: "x", data_type: TYPE_STRING, dims: [2] }]'
    )
    return wait_until_ready(start_module_daemon("--models", root, http=True))


@pytest.fixture
def stock(web):
    with triton.InferenceServerClient(f"127.0.0.1:{web.http_port}") as client:
        yield client


def infer(stock, model, array, binary_in, binary_out):
    given = triton.InferInput("x", list(array.shape), "BYTES")
    given.set_data_from_numpy(array, binary_data=binary_in)
    asked = triton.InferRequestedOutput("y", binary_data=binary_out)
    return stock.infer(model, [given], outputs=[asked]).as_numpy("y").tolist()


@pytest.mark.parametrize("binary_in", [False, True])
@pytest.mark.parametrize("binary_out", [False, True])
def test_strings_go_in_and_out(stock, binary_in, binary_out):
    rows = [["", 'naïve "字"\n'], ["a\0b", "x" * 100000]]
    expected = [[text.encode() if binary_out else text for text in row] for row in rows]
    assert infer(stock, "twice", np.array(rows, object), binary_in, binary_out) == [
        row * 2 for row in expected
    ]
    column = np.array(rows, object)[:, 1:]
    assert infer(stock, "flat", column, binary_in, binary_out) == [row[1:] for row in expected]
    assert stock.get_inference_statistics("flat")["model_stats"][0]["inference_count"] % 2 == 0


def test_metadata_and_config_name_the_type_as_triton_does(stock):
    assert stock.get_model_metadata("twice")["inputs"] == [
        {"name": "x", "datatype": "BYTES", "shape": [-1, 2]}
    ]
    assert stock.get_model_config("twice")["output"][0]["data_type"] == "TYPE_STRING"


def test_bytes_that_are_no_text_need_binary_data(stock):
    raw = np.array([[b"\xff"]], object)
    assert infer(stock, "flat", raw, True, True) == [[b"\xff"]]
    with pytest.raises(triton.InferenceServerException, match="not UTF-8"):
        infer(stock, "flat", raw, True, False)


@pytest.mark.parametrize(
    ("tail", "words"),
    [(struct.pack("<I", 2**32 - 1), "cut short"), (struct.pack("<I", 1) + b"ab", "take 5 bytes, but 6 came")],
)
def test_binary_lengths_are_checked(web, tail, words):
    head = (
        b'{"inputs":[{"name":"x","datatype":"BYTES","shape":[1],"parameters":{"binary_data_size":%d}}]}'
        % len(tail)
    )
    reply = call(web, "/v2/models/flat/infer", head + tail, {"Inference-Header-Content-Length": len(head)})
    assert reply.status == 400
    assert words in reply.body.decode()


def test_a_sequence_is_refused_but_the_tensors_beside_it_are_served(web):
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [2]}]}
    assert (
        b"seq(tensor(float)), but KServe carries only tensors"
        in call(web, "/v2/models/listing/infer", request).body
    )
    assert b"[-2.0]" in call(web, "/v2/models/listing/infer", {**request, "outputs": [{"name": "y"}]}).body
