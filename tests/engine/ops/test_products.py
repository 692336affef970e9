"""MatMul, Gemm and MatMulInteger, with operands that are fed and with weights that are packed."""

import numpy as np
import pytest

from support.graphs import Graph, check, constant, random_array, refusal, run, single
from support.plans import operators, steps

SHAPES = [
    ((7,), (7,)),
    ((7,), (2, 7, 3)),
    ((2, 3, 7), (7,)),
    ((5,), (5, 70)),
    ((1, 300), (300, 130)),
    ((2, 1, 9, 20), (3, 20, 17)),
    ((3, 67, 33), (33, 129)),
    ((201, 2100), (2100, 19)),
    ((3, 0), (0, 4)),
    ((0, 5), (5, 4)),
]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def random_bytes(rng, shape, dtype):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


@pytest.mark.parametrize("weights", [np.asarray, constant])
@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_matmul_is_numpys(client, rng, left, right, weights):
    a, b = random_array(rng, left), random_array(rng, right)
    check(client, single("MatMul", a, weights(b)), [(a.astype("f8") @ b).astype("f4")], atol=3e-4)


@pytest.mark.parametrize("dtype", ["float64", "int32", "int64", "uint32", "uint64"])
def test_matmul_takes_other_types(client, rng, dtype):
    a, b = random_array(rng, (2, 5, 9), dtype), random_array(rng, (9, 70), dtype)
    check(client, single("MatMul", a, constant(b)), [a @ b], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("weights", [np.asarray, constant])
def test_a_mismatch_names_both_sizes(client, rng, weights):
    graph = single("MatMul", random_array(rng, (2, 64)), weights(random_array(rng, (48, 8))))
    assert "inner dimensions differ, 64 and 48" in refusal(client, graph)


@pytest.mark.parametrize("addend", [None, (), (9,), (1, 9), (4, 1), (4, 9)])
@pytest.mark.parametrize(("transposes", "alpha", "beta"), [(0, 1.0, 1.0), (1, 1.0, 1.0), (1, 0.5, -2.0)])
def test_gemm(client, rng, addend, transposes, alpha, beta):
    a, b = (
        random_array(rng, (6, 4) if transposes else (4, 6)),
        random_array(rng, (9, 6) if transposes else (6, 9)),
    )
    c = None if addend is None else constant(random_array(rng, addend))
    check(
        client,
        single("Gemm", a, constant(b), c, transA=transposes, transB=transposes, alpha=alpha, beta=beta),
    )


def test_a_bad_row_spoils_only_its_own_results(client, rng):
    a, b = random_array(rng, (200, 384)), random_array(rng, (384, 256))
    a[3, 5], a[77, 0], a[150, 383] = np.nan, np.inf, -np.inf
    a[9] *= 1e30
    a[10] *= 1e-25
    a[11] = 0
    with np.errstate(invalid="ignore"):
        exact = a.astype("f8") @ b
    scale = np.abs(np.nan_to_num(exact, posinf=0, neginf=0)).max(axis=1, keepdims=True) + 1e-37
    (result,) = run(client, single("MatMul", a, constant(b)))
    np.testing.assert_allclose(result / scale, exact / scale, rtol=0, atol=3e-6)


def test_features_and_columns_of_any_scale_keep_their_precision(client, rng):
    features, columns = 10.0 ** rng.uniform(-6, 6, (2, 256))
    a = (random_array(rng, (100, 256)) * features).astype("f4")
    b = (random_array(rng, (256, 256)) / features[:, None] * columns).astype("f4")
    (result,) = run(client, single("MatMul", a, constant(b)))
    np.testing.assert_allclose(result / columns, a.astype("f8") @ b / columns, rtol=0, atol=2e-4)


def test_selecting_by_a_matrix_is_exact(client, rng):
    a = (random_array(rng, (100, 256)) * 10.0 ** rng.uniform(-6, 6, 256)).astype("f4")
    order = rng.permutation(256)
    check(
        client,
        single("MatMul", a, constant(np.eye(256, dtype="f4")[:, order])),
        [a[:, order]],
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize("weights", [np.asarray, constant])
@pytest.mark.parametrize(
    "types", [("uint8", "int8"), ("uint8", "uint8"), ("int8", "int8"), ("int8", "uint8")]
)
@pytest.mark.parametrize("zero_shape", [(), (77,)])
def test_integer_products_are_exact(client, rng, weights, types, zero_shape):
    a, b = random_bytes(rng, (2, 53, 1031), types[0]), random_bytes(rng, (1031, 77), types[1])
    # Neighbouring products of these two overflow 16 bits.
    a[0, 0], b[:, 0] = np.iinfo(types[0]).max, np.iinfo(types[1]).max
    a_zero, b_zero = random_bytes(rng, (), types[0]), random_bytes(rng, zero_shape, types[1])
    exact = (a.astype("i4") - a_zero) @ (b.astype("i4") - b_zero)
    check(client, single("MatMulInteger", a, weights(b), weights(a_zero), weights(b_zero)), [exact])


def test_integer_products_take_a_zero_point_for_each_row(client, rng):
    a, b, zero = (random_bytes(rng, shape, "uint8") for shape in [(2, 5, 9), (9, 4), (2, 5, 1)])
    check(client, single("MatMulInteger", a, constant(b), zero), [(a.astype("i4") - zero) @ b])


@pytest.mark.parametrize("scales", [(), (70,)])
def test_a_dynamically_quantised_layer_is_one_integer_product(daemon, client, rng, scales):
    graph = Graph()
    x = graph.input(random_array(rng, (2, 9, 70)))
    q, scale, zero = graph.nodes("DynamicQuantizeLinear", x, outputs=3)
    both = graph.node("Mul", scale, np.asarray(rng.uniform(0.001, 0.01, scales), "f4"))
    sums = graph.node(
        "MatMulInteger", q, random_bytes(rng, (70, 70), "uint8"), zero, random_bytes(rng, scales, "uint8")
    )
    product = graph.node("Mul", graph.node("Cast", sums, to=1), both)
    graph.output(graph.node("Add", graph.node("Add", random_array(rng, (70,)), product), x))
    check(client, graph)
    _, layer = steps(daemon, graph)
    assert (layer["operator"], layer["precision"]) == ("DenseAdd", "int8")


@pytest.mark.parametrize(("axis", "is_integer"), [(0, True), (1, False)])
def test_a_qdq_layer_is_an_integer_product_if_its_scales_go_by_column(daemon, client, rng, axis, is_integer):
    graph = Graph()
    scales = rng.uniform(0.001, 0.01, 40).astype("f4")
    x = graph.node(
        "DequantizeLinear", graph.input(random_bytes(rng, (3, 40), "int8")), np.float32(0.02), np.int8(-7)
    )
    weights = graph.node(
        "DequantizeLinear", random_bytes(rng, (40, 40), "int8"), scales, np.zeros(40, "i1"), axis=axis
    )
    bias = graph.node(
        "DequantizeLinear", random_array(rng, (40,), "int32"), scales * np.float32(0.02), axis=0
    )
    graph.output(graph.node("Gemm", x, weights, bias, transB=1))
    check(client, graph)
    assert (steps(daemon, graph)[-1]["precision"] == "int8") == is_integer


def test_bf16_is_close_or_else_f32(daemon, client, rng):
    a, b = random_array(rng, (50, 131)), random_array(rng, (131, 75))
    graph = single("MatMul", a, constant(b))
    (result,) = run(client, graph, precision="bf16")
    (step,) = steps(daemon, graph, precision="bf16")
    error = np.abs(result - a @ b).max()
    assert 1e-3 < error < 0.3 if step["precision"] == "bfloat16" else error < 1e-4


def test_a_long_thin_matrix_is_not_padded(daemon, rng):
    graph = single("MatMul", random_array(rng, (1, 50000)), constant(random_array(rng, (50000, 1))))
    assert operators(daemon, graph) == ["MatMul"]
