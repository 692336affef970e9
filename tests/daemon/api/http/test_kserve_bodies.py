"""Tensors as JSON and as bytes."""

import json

import numpy as np
import pytest

from support.web import JSON_LENGTH, ONE, binary_request, call, samples, tensor

DOUBLE = "/v2/models/double/infer"


def awkward_values(dtype, count):
    """The extremes of the type, then random bits."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.arange(count) % 3 == 0
    values = np.frombuffer(np.random.default_rng(0).bytes(count * dtype.itemsize), dtype).copy()
    if dtype.kind != "f":
        values[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
        return values
    limits = np.finfo(dtype)
    largest_subnormal = np.nextafter(limits.tiny, dtype.type(0))
    values[np.isnan(values)] = np.nan
    values[:7] = limits.max, limits.smallest_subnormal, largest_subnormal, -0.0, np.inf, -np.inf, np.nan
    return values


@pytest.mark.parametrize("count", [16, 20_000], ids=["on the loop", "off the loop"])
def test_json_survives_the_round_trip(web, dtype, count):
    values = awkward_values(dtype, count)
    path = f"/v2/models/{dtype}/infer"

    as_read = call(
        web, path, {"inputs": [tensor("x", values, dtype)], "parameters": {"binary_data_output": True}}
    )
    assert as_read.tail == values.tobytes()
    as_printed = call(web, path, *binary_request({"x": values}))
    assert np.array(as_printed.data, dtype).tobytes() == values.tobytes()


@pytest.mark.parametrize(
    "text",
    [
        '{"inputs":[{"name":"x","shape":[2,2],"datatype":"FP32","data":[[1,2],[3,4]]}]}',
        '{"inputs":[{"data":[1,2.0,3e0,0.4E+1],"datatype":"FP32","shape":[2,2],"name":"x"}]}',
        '\ufeff {"id":null,"outputs":[],"more":{"a":[{}]},\r\n "inputs":[{"name":"x","parameters":null,'
        '"shape":[ 2 , 2 ],"datatype":"FP32","data":[ [ 1 , 2 ] , [ 3 , 4 ] ]}]}\n',
    ],
)
def test_spellings_of_one_request(web, text):
    assert call(web, DOUBLE, text.encode()).json["outputs"] == [
        {"name": "y", "datatype": "FP32", "shape": [2, 2], "data": [2, 4, 6, 8]}
    ]


def test_scalars_and_empty_tensors(web):
    assert call(web, "/v2/models/counter/infer", {"inputs": [tensor("trips", 5, np.int64)]}).data == [5]
    assert call(web, DOUBLE, {"inputs": [tensor("x", np.zeros((0, 3)))]}).data == []
    reply = call(
        web,
        DOUBLE,
        *binary_request({"x": np.zeros((2, 0), np.float32)}, parameters={"binary_data_output": True}),
    )
    assert reply.json["outputs"][0]["parameters"] == {"binary_data_size": 0}


@pytest.mark.parametrize(
    ("change", "fragment"),
    [
        ({"data": [1, 2, 3]}, "has 3 elements, but shape [2, 3] has 6"),
        ({"data": [1] * 7}, "more than the 6 elements"),
        ({"data": [[1, 2], [3, 4], [5, 6]]}, "inner array of 2 elements"),
        ({"data": [1, 2, "3", 4, 5, 6]}, "expected a value that fits FP32"),
        ({"data": [1, 2, None, 4, 5, 6]}, "got 'null'"),
        ({"data": json.loads("[" * 12 + "]" * 12)}, "nest at most"),
        ({"data": None}, 'needs either "data"'),
        ({"datatype": "INT8", "data": [128] * 6}, "fits INT8"),
        ({"datatype": "INT64", "data": [0.5] * 6}, "fits INT64"),
        ({"datatype": "UINT64", "data": [2**64] * 6}, "fits UINT64"),
        ({"datatype": "float32"}, 'did you mean "FP32"'),
        ({"datatype": None}, 'no "datatype"'),
        ({"shape": [-1, 3]}, "shape"),
        ({"shape": [2**19, 2**19]}, "fewer than the 274877906944 elements"),
        ({"shape": [6]}, 'input "x"'),
        ({"name": "z"}, '"z"'),
    ],
)
def test_bad_inputs(web, change, fragment):
    assert call(web, DOUBLE, {"inputs": [{**tensor("x", np.ones((2, 3))), **change}]}).fails(400, fragment)


@pytest.mark.parametrize(
    ("body", "status", "fragment"),
    [
        (b"", 400, "expected an object"),
        (b'{\n "inputs": [,]}', 400, "line 2, column 13"),
        (b"{} x", 400, "the end of the JSON"),
        (b'{"a":' + b"[" * 100_000, 400, "nest at most 64"),
        (b"{" + b'"key":1,' * 400_000, 413, "keys and names"),
        ({"instances": [1]}, 400, "v1"),
        ({"inputs": []}, 400, '"x"'),
        ({"inputs": ONE["inputs"] * 2}, 400, "given twice"),
        ({"inputs": ONE["inputs"] * 4097}, 413, "at most 4096 inputs"),
        ({**ONE, "outputs": [{"name": "y"}] * 2}, 400, "asked for twice"),
        ({**ONE, "outputs": [{"name": "q"}]}, 400, '"q"'),
        ({**ONE, "parameters": {"timeout": -1}}, 400, "timeout"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests(web, body, status, fragment):
    assert call(web, DOUBLE, body).fails(status, fragment)


def test_binary_sizes_must_add_up(web):
    body, headers = binary_request({"x": np.ones((2, 2), np.float32)})
    assert call(web, DOUBLE, body[:-1], headers).fails(400, "only 15 are left")
    assert call(web, DOUBLE, body + b"x", headers).fails(400, "1 bytes more")
    assert call(web, DOUBLE, body.replace(b": 16", b": 12"), headers).fails(400, "takes 16 bytes")
    assert call(web, DOUBLE, body, {JSON_LENGTH: 10**6}).fails(400, "but the body has")


def test_a_tensor_is_copied_by_the_socket_and_again_only_if_misaligned(web):
    def copied_by(model, inputs):
        before = samples(web)["inferd_copied_bytes_total"]
        reply = call(
            web, f"/v2/models/{model}/infer", *binary_request(inputs, parameters={"binary_data_output": True})
        )
        return reply.tail, samples(web)["inferd_copied_bytes_total"] - before

    large = np.arange(5_000_000, dtype=np.float32).reshape(5, -1)
    assert copied_by("double", {"x": large}) == ((2 * large).tobytes(), 2 * large.nbytes)
    odd = {"flag": np.array([7], np.uint8), "number": np.array([-(2**60) - 1])}
    tail, copied_when_aligned = copied_by("mixed", dict(reversed(odd.items())))
    assert tail == b"".join(each.tobytes() for each in odd.values())
    assert copied_by("mixed", odd) == (tail, copied_when_aligned + 8)


def test_raw_body(web):
    x = np.arange(5, dtype=np.float32)
    reply = call(web, DOUBLE, x.tobytes(), {JSON_LENGTH: 0})
    assert (reply.json["outputs"][0]["shape"], reply.tail) == ([1, 5], (2 * x).tobytes())
    assert call(web, "/v2/models/pair/infer", x.tobytes(), {JSON_LENGTH: 0}).fails(400, "one input")


def test_classes_are_ranked_as_a_stable_sort_ranks_them(web):
    def ranking(values, count):
        outputs = [{"name": "y", "parameters": {"classification": count}}]
        reply = call(web, f"/v2/models/{values.dtype}/infer", *binary_request({"x": values}, outputs=outputs))
        return [int(text.split(":")[1]) for text in reply.data]

    ties = np.random.default_rng(1).integers(-50, 50, 3000)
    for values in (ties.astype(np.float32), ties.astype(np.int8), ties + 2**62):
        for count in (1, 7, 3000):
            assert ranking(values, count) == np.argsort(-values, kind="stable")[:count].tolist()
    assert ranking(np.array([np.nan, -np.inf, 1], np.float32), 3) == [2, 1, 0]


def test_the_id_comes_back_as_text(web):
    name = 'a"\\\r\nX: é\U0001f600'
    assert call(web, DOUBLE, {**ONE, "id": name}).json["id"] == name
