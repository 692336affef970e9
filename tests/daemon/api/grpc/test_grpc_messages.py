"""Typed contents, and messages that are wrong."""

import gzip
import random
import struct

import numpy as np
import pytest
from tritonclient.grpc.service_pb2 import ModelInferRequest
from tritonclient.utils import np_to_triton_dtype

from support.grpc_calls import Http2, fails, framed, request_of

X = np.float32([1, 2])
GOOD = request_of("twice", x=X).SerializeToString()
TENSOR = {"name": "x", "datatype": "FP32", "shape": [2]}


def typed(model, datatype, shape, **contents):
    given = {"name": "x", "datatype": datatype, "shape": shape, "contents": contents}
    return ModelInferRequest(model_name=model, inputs=[given])


def test_typed_contents_reach_each_types_limits(stub, dtype):
    if dtype == "float16":
        with fails("INVALID_ARGUMENT", "FP16 can only be sent in raw_input_contents"):
            stub.ModelInfer(typed(dtype, "FP16", [1], fp32_contents=[1]))
        return
    limits = None if dtype == "bool" else np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    values = np.array([limits.min, 1, limits.max] if limits else [True, False, True], dtype)
    home = (
        dtype.replace("float", "fp") if dtype.endswith("64") or "int" not in dtype else dtype.rstrip("12368")
    )
    request = typed(dtype, np_to_triton_dtype(values.dtype), [3], **{f"{home}_contents": values.tolist()})
    assert stub.ModelInfer(request).raw_output_contents == [values.tobytes()]


def test_typed_strings(stub):
    reply = stub.ModelInfer(typed("strings", "BYTES", [2], bytes_contents=[b"", b"\xffa"]))
    assert reply.raw_output_contents == [b"\0\0\0\0\2\0\0\0\xffa"]


