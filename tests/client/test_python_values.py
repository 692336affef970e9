"""Strings, sequences, maps, optionals and defaults as inputs and outputs, against ONNX Runtime."""

import asyncio
import json
import struct
import subprocess
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import inferd
from inferd import _wire as wire
from support.graphs import assert_same_value, loaded
from support.raw_client import RawClient

WORDS = np.array([["", "naïve 字"], ["a\0", "pear"]], object)
RAGGED = [np.ones((2, 2), np.float32), np.zeros((0, 2), np.float32), np.full((1, 2), 3, np.float32)]


def parse(graph, ir_version=10):
    imports = '"": 21, "acme": 1'
    text = f"<ir_version: {ir_version}, opset_import: [{imports}]> g {graph}"
    return onnx.parser.parse_model(text).SerializeToString()


def echo(declared):
    return parse(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


@pytest.fixture
def both(daemon):
    """Opens a model here and in ONNX Runtime, which must describe it alike."""

    def open_both(model):
        ours, theirs = (
            inferd.InferenceSession(model, socket=daemon.socket),
            onnxruntime.InferenceSession(model),
        )
        for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
            assert described(getattr(ours, method)()) == described(getattr(theirs, method)())
        return ours, theirs

    return open_both


def agree(sessions, feed):
    ours, theirs = (session.run(None, feed) for session in sessions)
    assert_same_value(ours, theirs)


@pytest.mark.parametrize(
    ("declared", "values"),
    [
        (
            "string[n,2]",
            [WORDS, WORDS.T, WORDS[:0], np.array([["a", "bc"]]), [["a", "bc"]], WORDS.repeat(9000, 0)],
        ),
        ("string", [np.array("one", object)]),
        ("seq(float[n,2])", [RAGGED, RAGGED[:1], RAGGED * 2000]),
        ("seq(float16[n])", [[np.array([1.5, -2], np.float16)]]),
        ("seq(string[n,2])", [[WORDS, WORDS[:1]]]),
        ("optional(float[n,2])", [RAGGED[0], None]),
        ("optional(float16[n])", [np.array([1.5], np.float16), None]),
        ("optional(string[n,2])", [WORDS, None]),
        ("optional(seq(float[n,2]))", [RAGGED, None]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_value_comes_back_as_in_onnx_runtime(both, client, declared, values):
    sessions = both(echo(declared))
    with loaded(client, echo(declared)) as name:
        for value in values:
            agree(sessions, {"x": value})
            for keep in (False, "string" in declared or "seq" in declared):
                given = client.infer(name, {"x": value}, keep=keep)["y"]
                assert_same_value(given, sessions[1].run(None, {"x": value})[0])


def test_maps_come_back(client):
    for declared, values in {
        "map(string, float)": [{"b": 1.5, "é": 2}, {}],
        "map(int64, string)": [{7: "seven", -1: ""}],
        "seq(map(int64, double))": [[{1: 0.1, 0: 0.9}], [{1: row / 3, 0: 0.5} for row in range(5000)]],
    }.items():
        with loaded(client, echo(declared)) as name:
            for value in values:
                assert client.infer(name, {"x": value})["y"] == value


def test_empty_sequences_bytes_and_asyncio(daemon):
    async def echoed(declared, value):
        async with inferd.AsyncClient(daemon.socket) as client:
            await client.load("echo", echo(declared))
            outputs = await client.infer("echo", {"x": value})
            await client.unload("echo")
            return outputs["y"]

    assert asyncio.run(echoed("seq(int8[n])", [])) == []
    (text,) = asyncio.run(echoed("string[n]", [b"\xff\0"]))
    assert text.encode(errors="surrogateescape") == b"\xff\0"


def test_an_optional_input_may_be_omitted(both):
    sessions = both(parse("(optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }"))
    for feed in ({}, {"x": None}, {"x": np.ones(2, np.float32)}):
        agree(sessions, feed)


@pytest.mark.parametrize(
    ("declared", "value", "words"),
    [
        ("string[n]", np.ones(2), "expected tensor(string), got a tensor of float64"),
        ("string[n]", WORDS, "expected shape [n], got [2, 2]"),
        ("string[n]", None, "expected tensor(string), got nothing"),
        ("string[n,m]", [["a"], ["b", "c"]], "rows differ in length"),
        ("float[n]", ["a"], "expected float32, got strings"),
        ("seq(int64[n,2])", RAGGED, "expected int64, got float32"),
        ("seq(float[n])", {1: 2.0}, "expected seq(tensor(float)), got a map"),
        ("map(int64, float)", {"a": 1.0}, "expected int64, got string"),
        ("map(int64, float)", {"a": 1.0, 2: 1.0}, "all strings or all integers"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named(client, declared, value, words):
    with loaded(client, echo(declared)) as name, pytest.raises(inferd.Error) as caught:
        client.infer(name, {"x": value})
    assert caught.value.code == "invalid_argument"
    assert 'input "x"' in str(caught.value)
    assert words in str(caught.value)


def packed_strings(count, elements):
    return np.frombuffer(struct.pack("<BBHIq", 1, 8, 1, 0, count) + elements, "V1")


def test_bad_lengths_and_huge_strings_fail_alone(client):
    huge = (64 << 20) + 1
    with loaded(client, echo("string[n]")) as name:
        for value, words in [
            (packed_strings(2**39, b""), "cut short"),
            (packed_strings(-1, b""), "negative"),
            (packed_strings(1, struct.pack("<I", 2**32 - 1)), "cut short"),
            (packed_strings(2, struct.pack("<I", 6) + b"abcdef"), "cut short"),
            (packed_strings(1, struct.pack("<I", huge) + bytes(huge)), "over the limit of 64"),
            ([bytes(huge)], "over the limit of 64"),
        ]:
            with pytest.raises(inferd.Error, match=words):
                client.infer(name, {"x": value})
        assert client.infer(name, {"x": ["fine"]})["y"].tolist() == ["fine"]


def test_lengths_that_change_in_shared_memory_spoil_only_the_answer(client):
    good = packed_strings(2000, (struct.pack("<I", 4) + b"abcd") * 2000)
    shared = client.tensor(good.shape, good.dtype)
    words, stop = shared.numpy().view(np.uint32), threading.Event()
    shared.numpy()[...] = good

    def scribble():
        while not stop.is_set():
            words[4::2] = 2**31
            words[4::2] = 4

    scribbler = threading.Thread(target=scribble)
    with loaded(client, echo("string[n]")) as name:
        scribbler.start()
        try:
            for _ in range(50):
                try:
                    assert set(client.infer(name, {"x": shared})["y"]) == {"abcd"}
                except inferd.Error as error:
                    assert "cut short" in str(error)
        finally:
            stop.set()
            scribbler.join()
        assert len(client.infer(name, {"x": shared})["y"]) == 2000


def test_a_client_of_protocol_1_gets_tensors_or_a_clear_error(daemon, client):
    model = parse("(float[1] x) => (string[1] y) { y = Cast<to = 8>(x) }")
    one = {"x": np.ones(1, np.float32)}
    with RawClient(daemon.socket, greet=False) as old:
        old.call(wire.HELLO, wire.number_field(wire.TAG_PROTOCOL, 1))
        with loaded(client, model) as name:
            old.submit(name, one)
            assert "tensor(string), which this client is too old to receive" in old.receive().text
        with loaded(client, echo("optional(float[1])")) as name:
            old.submit(name, one)
            assert old.receive().array().tolist() == [1]


DEFAULTS = """(float[n,2] x, float[2,2] w, string[1] label, float idle) => (float[n,2] y, string[1] z)
    <float[2,2] w = {1, 2, 3, 4}, string[1] label = {"usual"}, float idle = {0}>
    { y = MatMul(x, w)  z = Identity(label) }"""


def test_an_input_with_a_default_can_be_fed(both, client):
    sessions, x = both(parse(DEFAULTS)), np.ones((1, 2), np.float32)

    def variants():
        return sum(model["name"].endswith("-defaults") for model in client.models())

    agree(sessions, {"x": x})
    assert variants() == 0
    for more in (
        {"w": np.eye(2, dtype=np.float32)},
        {"label": np.array(["other"], object)},
        {"idle": np.array(1, np.float32)},
        {},
    ):
        agree(sessions, {"x": x, **more})
    assert variants() == 1
    with pytest.raises(inferd.Error, match='input "w": expected shape'):
        sessions[0].run(None, {"x": x, "w": x})


def test_a_named_model_feeds_defaults_only_if_loaded_so(client):
    feed = {"x": np.ones((1, 2), np.float32), "w": np.eye(2, dtype=np.float32)}
    with loaded(client, parse(DEFAULTS)) as name, pytest.raises(inferd.Error, match="feed_defaults"):
        client.infer(name, feed)
    with loaded(client, parse(DEFAULTS), feed_defaults=True) as name:
        assert client.infer(name, feed)["y"].tolist() == [[1, 1]]


def test_early_files_have_no_defaults(both):
    assert both(parse(DEFAULTS, ir_version=3))[0].get_overridable_initializers() == []


def test_what_no_output_needs_refuses_nothing(client):
    model = onnx.ModelProto.FromString(
        parse("""(float[1] x, complex64[1] wave) => (float[1] y) <bool yes = {1}> {
            odd = acme.Warp(x, wave, waves, lost)
            bad = Softmax<unheard_of = 1>(odd)
            y = If(yes) <then_branch = t () => (float[1] a) { idle = acme.Warp(bad)  a = Neg(x) },
                         else_branch = e () => (float[1] b) { b = Abs(x) }>
        }""")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1, np.complex64), "waves"))
    lost = model.graph.initializer.add(name="lost", data_type=1, dims=[1], data_location=1)
    lost.external_data.add(key="location", value="absent.bin")
    with loaded(client, model) as name:
        assert client.infer(name, {"x": np.ones(1, np.float32)})["y"].tolist() == [-1]


@pytest.mark.parametrize(
    "graph",
    [
        "(float[b,2] x) => (float[b,n] y) <float[2,3] w = {1, 2, 3, 4, 5, 6}> { y = MatMul(x, w) }",
        "(float[b,s,4] x) => (float[] y) { y = Transpose<perm = [1, 2, 0]>(x) }",
        "(float[?,4] x) => (float[?,?] y) { y = Relu(x) }",
        "(float[b,4] x, float[c,4] z) => (float[?,?] y) { y = Concat<axis = 0>(x, z) }",
        "(float[b,4] x) => (float[rows,?] y) { y = Relu(x) }",
        "(float[b,4] x) => (float[] y) { y = Squeeze(x) }",
        "(float[b] x) => (float[n] y) <int64[1] a = {0}, int64[1] e = {8}> { y = Slice(x, a, e) }",
        "(float[b] x, float[3] z) => (y) { y = Concat<axis = 0>(x, z) }",
        "(float[b,4] x) => (y) { y = Shape(x) }",
        "(float[b] x) => (float[?] y) <int64[1] a = {0}, int64[1] e = {512}> { y = Slice(x, a, e) }",
        "(float[b,4] x, float[b,4] z) => (float[] y, int64[] i) { y = Add(x, z)  i = NonZero(x) }",
        "(float[b,4] x, bool[b] keep) => (float[] y) { c = Compress<axis = 0>(x, keep)  y = Relu(c) }",
        "(float[1,n,4] x, float[1,1,n] s) => (int64[] y) { y = NonMaxSuppression(x, s) }",
        "(float[b,4] x, int64[3] to) => (float[] y) { y = Reshape(x, to) }",
        "(float[1,1,n] x, float[1,1,k] w) => (float[1,1,?] y) { y = Conv(x, w) }",
        "(float[b,4] x, int64 axis) => (float[] y) { y = CumSum(x, axis) }",
        "(float[b,4] x, int64[1] k) => (float[] y, int64[] i) { y, i = TopK(x, k) }",
        "(string[b,2] x, float[] other) => (string[] y, float[] z) { y = Transpose(x)  z = Relu(other) }",
        "(string[b,2] x) => (int64[] y) { y = Cast<to = 7>(x) }",
        """(float[b,4] x, bool c) => (float[] y) { y = If(c) <
            then_branch = t () => (float[] p) { p = Relu(x) },
            else_branch = e () => (float[] q) { q = Concat<axis = 0>(x, x) }> }""",
    ],
)
def test_outputs_have_the_types_and_shapes_that_onnx_runtime_infers(both, graph):
    both(parse(graph))


def test_bound_outputs_may_be_any_value(daemon):
    session = inferd.InferenceSession(echo("seq(float[n,2])"), socket=daemon.socket)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", session.run_with_ort_values(None, {"x": RAGGED})[0])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].is_tensor_sequence()
    assert_same_value(binding.copy_outputs_to_cpu(), [RAGGED])


def test_inferctl_omits_an_optional_input_and_prints_any_output(daemon, client):
    model = parse("""(optional(float[1]) x) => (string s, seq(bool) items, optional(float[1]) y) {
        has = OptionalHasElement(x)  s = Cast<to = 8>(has)  items = SequenceConstruct(has)  y = Identity(x) }""")
    with loaded(client, model) as name:
        command = [daemon.build / "inferctl", "run", name, "--json", "--socket", daemon.socket]
        outputs = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["outputs"]
    assert [(output["dtype"], output["data"]) for output in outputs] == [
        ("string", ["0"]),
        ("sequence", [{"dtype": "bool", "shape": [], "data": [False]}]),
        ("none", []),
    ]
