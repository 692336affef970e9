"""What is folded into and fused with a convolution of floats, and the near misses that must stay apart."""

import numpy as np
import pytest

from support.draw import Draw, draws
from support.graphs import Graph, check, run, run_onnxruntime
from support.plans import operators
from support.windows import draw_weights

ATOL = 1e-4
ACTIVATIONS = ["Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "Gelu"]
METHODS = {
    "direct": ([20, 16, 1, 1], {}),
    "winograd": ([20, 16, 3, 3], {"pads": [1] * 4}),
    "depthwise": ([16, 1, 3, 3], {"pads": [1] * 4, "group": 16}),
    "transposed depthwise": ([16, 1, 3, 3], {"kind": "ConvTranspose", "pads": [1] * 4, "group": 16}),
    "general": ([16, 8, 1, 1], {"kind": "ConvTranspose", "group": 2}),
}


class Net(Graph):
    def __init__(self, draw=None):
        super().__init__()
        self.draw = draw or Draw([1])

    def random(self, *shape):
        return self.input(self.draw.array(shape))

    def conv(self, x, shape, kind="Conv", **attributes):
        outputs = shape[0] if kind == "Conv" else shape[1] * attributes.get("group", 1)
        return self.node(kind, x, draw_weights(self.draw, shape), self.draw.array([outputs]), **attributes)

    def activate(self, x, kind):
        return self.node(kind, x, *([np.float32(-0.5), np.float32(1)] if kind == "Clip" else []))

    def batch_norm(self, x, channels):
        scale, shift, mean, spread = self.draw.array([4, channels])
        return self.node("BatchNormalization", x, scale, shift, mean, spread**2 + np.float32(0.5))


@pytest.fixture
def checked_steps(daemon, client):
    """Checks a graph's results, and gives its operators without the changes of layout."""

    def function(graph):
        check(client, graph, atol=ATOL)
        return [kind for kind in operators(daemon, graph) if kind != "Copy"]

    return function


@pytest.mark.parametrize("method", METHODS)
def test_addition_and_activation_fuse_with_every_method(checked_steps, method):
    shape, attributes = METHODS[method]
    for draw, activation in zip(draws(len(ACTIVATIONS)), ACTIVATIONS, strict=True):
        net = Net(draw)
        y = net.conv(net.random(2, 16, 13, 14), shape, **attributes)
        if draw.chance(0.7):
            y = net.node("Add", *[y, net.random(2, shape[0], 13, 14)][:: draw.choice([1, -1])])
        assert checked_steps(net.output(net.activate(y, activation))) == ["FusedConv"]


def test_a_residual_that_is_also_the_input_is_not_overwritten(checked_steps):
    net = Net()
    x = net.conv(net.random(1, 4, 20, 20), [32, 4, 1, 1])
    y = net.node("Add", x, net.conv(x, [32, 32, 3, 3], pads=[1] * 4))
    assert checked_steps(net.output(y)) == ["Conv", "FusedConv"]


def test_a_residual_that_broadcasts_stays_apart(checked_steps):
    net = Net()
    y = net.node("Add", net.conv(net.random(1, 4, 6, 6), [8, 4, 1, 1]), net.random(1, 8, 1, 6))
    assert checked_steps(net.output(y)) == ["Conv", "Add"]


def test_a_result_that_is_read_twice_stays_apart(checked_steps):
    net = Net()
    y = net.conv(net.random(1, 4, 6, 6), [8, 4, 1, 1])
    assert checked_steps(net.output(y, net.node("Relu", y))) == ["Conv", "Relu"]


@pytest.mark.parametrize(("kind", "shape"), [("Conv", [6, 2, 3, 2]), ("ConvTranspose", [4, 3, 3, 2])])
def test_batch_norm_scales_and_shifts_are_folded(checked_steps, kind, shape):
    net = Net()
    y = net.batch_norm(net.conv(net.random(2, 4, 6, 6), shape, kind, group=2), 6)
    y = net.node("Mul", net.draw.array([6, 1, 1]), y)
    y = net.node("Sub", y, net.draw.array([1, 6, 1, 1]))
    y = net.node("Div", y, np.float32(3))
    assert checked_steps(net.output(net.node("Add", y, np.float32(2)))) == [kind]


@pytest.mark.parametrize(
    ("kind", "operand", "first"),
    [
        ("Mul", np.arange(6), False),
        ("Mul", np.ones([1, 1, 6, 1, 1]) * 2, False),
        ("Mul", np.inf, False),
        ("Sub", np.arange(6).reshape(6, 1, 1), True),
    ],
)
def test_other_arithmetic_is_not_folded(checked_steps, kind, operand, first):
    net = Net()
    operands = [net.conv(net.random(1, 4, 6, 6), [6, 4, 1, 1]), np.asarray(operand, "float32")]
    assert checked_steps(net.output(net.node(kind, *operands[:: -1 if first else 1]))) == ["Conv", kind]


@pytest.mark.parametrize(
    ("pads", "value", "mode", "folded"),
    [
        ([0, 0, 1, 2, 0, 0, 3, 0], 0, "constant", True),
        ([0, 0, 1, 2, 0, 0, 3, 0], 1, "constant", False),
        ([0, 0, 1, 2, 0, 0, 3, 0], 0, "reflect", False),
        ([1, 0, 1, 2, 0, 0, 3, 0], 0, "constant", False),
        ([0, 0, -1, 2, 0, 0, 3, 0], 0, "constant", False),
    ],
)
def test_only_zero_padding_of_the_image_is_folded(checked_steps, pads, value, mode, folded):
    net = Net()
    padded = net.node("Pad", net.random(1, 4, 6, 6), pads, np.float32(value), mode=mode)
    net.output(net.conv(padded, [8, 4, 3, 3], pads=[1, 0, 0, 1]))
    assert checked_steps(net) == (["Conv"] if folded else ["Pad", "Conv"])


def test_a_transposed_convolution_along_one_axis_is_one_step(checked_steps):
    net = Net()
    y = net.conv(net.random(1, 8, 50), [8, 4, 16], "ConvTranspose", strides=[8], pads=[4, 4])
    assert checked_steps(net.output(y)) == ["Conv"]


def bottleneck(draw, size, stride, taps, residual):
    net = Net(draw)
    narrow, wide = draw.choice([3, 8, 24]), draw.choice([96, 100])
    x = net.random(2, narrow, size, size + 1)
    first = draw.choice([1, 3])
    y = net.activate(
        net.conv(x, [wide, narrow, first, first], pads=[first // 2] * 4), draw.choice(ACTIVATIONS)
    )
    y = net.conv(y, [wide, 1, taps, taps], group=wide, strides=[stride] * 2, pads=[taps // 2] * 4)
    y = net.conv(net.activate(y, draw.choice(ACTIVATIONS)), [narrow, wide, 1, 1])
    return net.output(net.node("Add", x, y) if residual else y)


def test_bottlenecks_run_as_one_step(daemon, checked_steps):
    for draw in draws(12):
        stride = draw.choice([1, 1, 2, 4])
        net = bottleneck(
            draw, draw.integer(33, 44), stride, draw.choice([3, 3, 5]), stride == 1 and draw.chance()
        )
        checked_steps(net)
        assert "Bottleneck" in operators(daemon, net, kernels="own")


def test_a_tiny_bottleneck_runs_as_its_parts(checked_steps):
    assert checked_steps(bottleneck(Draw([1]), 3, 1, 3, True)) == ["FusedConv"] * 3


def test_bf16_passes_between_fused_layers(client):
    for draw in draws(4):
        net = bottleneck(draw, 36, draw.choice([1, 2]), 3, False)
        channels = net.feeds["x0"].shape[1]
        x = net.node("Relu", net.conv(net.outputs.pop(), [64, channels, 1, 1]))
        y = net.node("Add", x, net.conv(x, [64, 64, 3, 3], pads=[1] * 4))
        net.output(net.node("MaxPool", y, kernel_shape=[2, 2]), net.node("GlobalAveragePool", y))
        for actual, expected in zip(run(client, net, precision="bf16"), run_onnxruntime(net), strict=True):
            np.testing.assert_allclose(actual, expected, atol=0.03 * np.abs(expected).max())
