import numpy as np
import pytest

from support.draw import ALL_TYPES, draws
from support.graphs import Graph, check, constant, refusal, run_onnxruntime, run_reference, single

F32 = np.float32
TRANSFORMATIONS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def draw_image(draw):
    return [draw.integer(1, 2), draw.choice([1, 3, 8, 37]), draw.integer(2, 30), draw.integer(2, 30)]


def draw_target(draw, shape, axes, by_scales):
    """The inputs scales and sizes."""
    if by_scales:
        scales = [
            draw.choice([0.5, 0.7, 1, 1.5, 2, 3.3]) if axis in axes else 1 for axis in range(len(shape))
        ]
        return np.array(scales, F32), None
    return None, np.array(
        [draw.integer(2, 2 * size) if at in axes else size for at, size in enumerate(shape)]
    )


def resize(draw, x, roi, target, **attributes):
    graph = Graph(19)
    return graph.output(graph.node("Resize", draw.feed(graph, x), roi, *target, **attributes))


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_images(client, mode, transformation):
    for draw in draws(8):
        shape = draw_image(draw)
        target = draw_target(draw, shape, [2, 3], draw.chance())
        attributes = {
            "mode": mode,
            "coordinate_transformation_mode": transformation,
            "nearest_mode": draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
            "antialias": int(mode != "nearest" and draw.chance(0.3)),
            "exclude_outside": int(mode == "cubic" and draw.chance()),
            "cubic_coeff_a": draw.choice([-0.75, -0.5]),
        }
        check(client, resize(draw, draw.array(shape), None, target, **attributes), atol=5e-5)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_any_axes_and_types(client, mode):
    for draw in draws(16):
        shape = [draw.integer(2, 4) for _ in range(draw.integer(1, 3))]
        x = draw.array(shape, draw.choice(["float32", "float64", "uint8", "int8", "int32"]))
        sizes = np.array([draw.choice([size, 3, 7]) for size in shape])
        graph = resize(draw, x, None, (None, sizes), mode=mode, antialias=draw.integer(0, 1))
        if x.dtype.kind == "f":
            check(client, graph, run_reference(graph))
        else:
            # An exact tie may round either way.
            graph.outputs = [graph.node("Cast", graph.outputs[0], to=1)]
            check(client, graph, run_reference(graph), atol=1)


def test_integers_are_rounded_and_saturated(client):
    graph = single("Resize", np.array([0, 0, 255, 255, 7], np.uint8), None, np.array([3], F32), mode="cubic")
    check(client, graph, run_reference(graph))


def test_nearest_takes_any_type_and_axes(client):
    for draw in draws(25):
        x = draw.array([draw.integer(2, 9) for _ in range(draw.integer(1, 5))], draw.dtype(ALL_TYPES))
        axes = draw.axes(x.ndim)
        repeats = [draw.integer(1, 3) for _ in axes]
        expected = x
        for axis, count in zip(axes, repeats):
            expected = expected.repeat(count, axis)
        check(client, resize(draw, x, None, [np.array(repeats, F32)], axes=axes), [expected])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crop_and_extrapolate(client, mode):
    for draw in draws(8):
        shape = draw_image(draw)
        top, left, bottom, right = draw.rng.uniform(-0.4, 1.4, 4)
        region = np.array([0, 0, top, left, 1, 1, bottom, right], F32)
        target = None, np.array([*shape[:2], 31, 32])
        attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
        check(client, resize(draw, draw.array(shape), region, target, mode=mode, **attributes), atol=5e-5)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_keeps_the_aspect_ratio(client, policy):
    for draw in draws(5):
        x, target = draw.array(draw_image(draw)), (None, np.array([23, 19]))
        check(
            client, resize(draw, x, None, target, axes=[2, 3], keep_aspect_ratio_policy=policy, mode="linear")
        )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_versions(client, mode):
    for draw in draws(3):
        x, scales = draw.array(draw_image(draw)), [1.0, 1.0, 2.0, 1.5]
        listed = single("Upsample", x, opset=7, scales=scales, mode=mode)
        check(client, listed)
        named = single("Upsample", x, opset=6, height_scale=2.0, width_scale=1.5, mode=mode)
        check(client, named, run_onnxruntime(listed))
        check(client, single("Upsample", x, np.array(scales, F32), opset=9, mode=mode))
        check(client, single("Resize", x, np.array([1, 1, 0.6, 1.7], F32), opset=10, mode=mode))
        nothing, sizes = np.zeros(0, F32), np.array([*x.shape[:2], 9, 9])
        check(client, single("Resize", x, constant(nothing), constant(nothing), sizes, opset=11, mode=mode))


X = np.ones([2, 3], F32)
CROP = {"coordinate_transformation_mode": "tf_crop_and_resize"}


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("Resize", X), "exactly one of scales and sizes"),
        (single("Resize", X, None, X[0]), "scales has 3 elements; expected 2"),
        (single("Resize", X, None, np.array([1, np.nan], F32)), "must be positive"),
        (single("Resize", X, None, np.array([1, 1e30], F32)), "too many elements"),
        (single("Resize", X, None, None, np.array([2, -1])), "cannot be resized to -1"),
        (single("Resize", X[:0], None, None, np.array([2, 3])), "size 0 cannot be resized"),
        (single("Resize", X, None, X[0, :2], axes=[0, 0]), "named twice"),
        (single("Resize", X, None, X[0, :2], mode="lanczos"), "lanczos"),
        (single("Resize", X, None, X[0, :2], **CROP), "needs the input roi"),
        (single("Resize", X[None, None, None], None, np.full(5, 2, F32), mode="cubic"), "along 5 axes"),
        (single("Resize", X > 0, None, X[0, :2], mode="linear"), "cannot be of type bool"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)
