"""A config.pbtxt is completed and checked as Triton's ONNX Runtime backend does it."""

import numpy as np
import pytest

from support.small_models import save, scale
from support.web import call, factor_of, tensor, wait_until_ready

ROWS = "(float[n,3] x) => (float[n,3] y) { y = Neg(x) }"
OPEN = "(float[n,m] x) => (float[n,m] y) { y = Neg(x) }"
ONE_ROW = "(float[1,3] x) => (float[1,3] y) { y = Neg(x) }"
BARE_BATCH = "(float[n] x) => (float[n] y) { y = Neg(x) }"
SCALAR = "(float x) => (float y) { y = Neg(x) }"
SCALED = "(float[n,3] x, float by) => (float[n,3] y) { y = Mul(x, by) }"
PAIR = "(float[n,1] a, float[n,1] b) => (float[n,1] sum, float[n,1] less, float[n,1] most)"
PAIR += "{ sum = Add(a, b) less = Sub(a, b) most = Max(a, b) }"


def listed(role, name, dims, more=""):
    return f'{role} {{ name: "{name}" data_type: TYPE_FP32 dims: {dims} {more} }}\n'


def both(dims, more=""):
    return listed("input", "x", dims, more) + listed("output", "y", dims, more)


BY_ROW = {
    "empty": "",
    "zero": "max_batch_size: 0",
    "only_input": listed("input", "x", [3]),
    "only_output": listed("output", "y", [3]),
    "whole": "max_batch_size: 2 " + both([3]),
}
AS_ONE = {"both_listed": both([-1, 3]), "batch_in_dims": listed("output", "y", [-1, 3])}
BARE_BATCHES = {
    "bare_empty": "",
    "bare_batching": "max_batch_size: 8",
    "bare_reshaped": "max_batch_size: 8 " + both([1], "reshape { shape: [] }"),
    "bare_listed": "max_batch_size: 8 " + both([1]),
}
CONTRADICTIONS = {
    "size": (ROWS, listed("output", "y", [4]), "is [-1, 4] with the batch dimension, but [-1, 3] in"),
    "rank": (ROWS, both([3]), 'input "x": its shape is [3], but [-1, 3] in the model'),
    "batch_twice": (ROWS, "max_batch_size: 8 " + both([-1, 3]), "[-1, -1, 3] with the batch dimension"),
    "open_input": (ROWS, listed("input", "x", [-1]), "[-1, -1] with the batch dimension, but [-1, 3]"),
    "reshape": (ROWS, listed("input", "x", [4], "reshape { shape: [2, 2] }"), "[2, 2], but [-1, 3]"),
    "fixed_batch": (ONE_ROW, "max_batch_size: 8", "max_batch_size is 8, but its shape in the model, [1, 3]"),
    "scalar_batch": (SCALAR, "max_batch_size: 8", "max_batch_size is 8, but its shape in the model, []"),
    "scalar_size": (SCALAR, both([2]), "its shape is [2], but [] in the model"),
    "type": (ROWS, 'output { name: "y" data_type: TYPE_FP16 }', "TYPE_FP16, but TYPE_FP32 in the model"),
    "name": (ROWS, listed("output", "z", [3]), 'no output is named "z"; the model has "y"'),
    "unlisted": (PAIR, listed("input", "a", [1]), '1 of the model\'s 2 inputs; add "b"'),
    "parameter": (ROWS, 'parameters { key: "a" value: "b" }', "line 1, column 1: parameters: expected"),
}
OTHERS = {
    "chosen": (
        PAIR,
        "max_batch_size: 4 "
        + "".join(listed("input", name, [1]) for name in "ba")
        + "".join(listed("output", name, [1]) for name in ("most", "less")),
    ),
    "narrowed": (OPEN, "max_batch_size: 4 " + both([2])),
    "scalar": (SCALAR, ""),
    "scaled": (SCALED, "max_batch_size: 4 " + both([3]) + listed("input", "by", [1])),
    "noted": (
        ROWS,
        """parameters { key: "names" value { string_value: "old" } }
        parameters [{ key: "names" value: { string_value: "кот,\\"dog\\"" } }, { key: "none" }]""",
    ),
}


@pytest.fixture(scope="module")
def triton(serve_models):
    models = {name: (ROWS, config) for name, config in (BY_ROW | AS_ONE).items()}
    models |= {name: (BARE_BATCH, config) for name, config in BARE_BATCHES.items()}
    models |= CONTRADICTIONS | OTHERS
    return serve_models({name: (case[0], {"config.pbtxt": case[1]}) for name, case in models.items()})


