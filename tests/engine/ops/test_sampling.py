import math

import numpy as np
import pytest

from support.draw import FLOATS, draws, oracle
from support.graphs import Graph, check, refusal, run, run_reference, single

F32 = np.float32


def draw_image(draw, axes=2):
    return [draw.integer(1, 2), draw.choice([1, 3, 8, 37]), *(draw.integer(2, 9) for _ in range(axes))]


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(client, mode, padding):
    for draw in draws(6):
        axes, dtype = 2 if mode == "cubic" else draw.integer(2, 3), draw.dtype(FLOATS)
        graph, shape = Graph(20), draw_image(draw, axes)
        grid = draw.array([shape[0], *(draw.integer(1, 5) for _ in range(axes)), axes], dtype)
        inputs = draw.value(graph, shape, dtype), draw.feed(graph, grid)
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": draw.integer(0, 1)}
        graph.output(graph.node("GridSample", *inputs, **attributes))
        check(client, graph, oracle(graph), atol=5e-5)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_wild_coordinates_read_nothing_but_the_image(client, padding):
    grid = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 0], F32).repeat(2).reshape(1, 1, 6, 2)
    (result,) = run(client, single("GridSample", np.ones([1, 1, 3, 3], F32), grid, padding_mode=padding))
    assert set(result.ravel().tolist()) <= {0, 1}


def test_affine_grid(client):
    for draw in draws(10):
        size = draw_image(draw, axes := draw.integer(2, 3))
        theta = draw.array([size[0], axes, axes + 1])
        check(client, single("AffineGrid", theta, np.array(size), align_corners=draw.integer(0, 1)))


def draw_regions(draw, shape, count):
    corners = draw.rng.uniform(-4, 2 * max(shape[2:]) + 4, [count, 2, 2])
    return np.sort(corners, 1).reshape(count, 4).astype(F32), draw.rng.integers(0, shape[0], count)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(client, mode):
    for draw in draws(20):
        graph, shape, dtype = Graph(draw.choice([10, 16])), draw_image(draw), draw.dtype(FLOATS)
        regions, images = draw_regions(draw, shape, draw.integer(1, 6))
        attributes = {
            "mode": mode,
            "output_height": draw.integer(1, 4),
            "output_width": draw.integer(1, 4),
            "sampling_ratio": 1 if mode == "max" and draw.chance() else draw.integer(0, 3),
            "spatial_scale": draw.choice([0.5, 1.0]),
        }
        inputs = draw.value(graph, shape, dtype), regions.astype(dtype), images
        check(client, graph.output(graph.node("RoiAlign", *inputs, **attributes)))


@pytest.mark.parametrize("edge", [1e9, 1e30, np.inf])
def test_a_huge_region_costs_no_more_than_the_image(client, edge):
    regions = np.array([[-edge, -edge, edge, edge]], F32)
    graph = single("RoiAlign", np.ones([1, 1, 4, 4], F32), regions, np.array([0]))
    check(client, graph, [np.zeros([1, 1, 1, 1], F32)])


def test_max_roi_pool(client):
    for draw in draws(12):
        graph, shape = Graph(), draw_image(draw)
        regions, images = draw_regions(draw, shape, 5)
        rows = np.column_stack([images, regions]).astype(F32)
        attributes = {"pooled_shape": [draw.integer(1, 4), draw.integer(1, 4)], "spatial_scale": 0.5}
        check(client, graph.output(graph.node("MaxRoiPool", draw.value(graph, shape), rows, **attributes)))


def draw_window(draw, sizes):
    """The kernel, the attributes and the number of positions along each axis."""
    kernel, strides, dilations = ([draw.integer(1, most) for _ in sizes] for most in (3, 2, 2))
    pads = [draw.integer(0, 2) for _ in 2 * sizes]
    positions = [
        (size + pads[at] + pads[len(sizes) + at] - (kernel[at] - 1) * dilations[at] - 1) // strides[at] + 1
        for at, size in enumerate(sizes)
    ]
    return kernel, {"strides": strides, "dilations": dilations, "pads": pads}, positions


