"""The floats of 8 and 4 bits and the integers of 4 and 2, against the ml_dtypes package."""

import urllib.error
import urllib.request

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support.graphs import Graph, check, constant, refusal, run, single

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
BITS = {
    **dict.fromkeys([*FLOAT8, "float8_e8m0fnu"], 8),
    "float4_e2m1fn": 4,
    "uint4": 4,
    "int4": 4,
    "uint2": 2,
    "int2": 2,
}


def every_value(name):
    return np.arange(2 ** BITS[name], dtype=np.uint8).view(getattr(ml_dtypes, name))


def cast(x, dtype, **attributes):
    return single("Cast", x, opset=25, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), **attributes)


@pytest.mark.parametrize("name", BITS)
def test_every_value_widens_from_a_request_and_from_a_file(client, name):
    x = every_value(name)[1:]  # An odd count leaves a packed file's last byte part empty.
    for given in (x, constant(x)):
        check(client, cast(given, np.float32), [x.astype(np.float32)], rtol=0, atol=0)


@pytest.mark.parametrize("name", [*FLOAT8, "float4_e2m1fn"])
@pytest.mark.parametrize("saturate", [0, 1])
def test_narrowing_rounds_to_nearest_even(client, name, saturate):
    dtype = every_value(name).dtype
    exact = np.unique(np.nan_to_num(every_value(name).astype(np.float32), posinf=0, neginf=0))
    ties = (exact[1:] + exact[:-1]) / 2
    x = np.concatenate([exact, ties, ties * 1.0001, ties * 0.9999, exact * 1.1, np.float32([np.inf, -1e30])])
    expected = (x.clip(exact[0], exact[-1]) if saturate else x).astype(dtype)
    check(client, cast(x, dtype, saturate=saturate), [expected], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [1, 2, 2, 2]), ("down", [1, 1, 1, 1]), ("nearest", [1, 1, 2, 2])]
)
def test_a_power_of_two_rounds_as_it_is_told(client, mode, expected):
    dtype = ml_dtypes.float8_e8m0fnu
    graph = cast(np.float32([1, 1.2, 1.5, 1.9, np.inf]), dtype, round_mode=mode)
    check(client, graph, [np.float32([*expected, 2.0**127]).astype(dtype)], rtol=0, atol=0)


def test_bits_above_an_element_are_ignored(client):
    x = np.uint8([0xF7, 0x1F, 0xFF]).view(ml_dtypes.int4)
    check(client, cast(x, np.int32), [np.int32([7, -1, -1])])


def test_int4_weights_in_blocks_and_in_an_external_file(client, tmp_path):
    rng = np.random.default_rng(0)
    weights = rng.integers(-8, 8, (96, 33)).astype(ml_dtypes.int4)
    scales, x = rng.random((3, 33), np.float32), rng.random((5, 96), np.float32)
    graph = Graph()
    widened = graph.node("DequantizeLinear", weights, scales, axis=0, block_size=32)
    graph.output(graph.node("MatMul", graph.input(x), widened))
    expected = x @ (weights.astype(np.float32) * scales.repeat(32, 0))
    check(client, graph, [expected], atol=1e-4)

    onnx.save(graph.typed_model(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    client.load("int4", tmp_path / "model.onnx")
    np.testing.assert_allclose(client.infer("int4", graph.feeds)[graph.outputs[0]], expected, atol=1e-4)
    client.unload("int4")


@pytest.mark.parametrize("name", ["int4", "float8_e4m3fn"])
def test_they_are_not_mistaken_for_int8_beside_a_product(client, name):
    rng = np.random.default_rng(0)
    x, weights = rng.integers(-7, 8, (2, 32, 32)).astype(np.float32)
    dtype, one = getattr(ml_dtypes, name), np.float32(1)
    graph = Graph()
    quantized = graph.node("QuantizeLinear", graph.input(x), one, np.zeros((), dtype))
    rows = graph.node("DequantizeLinear", quantized, one, np.zeros((), dtype))
    graph.output(graph.node("MatMul", rows, graph.node("DequantizeLinear", weights.astype(dtype), one)))
    check(client, graph, [x @ weights])


def test_they_can_be_moved_but_not_computed_with(client):
    x = every_value("int4").reshape(4, 4)
    assert (run(client, single("Transpose", x))[0] == x.T).all()
    assert "int4" in refusal(client, single("Add", x, x))
    assert "dequantised first" in refusal(client, single("MatMul", x, x))


def test_http_and_inferctl_refuse_such_an_output(start_daemon):
    daemon = start_daemon(http=True)
    graph = single("Cast", constant(np.float32([1])), to=TensorProto.INT4)
    with daemon.client() as client:
        client.load("small", graph.typed_model().SerializeToString())
    assert "int4" in daemon.ctl("run", "small").stderr
    with pytest.raises(urllib.error.HTTPError) as refused:
        urllib.request.urlopen(f"{daemon.url}/v2/models/small/infer", b'{"inputs": []}')
    assert b"int4" in refused.value.read()
