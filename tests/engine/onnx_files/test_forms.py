"""The many ways in which valid files say the same thing."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

from support.graphs import Graph, check, loaded, random_array
from support.plans import operators
from support.text_models import check_model, parse, run_model

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)


def test_an_initializer_that_is_listed_as_an_input_is_not_asked_for(client):
    model = parse("g (float[2,3] x, float[3] w) => (float[2,3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }")
    with loaded(client, model) as name:
        assert [port["name"] for port in client.info(name)["inputs"]] == ["x"]
    check_model(client, model, {"x": X})


def test_an_output_may_be_an_input_a_constant_or_an_inner_value(client):
    model = parse("""
        g (float[2,3] x, float[2,3] unused)
                => (float[2,3] x, float[3] w, float[2,3] a, float[2,3] b, float[2,3] c)
                <float[3] w = {1, 2, 3}> { a = Mul(x, w)  b = Relu(a)  c = Identity(b) }""")
    check_model(client, model, {"x": X, "unused": X})


def test_an_optional_input_is_given_as_a_tensor(client):
    model = parse("""
        g (optional(float[2,3]) x) => (bool has, float[2,3] y) {
            has = OptionalHasElement(x)
            y = OptionalGetElement(x)
        }""")
    check_model(client, model, {"x": X}, [True, X])


def test_nodes_may_come_in_any_order(client):
    model = parse("g (float[2,3] x) => (float[2,3] y) { y = Sub(b, a)  b = Mul(a, a)  a = Neg(x) }")
    check_model(client, model, {"x": X}, [X * X + X])


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
@pytest.mark.parametrize("count", [0, 3, 20000])
def test_data_in_typed_fields_or_raw(client, dtype, raw, count):
    array = (np.arange(count) * 37 - 50).clip(max=60000).astype(dtype)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    model = parse("g () => (float[] w) {}")
    model.graph.output[0].type.tensor_type.elem_type = element_type
    values = array.tobytes() if raw else array
    model.graph.initializer.append(helper.make_tensor("w", element_type, array.shape, values, raw))
    check_model(client, model, {}, [array])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_a_sparse_initializer(client, indices, dtype):
    model = parse("g (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.array([10, 20], np.float32), "w")
    positions = numpy_helper.from_array(np.array(indices, dtype))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, [2, 3]))
    check_model(client, model, {"x": X}, [X + np.array([[0, 10, 0], [0, 0, 20]], np.float32)])


def test_each_form_of_constant(client):
    model = parse("""
        g () => (int64 a, int64[2] b, float c, float[2] d) {
            a = Constant<value_int = -7>()       b = Constant<value_ints = [1, -2]>()
            c = Constant<value_float = 0.5>()    d = Constant<value_floats = [1.5, -2.0]>()
        }""")
    check_model(client, model, {})


def test_functions_nest_and_pass_attributes_on(client):
    """Each uses names that its caller uses too."""
    model = parse("""
        g (float[2,3] x, bool c) => (float[2,3] y, float[2,3] z) {
            t = local.Outer<slope = 0.25>(x, c)
            y = local.Leaky(t)
            z = local.Outer<slope = 3.0>(t, c)
        }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Outer <slope> (t, go) => (x) {
            y = local.Leaky<a: float = @slope>(t)
            x = If(go) <then_branch = p () => (float[2,3] z) { z = LeakyRelu<alpha: float = @slope>(y) },
                        else_branch = q () => (float[2,3] z) { z = Neg(y) }>
        }
        <domain: "local", opset_import: ["": 21]>
        Leaky <a: float = 0.5> (y) => (t) { t = LeakyRelu<alpha: float = @a>(y) }""")

    def leaky(array, slope):
        return np.where(array < 0, array * np.float32(slope), array)

    check_model(client, model, {"x": X, "c": True}, [leaky(X, 1 / 32), leaky(X, 9 / 16)])
    check_model(
        client, model, {"x": X, "c": False}, [leaky(-leaky(X, 0.25), 0.5), -leaky(-leaky(X, 0.25), 3)]
    )


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_a_16_bit_model_computes_in_f32(client, name, dtype):
    """Its intermediate values overflow f16 and cancel in bf16."""
    model = parse(f"g ({name}[N] x) => ({name}[N] y) {{ a = Mul(x, w)  b = Add(a, x)  y = Sub(b, a) }}")
    model.graph.initializer.append(numpy_helper.from_array(np.full(2048, 4096, dtype), "w"))
    x = np.linspace(20, 40, 2048).astype(dtype)
    np.testing.assert_array_equal(run_model(client, model, {"x": x})[0].astype("f4"), x.astype("f4"))


def test_gelu_fuses_although_f16_rounds_its_constant(daemon, client):
    rng = np.random.default_rng(0)
    graph = Graph()
    x = graph.node("MatMul", graph.input(random_array(rng, (2, 32), "f2")), random_array(rng, (32, 32), "f2"))
    gate = graph.node("Add", graph.node("Erf", graph.node("Div", x, np.float16(2**0.5))), np.float16(1))
    graph.output(graph.node("Mul", graph.node("Mul", x, gate), np.float16(0.5)))
    check(client, graph, rtol=1e-2, atol=1e-2)
    assert operators(daemon, graph) == ["Cast", "Dense", "Cast"]


def test_a_constant_of_gelu_keeps_its_f16_value_elsewhere(client):
    root = np.float16(2**0.5)
    graph = Graph()
    x = graph.node("Mul", graph.input(np.full(2048, root)), np.ones(2048, "f2"))
    gate = graph.node(
        "Add", graph.node("Erf", graph.node("Div", x, shared := graph.constant(root))), np.float16(1)
    )
    graph.output(
        graph.node("Equal", x, shared), graph.node("Mul", graph.node("Mul", x, gate), np.float16(0.5))
    )
    check(client, graph, [np.ones(2048, bool), np.full(2048, 1.303, "f2")], rtol=1e-3)


def test_every_f16_weight_is_widened_exactly(client):
    weights = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    model = parse("g () => (float[] y) { y = Cast<to = 1>(w) }")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    np.testing.assert_array_equal(run_model(client, model, {})[0], weights.astype(np.float32))


def test_a_cast_to_f16_in_an_f32_model_rounds(client):
    model = parse("g (float[2,3] x) => (float[2,3] y) { h = Cast<to = 10>(x)  y = Cast<to = 1>(h) }")
    x = X * np.float32(1000.1)
    np.testing.assert_array_equal(run_model(client, model, {"x": x})[0], x.astype("f2").astype("f4"))


def test_dropout_drops_only_in_training_mode(client):
    model = parse("""
        g (float[N] x, bool training) => (float[N] y, bool[N] mask) <float ratio = {0.75}> {
            y, mask = Dropout(x, ratio, training)
        }""")
    x = np.linspace(1, 2, 10000, dtype=np.float32)
    check_model(client, model, {"x": x, "training": False}, [x, x > 0])
    y, mask = run_model(client, model, {"x": x, "training": np.array(True)})
    np.testing.assert_array_equal(y, x * mask * 4)
    assert 0.2 < mask.mean() < 0.3


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (1, "Abs<consumed_inputs = [0]>(x)"),
        (6, "Dropout<is_test = 1, ratio = 0.5>(x)"),
        (21, 'Abs<__note = "of a tool">(x)'),
    ],
)
def test_an_attribute_that_cannot_change_the_result_is_accepted(client, opset, node):
    model = parse(f"g (float[2,3] x) => (float[2,3] y) {{ y = {node} }}", opset)
    check_model(client, model, {"x": abs(X)}, [abs(X)])


def test_a_cast_to_the_type_that_a_value_has_does_not_round(client):
    model = parse("g (float16[2] x) => (float16[2] y) { a = Mul(x, x)  b = Cast<to = 10>(a)  y = Sub(b, x) }")
    x = np.float16([1 + 2**-10, 1 + 40 * 2**-10])
    wide = x.astype(np.float32)
    np.testing.assert_array_equal(run_model(client, model, {"x": x})[0], (wide * wide - wide).astype("f2"))
