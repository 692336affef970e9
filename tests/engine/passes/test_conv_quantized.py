"""Graphs with QuantizeLinear and DequantizeLinear around their convolutions run in integers."""

import numpy as np
import pytest

from support.draw import Draw, draws
from support.graphs import Graph, check, run, run_onnxruntime
from support.plans import operators

STEP = 0.03


class Net(Graph):
    def __init__(self, draw, dtype):
        super().__init__()
        self.draw = draw
        self.zero = np.array(120 if dtype == "uint8" else -3, dtype)

    def random(self, *shape):
        steps = self.draw.rng.integers(-100, 100, shape) + self.zero
        return self.dequantize(self.input(steps.astype(self.zero.dtype)))

    def dequantize(self, x, step=STEP):
        return self.node("DequantizeLinear", x, np.float32(step), self.zero)

    def quantize(self, x, step=STEP):
        return self.node("QuantizeLinear", x, np.float32(step), self.zero)

    def conv(self, x, shape, axis=0, **attributes):
        scales = self.draw.rng.uniform(0.5, 1, shape[axis]) / 127 / np.sqrt(np.prod(shape[1:]))
        values = self.draw.rng.integers(-128, 128, shape, "int8")
        weights = self.node("DequantizeLinear", values, scales.astype("float32"), axis=axis)
        bias = self.draw.rng.integers(-999, 999, shape[0], "int32")
        return self.node(
            "Conv", x, weights, self.node("DequantizeLinear", bias, np.float32(1e-3)), **attributes
        )


@pytest.fixture
def checked_steps(daemon, client):
    """Sums that fall close to a half may round the other way than ONNX Runtime's floats do."""

    def function(graph):
        for actual, expected in zip(run(client, graph), run_onnxruntime(graph), strict=True):
            distance = np.abs(actual.astype("float64") - expected)
            assert actual.dtype == expected.dtype
            assert distance.max() <= 1 and (distance > 1e-4).mean() < 0.01
        return [kind for kind in operators(daemon, graph) if kind != "Copy"]

    return function


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("shape", [[64, 64, 1, 1], [64, 64, 3, 3], [64, 1, 3, 3]])
def test_a_residual_block_is_one_step(checked_steps, dtype, shape):
    for draw in draws(3):
        net = Net(draw, dtype)
        x = net.random(2, 64, 9, 11)
        y = net.conv(x, shape, pads=[shape[2] // 2] * 4, group=64 // shape[1])
        y = net.dequantize(net.quantize(y, 0.02), 0.02)
        y = net.node("Add", *[y, net.random(2, 64, 9, 11)][:: draw.choice([1, -1])])
        net.output(net.quantize(net.node("Relu", y) if draw.chance() else y, 0.041))
        assert checked_steps(net) == ["QuantizedConvAdd"]


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_stem_stays_in_bytes(checked_steps, dtype):
    net = Net(Draw([1]), dtype)
    y = net.conv(net.random(1, 3, 30, 30), [16, 3, 7, 7], strides=[2, 2], pads=[3] * 4)
    y = net.dequantize(net.quantize(net.node("Clip", y, np.float32(-0.5), np.float32(1))))
    net.output(net.quantize(net.node("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2])))
    assert checked_steps(net) == ["QuantizedConv", "MaxPool"]


def test_a_result_that_is_not_quantised_comes_as_floats(checked_steps):
    net = Net(Draw([1]), "uint8")
    net.output(net.node("Relu", net.conv(net.random(1, 8, 20), [5, 8, 3])))
    assert checked_steps(net) == ["QuantizedConv"]


def test_a_residual_that_broadcasts_stays_apart(checked_steps):
    net = Net(Draw([1]), "uint8")
    y = net.dequantize(net.quantize(net.conv(net.random(1, 8, 20), [5, 8, 1])))
    net.output(net.quantize(net.node("Add", y, net.random(1, 5, 1)), 0.041))
    assert checked_steps(net)[0] == "QuantizedConv"


def test_scales_along_the_input_channels_stay_in_floats(daemon, client):
    net = Net(Draw([1]), "uint8")
    net.output(net.conv(net.random(1, 8, 20), [8, 8, 3], axis=1))
    check(client, net)
    assert "Conv" in operators(daemon, net)


def test_a_pool_between_different_scales_stays_in_floats(checked_steps):
    net = Net(Draw([1]), "uint8")
    net.output(net.quantize(net.node("MaxPool", net.random(1, 4, 20), kernel_shape=[2]), 0.07))
    assert checked_steps(net) == ["DequantizeLinear", "MaxPool", "QuantizeLinear"]
