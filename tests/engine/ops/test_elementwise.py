import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from support.draw import ALL_TYPES, FLOATS, NUMBERS, SIGNED, UNSIGNED, draws, oracle
from support.graphs import Graph, check, constant, refusal, run, run_reference, single

INTEGERS = SIGNED + UNSIGNED
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, 1e-20, 30, -30, 88, 1e7, -1e30, np.inf, -np.inf, np.nan]

MATHEMATICAL = {
    "Abs": np.abs, "Neg": np.negative, "Sign": np.sign, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint,
    "Reciprocal": np.reciprocal, "Sqrt": np.sqrt, "Exp": np.exp, "Log": np.log, "Sin": np.sin, "Cos": np.cos,
    "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan, "Sinh": np.sinh, "Cosh": np.cosh,
    "Tanh": np.tanh, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)), "Softplus": lambda x: np.logaddexp(0, x),
    "Relu": lambda x: np.maximum(x, 0),
}  # fmt: skip

ACTIVATIONS = {
    "Erf": [], "Softsign": [], "Mish": [], "HardSwish": [], "Gelu": [], "LeakyRelu": ["alpha"],
    "Elu": ["alpha"], "Celu": ["alpha"], "ThresholdedRelu": ["alpha"], "Selu": ["alpha", "gamma"],
    "HardSigmoid": ["alpha", "beta"], "Shrink": ["bias", "lambd"],
}  # fmt: skip

BINARY = {
    **dict.fromkeys(
        ["Add", "Sub", "Mul", "Max", "Min", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"], NUMBERS
    ),
    **dict.fromkeys(["And", "Or", "Xor"], ("bool",)),
    **dict.fromkeys(["BitwiseAnd", "BitwiseOr", "BitwiseXor"], INTEGERS),
    "Equal": (*NUMBERS, "bool"),
}


@pytest.mark.parametrize("kind", MATHEMATICAL)
@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_are_exact_over_their_whole_range(client, kind, dtype):
    magnitudes = np.geomspace(1e-6, 80, 500)
    x = np.concatenate([SPECIAL, magnitudes, -magnitudes, np.linspace(-1, 1, 201)]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = MATHEMATICAL[kind](x.astype(np.float64)).astype(dtype)
    check(client, single(kind, x), [expected], rtol=2e-6 if dtype == "float32" else 1e-12, atol=1e-37)


@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_activations(client, kind):
    for draw in draws(4):
        graph = Graph()
        attributes = {name: draw.rng.uniform(0.1, 2) for name in ACTIVATIONS[kind] if draw.chance(0.7)}
        graph.output(graph.node(kind, draw.feed(graph, 3 * draw.array(draw.shape())), **attributes))
        check(client, graph)


@pytest.mark.parametrize("kind", BINARY)
def test_two_inputs_broadcast(client, kind):
    for draw in draws(16):
        graph, shape, dtype = Graph(), draw.shape(empty=True), draw.dtype(BINARY[kind])
        graph.output(graph.node(kind, *(draw.value(graph, draw.broadcastable(shape), dtype) for _ in "ab")))
        check(client, graph, oracle(graph))


@pytest.mark.parametrize(("kind", "fmod"), [("Div", None), ("Mod", 0), ("Mod", 1)])
def test_division(client, kind, fmod):
    for draw in draws(20):
        graph, shape, dtype = Graph(), draw.shape(), draw.dtype(INTEGERS if fmod == 0 else NUMBERS)
        divisor = draw.array(draw.broadcastable(shape), dtype)
        divisor[divisor == 0] = 3
        graph.output(graph.node(kind, draw.value(graph, shape, dtype), draw.feed(graph, divisor), fmod=fmod))
        check(client, graph, oracle(graph))


@pytest.mark.parametrize("dtype", SIGNED)
def test_an_overflowing_division_wraps(client, dtype):
    lowest = np.iinfo(dtype).min
    x, y = np.array([7, lowest, 0], dtype), np.array([8, -1, 3], dtype)
    check(client, single("Div", x, y), [np.array([0, lowest, 0], dtype)])
    for fmod in (0, 1):
        check(client, single("Mod", x, y, fmod=fmod), [np.array([7, 0, 0], dtype)])


@pytest.mark.parametrize("dtype", [*SIGNED, *UNSIGNED])
@pytest.mark.parametrize(("kind", "fmod"), [("Div", None), ("Mod", 0), ("Mod", 1)])
def test_an_integer_division_by_zero_names_its_node(client, dtype, kind, fmod):
    x, y = np.full(3000, 7, dtype), np.ones(3000, dtype)
    y[-1] = 0
    for operands in [(x, y), (x, constant(y[-1])), (constant(x), constant(y))]:
        assert "integer division by zero" in refusal(client, single(kind, *operands, fmod=fmod))

    chain = Graph()
    divisor = chain.node("Sub", chain.input(y + 1), y[0])
    chain.output(chain.node("Add", chain.node(kind, chain.input(x), divisor, fmod=fmod), y[0]))
    assert f'"{kind}2" ({kind}): integer division by zero' in refusal(client, chain)
    check(client, chain, feeds={"x0": x, "x1": x})


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.uint32])
def test_a_float_wraps_into_a_narrow_integer(client, dtype):
    x = np.float32([-1, -1.5, -200, 300, 256, 70000, -70000, 2e9, -2e9])
    for source in (x, x.astype(np.float64)):
        check(client, single("Cast", source, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, -1, -2, 0.5, -0.5, 1.7])
