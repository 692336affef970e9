"""The operators of ONNX's first opsets, and those of com.microsoft that resemble a standard one."""

from contextlib import suppress

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from support.draw import ALL_TYPES, NUMBERS, draws
from support.graphs import Graph, check, constant, refusal, run, run_onnxruntime, single

MICROSOFT = "com.microsoft"


def microsoft(kind, *inputs, **attributes):
    return single(kind, *inputs, domain=MICROSOFT, **attributes)


def real(draw):
    return float(draw.rng.normal())


@pytest.mark.parametrize("kind", ["Affine", "ScaledTanh", "ParametricSoftplus", "Scale"])
def test_early_activations(client, kind):
    for draw in draws(5):
        settings = {"scale": real(draw)} if kind == "Scale" else {"alpha": real(draw), "beta": real(draw)}
        check(client, single(kind, 30 * draw.array(draw.shape()), opset=draw.integer(7, 9), **settings))


def test_early_image_operators(client):
    for draw in draws(12):
        shape = [draw.integer(1, 3), draw.integer(1, 4), draw.integer(5, 20), draw.integer(5, 20)]
        graph = Graph(8)
        x = draw.value(graph, shape)
        border = [draw.integer(0, 2) for _ in range(4)]
        graph.output(
            graph.node("ImageScaler", x, scale=real(draw), bias=draw.array(shape[1:2]).tolist()),
            graph.node("Crop", x, border=border, scale=draw.choice([None, [3, 2]])),
            graph.node(
                "MeanVarianceNormalization",
                x,
                across_channels=draw.integer(0, 1),
                normalize_variance=draw.integer(0, 1),
            ),
            graph.node(
                "DynamicSlice", x, draw.setting(graph, [1, -4]), [99, -1], draw.choice([[2, 3], [3, 2]])
            ),
            graph.node("MemcpyToHost", graph.node("MemcpyFromHost", x)),
        )
        check(client, graph)
    x = np.zeros((1, 1, 4, 4), np.float32)
    assert "does not lie within" in refusal(
        client, single("Crop", x, opset=8, border=[2, 0, 0, 0], scale=[1, 3])
    )


def test_reshape_with_an_attribute(client):
    check(
        client, single("Reshape", np.arange(24, dtype=np.float32).reshape(2, 3, 4), opset=4, shape=[0, -1, 2])
    )


@pytest.mark.parametrize(
    ("activation", "settings"),
    [
        ("Selu", {"activation_alpha": 1.3, "activation_gamma": 0.7}),
        ("ScaledTanh", {"activation_alpha": 1.3, "activation_beta": 0.7}),
        ("ParametricSoftplus", {"activation_alpha": 1.3, "activation_beta": 0.7}),
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
    ],
)
def test_a_fused_gemm_passes_on_its_activations_settings(client, activation, settings):
    (draw,) = draws(1)
    x, weights = draw.array([5, 7]), draw.array([7, 9])
    expected = Graph(9)
    plain = {name.removeprefix("activation_"): value for name, value in settings.items()}
    expected.output(expected.node(activation, expected.node("MatMul", expected.input(x), weights), **plain))
    check(
        client,
        microsoft("FusedGemm", x, constant(weights), activation=activation, **settings),
        run_onnxruntime(expected),
    )


def test_movements(client):
    for draw in draws(20):
        shape = draw.shape(2, 4)
        rank, x = len(shape), draw.array(shape)
        axis = draw.axis(rank)
        pads = np.array([draw.integer(0, min(size - 1, 2)) for size in shape * 2]).reshape(
            draw.choice([[-1], [1, -1]])
        )
        indices = np.array(
            [[draw.axis(size) for size in shape[:2]] for _ in range(3)], draw.choice(["int32", "int64"])
        )
        graph = Graph()
        value = draw.feed(graph, x)
        for kind, inputs, attributes in [
            ("ExpandDims", [draw.setting(graph, draw.axis(rank + 1), "int32")], {}),
            ("GatherND", [draw.feed(graph, indices)], {}),
            (
                "Pad",
                [draw.setting(graph, pads), draw.choice([None, np.float32([3])])],
                {"mode": draw.choice(["constant", "edge", "reflect"])},
            ),
            ("Trilu", [np.int64(draw.integer(-2, 2))], {"upper": draw.integer(0, 1)}),
            (
                "UnfoldTensor",
                [],
                {"dim": axis, "size": draw.integer(1, min(shape[axis], 6)), "step": draw.integer(1, 4)},
            ),
        ]:
            graph.output(graph.node(kind, value, *inputs, domain=MICROSOFT, **attributes))
        check(client, graph)