def test_deform_conv(client):
    for draw in draws(15):
        batch, groups, offset_groups = draw.integer(1, 2), draw.integer(1, 3), draw.integer(1, 2)
        channels, sizes = 6 * draw.choice([1, 7]), [draw.integer(5, 14), draw.integer(5, 14)]
        kernel, attributes, positions = draw_window(draw, sizes)
        features, points = groups * draw.choice([1, 9]), offset_groups * math.prod(kernel)
        shapes = [
            [batch, channels, *sizes],
            [features, channels // groups, *kernel],
            [batch, 2 * points, *positions],
            [features] if draw.chance() else None,
            [batch, points, *positions] if draw.chance() else None,
        ]
        graph = Graph(19)
        inputs = [shape and draw.value(graph, shape) for shape in shapes]
        graph.output(
            graph.node("DeformConv", *inputs, group=groups, offset_group=offset_groups, **attributes)
        )
        check(client, graph, oracle(graph), atol=2e-4)


@pytest.mark.parametrize("axes", [1, 3])
def test_deform_conv_without_offsets_is_a_convolution(client, axes):
    for draw in draws(3):
        x = draw.array([2, 3, *[6] * axes])
        kernel, attributes, positions = draw_window(draw, [6] * axes)
        weights, offsets = (
            draw.array([4, 3, *kernel]),
            np.zeros([2, axes * math.prod(kernel), *positions], F32),
        )
        expected = oracle(single("Conv", x, weights, **attributes))
        check(client, single("DeformConv", x, weights, offsets, **attributes), expected)


def test_col2im(client):
    for draw in draws(20):
        sizes = [draw.integer(5, 12) for _ in range(draw.integer(2, 3))]
        kernel, attributes, positions = draw_window(draw, sizes)
        columns = draw.array([2, draw.integer(1, 3) * math.prod(kernel), math.prod(positions)])
        graph = single("Col2Im", columns, np.array(sizes), np.array(kernel), **attributes)
        check(client, graph, run_reference(graph) if len(sizes) == 3 else None)


IMAGE, BOX = np.ones([1, 2, 4, 4], F32), np.ones([1, 4], F32)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("GridSample", IMAGE, IMAGE), "does not fit"),
        (single("AffineGrid", IMAGE[0], np.array([2, 1, 3, 3])), "theta has shape"),
        (single("RoiAlign", IMAGE, BOX, np.array([1])), "region 0 is on image 1 of 1"),
        (single("RoiAlign", IMAGE, BOX, np.array([0, 0])), "batch_indices has 2 elements"),
        (single("RoiAlign", IMAGE, BOX, np.array([0]), sampling_ratio=1 << 40), "above the limit"),
        (single("MaxRoiPool", IMAGE, BOX, pooled_shape=[2, 2]), "rois has shape"),
        (single("DeformConv", IMAGE, IMAGE, IMAGE), "offset has shape [1, 2, 4, 4]; expected [1, 32, 1, 1]"),
        (single("DeformConv", IMAGE, IMAGE, IMAGE, group=2), "do not fit"),
        (single("Col2Im", IMAGE[0], np.array([9, 9]), np.array([2, 2])), "has room for 64"),
        (single("Col2Im", IMAGE[0], np.array([9, 9]), np.array([0, 2])), "does not hold blocks"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)


def test_a_deformable_convolution_in_float64(client):
    for draw in draws(3):
        shapes = [2, 4, 5, 6], [6, 2, 2, 2], [2, 16, 4, 5], [6], [2, 8, 4, 5]
        graph = single(
            "DeformConv", *(draw.array(shape, "float64") for shape in shapes), group=2, offset_group=2
        )
        check(client, graph, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "bool"])
def test_blocks_of_integers_add_up(client, dtype):
    for draw in draws(1):
        columns, shapes = draw.array([2, 12, 12], dtype), (np.array([5, 5]), np.array([2, 3]))
        (sums,) = oracle(single("Col2Im", columns.astype(np.float32), *shapes))
        check(client, single("Col2Im", columns, *shapes), [sums.astype(np.int64).astype(dtype)])