def test_powers_agree_whether_or_not_the_exponent_is_known(client, exponent):
    x, power = np.linspace(-3, 3, 50, dtype=np.float32), np.float32(exponent)
    check(client, single("Pow", x, constant(power)))
    check(client, single("Pow", x, power))


@pytest.mark.parametrize(("kind", "formula"), [("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply)])
@pytest.mark.parametrize("number", np.float32([0.0, -0.0, 0.1, -3, np.inf]))
def test_a_known_operand_changes_no_bit(client, kind, formula, number):
    x = np.float32(SPECIAL)
    for graph, operands in [
        (single(kind, x, constant(number)), (x, number)),
        (single(kind, constant(number), x), (number, x)),
    ]:
        with np.errstate(invalid="ignore"):
            expected = formula(*operands)
        (actual,) = run(client, graph)
        assert np.nan_to_num(actual, nan=7).tobytes() == np.nan_to_num(expected, nan=7).tobytes()


def test_where_clip_and_prelu(client):
    for draw in draws(25):
        graph, shape, dtype = Graph(), draw.shape(), draw.dtype(NUMBERS)
        x, y = draw.value(graph, shape, dtype), draw.value(graph, draw.broadcastable(shape), dtype)
        bounds = [draw.feed(graph, np.array(end, dtype)) if draw.chance(0.7) else None for end in (1, 9)]
        graph.output(graph.node("Where", draw.value(graph, draw.broadcastable(shape), "bool"), x, y))
        graph.output(graph.node("Clip", x, *bounds))
        if dtype in FLOATS:
            graph.output(graph.node("PRelu", x, y))
        check(client, graph, oracle(graph))


@pytest.mark.parametrize("kind", ["Sum", "Mean", "Max", "Min"])
def test_any_number_of_inputs(client, kind):
    for draw in draws(6):
        graph, shape = Graph(), draw.shape()
        inputs = [draw.value(graph, draw.broadcastable(shape)) for _ in range(draw.choice([1, 2, 3, 11, 30]))]
        check(client, graph.output(graph.node(kind, *inputs)))


@pytest.mark.parametrize("source", ALL_TYPES)
def test_casts(client, source):
    for draw in draws(2):
        graph = Graph()
        x = draw.array(draw.shape(), source)
        value = draw.feed(graph, np.asarray(np.abs(x) * 9) if x.dtype.kind == "f" else x)
        for target in ALL_TYPES:
            graph.output(graph.node("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(target))))
        check(client, graph, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_round_to_nearest_even(client, dtype):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    exact = np.arange(0x0400, 0x7B00, 7, np.uint16).view(dtype).astype(np.float32)
    above = (exact.astype(dtype).view(np.uint16) + 1).view(dtype).astype(np.float32)
    x = np.concatenate([exact, (exact + above) / 2, np.float32(SPECIAL)])
    with np.errstate(over="ignore"):
        check(client, single("Cast", x, to=to), [x.astype(dtype)], rtol=0, atol=0)


def test_floats_saturate_on_their_way_to_an_integer(client):
    x = np.float32([np.nan, np.inf, -np.inf, 3e9, -2.9])
    check(
        client, single("Cast", x, to=TensorProto.INT32), [np.int32([0, 2**31 - 1, -(2**31), 2**31 - 1, -2])]
    )


def test_shifts_past_the_width_give_zero(client):
    for dtype in UNSIGNED:
        x, by = np.full(4, 129, dtype), np.array([0, 1, 8 * np.dtype(dtype).itemsize, 200], dtype)
        for direction in ("LEFT", "RIGHT"):
            graph = single("BitShift", x, by, direction=direction)
            check(client, graph, run_reference(graph))


def test_opset_6_broadcasts_from_an_axis(client):
    x, y = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.float32([1, -2, 3])
    check(client, single("Sub", x, y, opset=6, broadcast=1, axis=1), [x - y[:, None]])
    check(client, single("PRelu", -x, constant(y), opset=6), [-x * y[:, None]])
    check(client, single("Clip", x, opset=6, max=5.0), [np.minimum(x, 5)])


def test_a_mismatch_names_the_node_and_both_sides(client):
    x = np.zeros((2, 3), np.float32)
    message = refusal(client, single("Add", x, np.zeros(4, np.float32)))
    assert all(part in message for part in ("Add", "[2, 3]", "[4]"))
    assert "float32 and int64" in refusal(client, single("Mul", x, np.zeros(3, np.int64)))
    assert "int32" in refusal(client, single("Sqrt", np.int32([1])))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("exponent", [0.5, -0.5])
def test_a_half_power_is_no_square_root(client, dtype, exponent):
    x = np.array([-np.inf, -0.0, 0.0, -1, 4, np.inf, np.nan], dtype)
    check(client, single("Pow", x, constant(np.array(exponent, dtype))))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("kind", "function"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_functions_that_keep_the_digits_near_zero(client, dtype, kind, function):
    sizes = np.logspace(-30, 1.9, 300)
    x = np.array([*SPECIAL, *sizes, *-sizes], dtype)
    with np.errstate(all="ignore"):
        check(client, single(kind, x, opset=29), [function(x)], rtol=8 * np.finfo(dtype).eps, atol=0)