def infer(daemon, model, outputs=(), **inputs):
    request = {"inputs": [tensor(name, value) for name, value in inputs.items()], "outputs": outputs}
    return call(daemon, f"/v2/models/{model}/infer", request)


def results(reply):
    assert reply.status == 200, reply.body
    return [(each["name"], each["shape"], each["data"]) for each in reply.json["outputs"]]


def best_classes(daemon, model):
    outputs = [{"name": "y", "parameters": {"classification": 1}}]
    return results(infer(daemon, model, outputs, x=[[-1, -2, -3], [-6, -5, -4]]))


@pytest.mark.parametrize("model", BY_ROW)
def test_each_row_of_a_batch_gets_its_own_classes(triton, model):
    assert best_classes(triton, model) == [("y", [2, 1], ["3.000000:2", "6.000000:0"])]
    config = call(triton, f"/v2/models/{model}/config").json
    assert config["max_batch_size"] > 0
    assert (config["input"][0]["dims"], config["output"][0]["dims"]) == ([3], [3])


@pytest.mark.parametrize("model", AS_ONE)
def test_dims_that_hold_the_first_dimension_mean_no_batching(triton, model):
    assert best_classes(triton, model) == [("y", [1], ["6.000000:3"])]


@pytest.mark.parametrize("model", BARE_BATCHES)
def test_a_bare_batch_has_a_dimension_of_one(triton, model):
    assert call(triton, f"/v2/models/{model}").json["inputs"][0]["shape"] == [-1, 1]
    output = call(triton, f"/v2/models/{model}/config").json["output"][0]
    assert (output["dims"], output["reshape"]) == ([1], {"shape": []})
    for x in ([[3], [5]], [3, 5]):
        assert results(infer(triton, model, x=x)) == [("y", [2, 1], [-3, -5])]
    assert infer(triton, model, x=[[3, 5]]).fails(400, "a batch of [1], got [1, 2]")


def test_a_scalar_has_a_dimension_of_one(triton):
    for x in ([3], 3):
        assert results(infer(triton, "scalar", x=x)) == [("y", [1], [-3])]
    assert results(infer(triton, "scaled", x=[[1, 2, 3]], by=[[2]])) == [("y", [1, 3], [2, 4, 6])]
    assert infer(triton, "scaled", x=np.ones((2, 3)), by=[[2], [3]]).fails(400, '"by"')


def test_the_listed_tensors_and_their_order_hold(triton):
    metadata, config = (call(triton, f"/v2/models/chosen{route}").json for route in ("", "/config"))
    for tensors in (metadata["inputs"] + metadata["outputs"], config["input"] + config["output"]):
        assert [each["name"] for each in tensors] == ["b", "a", "most", "less"]
    feeds = {"a": [[5]], "b": [[3]]}
    assert results(infer(triton, "chosen", **feeds)) == [("most", [1, 1], [5]), ("less", [1, 1], [2])]
    assert infer(triton, "chosen", [{"name": "less"}], **feeds).data == [2]
    assert infer(triton, "chosen", [{"name": "sum"}], **feeds).fails(400, 'no output is named "sum"')


def test_listed_dims_bind_requests(triton):
    assert infer(triton, "narrowed", x=[[1, 2]]).data == [-1, -2]
    assert infer(triton, "narrowed", x=[[1, 2, 3]]).fails(400, "a batch of [2], got [1, 3]")


def test_parameters_are_reported(triton):
    expected = {"names": {"string_value": 'кот,"dog"'}, "none": {"string_value": ""}}
    assert call(triton, "/v2/models/noted/config").json["parameters"] == expected
    assert '"noted": these settings' not in triton.log()


@pytest.mark.parametrize("model", CONTRADICTIONS)
def test_a_contradiction_is_refused_with_both_values(triton, model):
    assert call(triton, f"/v2/models/{model}").fails(503, CONTRADICTIONS[model][2])


def test_version_zero_serves(start_daemon, tmp_path):
    for factor, version in enumerate(["0", "00", "01"], 2):
        (tmp_path / "root/m" / version).mkdir(parents=True)
        save(scale(factor), tmp_path / "root/m" / version / "model.onnx")
    daemon = wait_until_ready(start_daemon("--models", tmp_path / "root"))
    assert call(daemon, "/v2/models/m").json["versions"] == ["0"]
    assert (factor_of(daemon, "m"), factor_of(daemon, "m/versions/0")) == (2, 2)
