"""Categories, labels that are strings, and maps."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from support.draw import draws
from support.errors import failure
from support.graphs import check, loaded, refusal
from support.trees import ml_graph, samples, tensor, trees_by_ids

# Each list repeats its first item, and the inputs add one that is unknown.
ITEMS = {
    "strings": (["a", "", "é\0x", "a"], "é", "object"),
    "int64s": ([5, -1, 2**60, 5], 2**60 + 1, "int64"),
    "floats": ([0.5, float("nan"), 0.0, 0.5], -0.0, "float32"),
}
VALUES = {"strings": ["p", "q", "", "r"], "int64s": [1, 2, 3, 4], "floats": [1.5, 2.5, 3.5, 4.5]}


def items(kind):
    keys, other, dtype = ITEMS[kind]
    return np.array([[*keys, other]] * 2, dtype)


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("keys", ITEMS)
def test_label_encoder(client, version, keys):
    for kind, values in VALUES.items():
        for default in ({}, {f"default_{kind[:-1]}": values[0] * 2}):
            lists = {f"keys_{keys}": ITEMS[keys][0], f"values_{kind}": values, **default}
            check(client, ml_graph("LabelEncoder", items(keys), version=version, **lists), optimize=["all"])


def test_label_encoder_of_tensors(client):
    lists = {"keys_tensor": tensor([0.1, np.nan], "float64"), "values_tensor": tensor([1, 2], "float64")}
    x = np.array([np.nan, 0.1, np.float32(0.1)])
    check(client, ml_graph("LabelEncoder", x, version=4, default_tensor=tensor([9], "float64"), **lists))


@pytest.mark.parametrize("kind", ["strings", "int64s"])
def test_encoders_that_map_both_ways(client, kind):
    strings, numbers = ITEMS["strings"][0], ITEMS["int64s"][0]
    check(client, ml_graph("CategoryMapper", items(kind), cats_strings=strings, cats_int64s=numbers))
    x = items(kind) if kind == "strings" else np.arange(-1, 6)
    check(client, ml_graph("LabelEncoder", x, version=1, classes_strings=strings))


def test_one_hot_encoder(client):
    check(client, ml_graph("OneHotEncoder", items("strings"), cats_strings=ITEMS["strings"][0]))
    check(client, ml_graph("OneHotEncoder", items("int64s"), cats_int64s=ITEMS["int64s"][0]))
    x = np.array([1.9, -0.5, 7, np.nan], "float32")
    check(client, ml_graph("OneHotEncoder", x, cats_int64s=[0, 1, 2]))
    assert "element 2" in refusal(client, ml_graph("OneHotEncoder", x[:3], cats_int64s=[0, 1], zeros=0))


@pytest.mark.parametrize("classes", [2, 3])
def test_labels_that_are_strings(client, classes):
    labels = {"classlabels_strings": ["no", "yés", ""][:classes], "outputs": 2}
    for draw in draws(4):
        scored = range(draw.choice([1, classes]))
        trees = trees_by_ids(draw, "class", scored, draw.array([50]))
        check(client, ml_graph("TreeEnsembleClassifier", samples(draw), **labels, **trees))
        x, weights = draw.array([20, 2]), draw.array([2 * classes]).tolist()
        check(
            client,
            ml_graph("LinearClassifier", x, coefficients=weights, intercepts=[0.0] * classes, **labels),
        )
        check(
            client,
            ml_graph("SVMClassifier", x, coefficients=weights, rho=[0.0], kernel_params=[0.0] * 3, **labels),
        )


def tensor_type(element):
    return helper.make_tensor_type_proto(element, None)


def map_type(key, element):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(element, []))


def map_model(kind, input_type, output_type, **attributes):
    node = helper.make_node(kind, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    ports = [helper.make_value_info("x", input_type)], [helper.make_value_info("y", output_type)]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(helper.make_graph([node], "maps", *ports), opset_imports=opsets, ir_version=10)


def answer(client, model, x):
    with loaded(client, model) as name:
        return client.infer(name, {"x": x})["y"]


def both_answers(client, kind, x, *types, **attributes):
    model = map_model(kind, *types, **attributes)
    return answer(client, model, x), onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"x": x}
    )[0]


@pytest.mark.parametrize("shape", [[3], [4, 3]])
@pytest.mark.parametrize(
    ("key", "labels"),
    [
        (TensorProto.INT64, {"classlabels_int64s": [7, 1, 4]}),
        (TensorProto.INT64, {"classlabels_int64s": [0, 1, 2]}),
        (TensorProto.STRING, {"classlabels_strings": list("cab")}),
        (TensorProto.STRING, {"classlabels_strings": list("abb")}),
    ],
)
def test_zip_map(client, shape, key, labels):
    x = np.random.default_rng(0).random(shape, "float32")
    maps = helper.make_sequence_type_proto(map_type(key, TensorProto.FLOAT))
    ours, theirs = both_answers(client, "ZipMap", x, tensor_type(TensorProto.FLOAT), maps, **labels)
    assert [list(row.items()) for row in ours] == [list(row.items()) for row in theirs]


def test_dict_vectorizer(client):
    types = map_type(TensorProto.STRING, TensorProto.FLOAT), tensor_type(TensorProto.FLOAT)
    x = {"b": 1.5, "z": 2.0, "a": 3.0}
    ours, theirs = both_answers(client, "DictVectorizer", x, *types, string_vocabulary=list("acba"))
    assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
@pytest.mark.parametrize("target", ["FLOAT", "STRING", "INT64"])
def test_cast_map(client, form, target):
    types = map_type(TensorProto.INT64, TensorProto.FLOAT), tensor_type(getattr(TensorProto, target))
    x = {3: 1.5, 0: -2.25, 9: 4.0}
    ours, theirs = both_answers(
        client, "CastMap", x, *types, cast_to=f"TO_{target}", map_form=form, max_map=5
    )
    assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


@pytest.mark.parametrize("count", [0, 100_000])
def test_cast_map_over_many_turns(client, count):
    types = map_type(TensorProto.INT64, TensorProto.FLOAT), tensor_type(TensorProto.FLOAT)
    keys = np.random.default_rng(0).permutation(count) - count // 2
    x = {int(key) << 20: float(key) for key in keys}
    assert answer(client, map_model("CastMap", *types), x).tolist() == [sorted(x.values())]


def test_cast_map_stops_at_its_deadline(client):
    types = map_type(TensorProto.INT64, TensorProto.FLOAT), tensor_type(TensorProto.FLOAT)
    model = map_model("CastMap", *types, map_form="SPARSE", max_map=100_000_000)
    with loaded(client, model) as name:
        assert failure(client.infer, name, {"x": {1: 2.0}}, timeout=0.02).code == "deadline_exceeded"


@pytest.mark.parametrize(
    ("kind", "element", "attributes", "expected"),
    [
        ("DictVectorizer", TensorProto.STRING, {"int64_vocabulary": [2, 3]}, ["", "1.5"]),
        ("CastMap", TensorProto.FLOAT, {}, [-2, 1.5]),
        ("CastMap", TensorProto.INT64, {"cast_to": "TO_INT64"}, [-2, 1]),
    ],
)
def test_maps_to_strings(client, kind, element, attributes, expected):
    """ONNX Runtime's Python binding cannot take these."""
    model = map_model(
        kind, map_type(TensorProto.INT64, TensorProto.STRING), tensor_type(element), **attributes
    )
    assert answer(client, model, {3: "1.5", 1: " -2"}).tolist() == [expected]