def test_overlapping_windows_can_be_read_by_anything(client):
    (draw,) = draws(1)
    graph = Graph()
    windows = graph.node(
        "UnfoldTensor", graph.node("Relu", graph.input(draw.array([3, 40]))), domain=MICROSOFT, size=8, step=2
    )
    graph.output(
        graph.node("Neg", windows),
        graph.node("MatMul", windows, draw.array([8, 5])),
        graph.node("Softmax", windows),
        graph.node("ReduceSum", windows, [1]),
    )
    check(client, graph)


def test_range_unique_and_products_of_int16(client):
    for draw in draws(6):
        number = np.dtype(draw.choice(["float32", "float64", "int16", "int32", "int64"])).type
        step = draw.choice([None, number(3)])
        check(client, microsoft("Range", number(draw.integer(-9, 0)), number(draw.integer(0, 30)), step))
        check(
            client,
            microsoft("Unique", draw.array([draw.integer(1, 99)], "int8").astype(np.float32), outputs=3),
        )
        a, b = (draw.rng.integers(-32768, 32768, shape).astype(np.int16) for shape in ([2, 3, 17], [17, 5]))
        check(client, microsoft("MatMulInteger16", a, b))


def test_sampling(client):
    for draw in draws(20):
        x = draw.array([2, draw.choice([1, 3, 17, 4100]), draw.integer(2, 7), draw.integer(2, 7)])
        boxes = np.where(
            draw.rng.random([4, 4]) < 0.3, [0, 0, 1, 1], draw.rng.uniform(-0.2, 1.2, [4, 4])
        ).astype(np.float32)
        size = np.int32([draw.integer(1, 6), draw.integer(1, 6)])
        mode = draw.choice(["bilinear", "nearest"])
        check(
            client,
            microsoft(
                "CropAndResize",
                x,
                boxes,
                np.int32([1, 0, 0, 1]),
                size,
                mode=mode,
                extrapolation_value=real(draw),
            ),
        )
        settings = {"mode": draw.choice([mode, "bicubic"]), "align_corners": draw.integer(0, 1)}
        check(client, microsoft("GridSample", x[:, :5], 0.6 * draw.array([2, 3, 4, 2]), **settings))
    assert "on image 2 of 2" in refusal(
        client, microsoft("CropAndResize", x, boxes, np.int32([0, 0, 0, 2]), size)
    )