def raw(*contents, inputs=(TENSOR,), **members):
    return ModelInferRequest(model_name="twice", inputs=inputs, raw_input_contents=contents, **members)


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        (
            typed("int8", "INT8", [1], int_contents=[128]),
            "INVALID_ARGUMENT",
            "is 128, which INT8 cannot hold",
        ),
        (typed("uint8", "UINT8", [1], uint_contents=[256]), "INVALID_ARGUMENT", "UINT8 cannot hold"),
        (typed("twice", "FP32", [1], fp64_contents=[1]), "INVALID_ARGUMENT", "belong in fp32_contents"),
        (typed("twice", "FP32", [2**39], fp32_contents=[1]), "INVALID_ARGUMENT", "but its contents have 1"),
        (typed("twice", "FP33", [1]), "INVALID_ARGUMENT", 'input "x": unknown datatype "FP33"'),
        (typed("twice", "FP32", [-1]), "INVALID_ARGUMENT", "negative"),
        (typed("twice", "FP32", [1] * 11), "INVALID_ARGUMENT", "at most 10 dimensions"),
        (raw(b"1234"), "INVALID_ARGUMENT", "have 4 bytes, but FP32 [2] takes 8"),
        (raw(bytes(8), b""), "INVALID_ARGUMENT", "2 entries, but there are 1 inputs"),
        (raw(bytes(8), inputs=[TENSOR] * 2), "INVALID_ARGUMENT", "none for it"),
        (
            raw(bytes(8), inputs=[{**TENSOR, "contents": {"fp32_contents": X}}]),
            "INVALID_ARGUMENT",
            "may have none",
        ),
        (raw(bytes(8), inputs=[{"datatype": "FP32"}]), "INVALID_ARGUMENT", "inputs[0]: it has no name"),
        (raw(bytes(8), model_version="one"), "INVALID_ARGUMENT", "version"),
        (raw(bytes(8), model_version="2"), "NOT_FOUND", "Request for unknown model"),
        (raw(bytes(8), id="a\0b"), "INVALID_ARGUMENT", "zero byte"),
        (raw(bytes(8), outputs=[{"name": "100% é\n" * 999}]), "INVALID_ARGUMENT", "100% é"),
        (raw(bytes(8), parameters={"timeout": {"int64_param": -1}}), "INVALID_ARGUMENT", "timeout: expected"),
        (raw(bytes(8), outputs=[{"name": "y"}] * 4097), "RESOURCE_EXHAUSTED", "at most 4096 outputs"),
        (raw(*[b""] * 4097), "RESOURCE_EXHAUSTED", "at most 4096 raw_input_contents"),
        (raw(bytes(8), id="i" * 2**22), "RESOURCE_EXHAUSTED", "keys and names"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(stub, request_, code, words):
    with fails(code, words):
        stub.ModelInfer(request_)


@pytest.mark.parametrize(
    ("data", "headers", "code", "words"),
    [
        (b"", {}, "INVALID_ARGUMENT", "has no message"),
        (framed(GOOD)[:-1], {}, "INVALID_ARGUMENT", "in the middle of a message"),
        (framed(GOOD) * 2, {}, "INVALID_ARGUMENT", "a second came"),
        (framed(GOOD[:-1]), {}, "INVALID_ARGUMENT", "cut short or is no ModelInferRequest"),
        (framed(GOOD, 2), {}, "INVALID_ARGUMENT", "compression flag"),
        (framed(GOOD, 1), {}, "INVALID_ARGUMENT", "grpc-encoding does not say"),
        (framed(GOOD, 1), {"grpc-encoding": "gzip"}, "INVALID_ARGUMENT", "cannot inflate"),
        (struct.pack(">BI", 0, 2**32 - 1), {}, "RESOURCE_EXHAUSTED", "http_max_body"),
        (None, {"grpc-encoding": "snappy"}, "UNIMPLEMENTED", "use gzip or deflate"),
        (None, {"grpc-timeout": "123456789S"}, "INVALID_ARGUMENT", "grpc-timeout"),
        (None, {":path": "/nowhere"}, "UNIMPLEMENTED", 'no method "/nowhere"'),
        (None, {"filler": "x" * 33000}, "RESOURCE_EXHAUSTED", "metadata are over the limit"),
        (None, {"content-type": "application/json"}, "INVALID_ARGUMENT", "use HTTP/1.1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_spares_its_connection(web, data, headers, code, words):
    with Http2(web) as client:
        stream = client.open(headers=headers)
        outcome = client.outcome(stream if data is None else client.send(stream, data))
        assert outcome.fails(code, words)
        assert outcome.headers[":status"] == ("415" if "content-type" in headers else "200")
        assert client.call(framed(GOOD), headers={"grpc-timeout": "99999999H"}).output.tolist() == [2, 4]


def test_other_methods_take_only_short_messages(web):
    with Http2(web) as client:
        assert client.call(framed(bytes(70000)), "ModelReady").fails("RESOURCE_EXHAUSTED", "64")
        bomb = framed(gzip.compress(bytes(2**20)), 1)
        assert client.call(bomb, "ModelReady", {"grpc-encoding": "gzip"}).fails(
            "RESOURCE_EXHAUSTED", "inflates"
        )


def test_fields_in_any_order_and_messages_in_any_frames(web):
    unknown = b"\xf8\x07\x01"
    shuffled = raw(X.tobytes(), inputs=[]).SerializeToString() + unknown + raw().SerializeToString()
    with Http2(web) as client:
        stream = client.open()
        for byte in framed(shuffled):
            client.send(stream, bytes([byte]), end=False)
        assert client.outcome(client.send(stream, b"")).output.tolist() == [2, 4]


def test_each_damaged_message_of_a_stream_gets_one_reply(web):
    chance = random.Random(0)
    damaged = [
        bytes(chance.randrange(256) if chance.random() < 0.05 else byte for byte in GOOD) for _ in range(2000)
    ]
    with Http2(web) as client:
        outcome = client.call(b"".join(map(framed, damaged)), "ModelStreamInfer")
    position = replies = 0
    while position < len(outcome.data):
        position += 5 + int.from_bytes(outcome.data[position + 1 : position + 5], "big")
        replies += 1
    assert (replies, outcome.headers["grpc-status"]) == (len(damaged), "0")