def test_windows_with_the_channels_last(client):
    for draw in draws(16):
        rank, channels, dtype = (
            draw.integer(1, 3),
            draw.choice([2, 6, 20]),
            np.dtype(draw.choice(["uint8", "int8"])),
        )
        x = draw.array([2, *(draw.integer(5, 8) for _ in range(rank)), channels], dtype)
        kernel = [draw.integer(2, 3) for _ in range(rank)]
        window = {
            "strides": [draw.integer(1, 2)] * rank,
            "pads": [draw.integer(0, 1) for _ in range(2 * rank)],
        }
        check(client, microsoft("NhwcMaxPool", x, kernel_shape=kernel, **window))

        group, last = draw.integer(1, 2), draw.integer(0, 1)
        weights = draw.array([4, channels // group, *kernel], "int8")
        rest = [
            np.float32(0.5),
            dtype.type(3),
            weights,
            np.float32(0.25),
            np.int8(0),
            np.float32(12.3457),
            dtype.type(60),
            draw.array([4], "int32"),
        ]
        check(
            client,
            microsoft(
                "QLinearConv",
                x if last else np.moveaxis(x, -1, 1).copy(),
                *map(constant, rest),
                channels_last=last,
                group=group,
                **window,
            ),
        )


def test_a_transposed_convolution_with_pads_as_an_input(client):
    for draw in draws(12):
        rank = draw.integer(1, 2)
        x, weights = draw.array([2, 4, *[draw.integer(4, 7)] * rank]), draw.array([4, 3, *[3] * rank])
        pads = np.array([draw.integer(0, 2) for _ in range(2 * rank)])
        settings = {"strides": [2] * rank, "output_padding": [draw.integer(0, 1)] * rank}
        settings["auto_pad"] = draw.choice([None, None, "SAME_UPPER", "VALID"])
        check(
            client,
            microsoft(
                "ConvTransposeWithDynamicPads",
                x,
                constant(weights),
                pads,
                draw.choice([None, draw.array([3])]),
                **settings,
            ),
        )


def test_repeated_ngrams_are_blocked(client):
    for draw in draws(20):
        tokens = draw.rng.integers(0, 3, [3, draw.integer(1, 12)])
        check(
            client, microsoft("NGramRepeatBlock", tokens, draw.array([3, 5]), ngram_size=draw.integer(1, 4))
        )


@pytest.mark.parametrize(
    "equation", ["bc,bc->b", "ij,jk->ik", "abc,bcd->ad", "...ij,...kj->...ik", "ij,jk,jl->ikl"]
)
def test_einsum_broadcasts_a_summed_label(client, equation):
    for draw in draws(10):
        sizes = {label: draw.integer(2, 5) for label in ".abcdijkl"}
        graph = Graph()
        operands = [
            draw.value(graph, [1 if draw.chance(0.3) else sizes[label] for label in labels])
            for labels in equation.split("->")[0].replace("...", ".").split(",")
        ]
        check(client, graph.output(graph.node("Einsum", *operands, equation=equation)))
    graph = single("Einsum", draw.array([2, 3]), draw.array([2, 4]), equation="bc,bc->b")
    assert "a label is on axes of sizes 3 and 4" in refusal(client, graph)


@pytest.mark.parametrize("place", range(4))
def test_nan_wins_a_region(client, place):
    x = np.where(np.arange(4) == place, np.nan, np.arange(4)).astype(np.float32).reshape(1, 1, 2, 2)
    nan = [np.full((1, 1, 1, 1), np.nan, np.float32)]
    check(client, single("MaxRoiPool", x, np.float32([[0, 0, 0, 1, 1]]), pooled_shape=[1, 1]), nan)
    check(client, single("RoiAlign", x, np.float32([[0.5, 0.5, 1.5, 1.5]]), np.int64([0]), mode="max"), nan)


def test_inverses(client):
    for draw, size in zip(draws(6), [1, 2, 3, 17, 96, 150]):
        x = draw.array([*draw.choice([[], [3], [2, 2]]), size, size], "float64")
        check(client, microsoft("Inverse", x), rtol=1e-7, atol=1e-9)
        steady = np.roll(x + 2 * size * np.eye(size), 1, -1).astype(np.float32)
        check(client, microsoft("Inverse", steady))
    assert not np.isfinite(run(client, microsoft("Inverse", np.ones((2, 2), np.float32)))[0]).any()


def test_time_warping(client):
    for draw in draws(20):
        shape = [*draw.choice([[], [1]]), draw.choice([1, 2, 9, 400]), draw.choice([1, 3, 30, 1500])]
        check(
            client,
            microsoft(
                "DynamicTimeWarping", draw.array(shape, draw.choice(["int8", "float32"])).astype(np.float32)
            ),
        )


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_every_scatter_that_onnxruntime_runs(client, reduction):
    compared = 0
    for draw, dtype in zip(draws(len(ALL_TYPES)), ALL_TYPES):
        x, updates, indices = (
            draw.array([5, 3], dtype),
            draw.array([4, 3], dtype),
            draw.rng.integers(-5, 5, [4, 3]),
        )
        for kind, places in [("ScatterElements", indices), ("ScatterND", indices[:, :1])]:
            graph = single(kind, x, places, updates, reduction=reduction)
            with suppress(Fail, NoKernel, RuntimeException):
                check(client, graph, rtol=2e-3, atol=2e-3)
                compared += 1
    assert compared >= 2 * len(NUMBERS)


def test_unpooling_follows_onnxruntime(client):
    for draw in draws(20):
        rank = draw.integer(1, 3)
        shape = [2, 3, *(draw.integer(4, 9) for _ in range(rank))]
        window = {
            "kernel_shape": [draw.integer(2, 3)] * rank,
            "strides": [draw.integer(1, 2)] * rank,
            "pads": [draw.integer(0, 1)] * 2 * rank,
        }
        pooled, indices = run_onnxruntime(single("MaxPool", draw.array(shape), outputs=2, **window))
        check(client, single("MaxUnpool", pooled, indices, np.array(shape), **window))
        check(
            client, single("MaxUnpool", pooled, np.arange(pooled.size).reshape(pooled.shape) // 2, **window)
        )
