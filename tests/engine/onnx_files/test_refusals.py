"""Files that cannot be loaded, and what their messages say."""

import gzip
import io
import pickle
import struct
import zipfile

import onnx
import pytest
from onnx import TensorProto, helper

import inferd
from support.text_models import parse


def refuse(client, model):
    with pytest.raises(inferd.Error) as raised:
        client.load("refused", model if isinstance(model, bytes) else model.SerializeToString())
    assert raised.value.code not in ("internal", "unavailable")
    return raised.value


def graph_of(nodes, functions=""):
    return parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }} {functions}")


def checkpoint():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return content.getvalue()


def safetensors():
    header = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'
    return struct.pack("<Q", len(header)) + header + bytes(4)


@pytest.mark.parametrize(
    ("content", "what", "advice"),
    [
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
            "Git LFS pointer",
            "git lfs pull",
        ),
        (b"\n<!DOCTYPE html>\n<html><title>model.onnx</title></html>", "HTML page", "download the raw file"),
        (b'{"architectures": ["BertModel"]}', "JSON file", "not an ONNX model"),
        (safetensors(), "safetensors file", "optimum-cli export onnx"),
        (checkpoint(), "PyTorch checkpoint", "torch.onnx.export"),
        (pickle.dumps({"state_dict": {}}, protocol=2), "PyTorch checkpoint", "torch.onnx.export"),
        (gzip.compress(b"model"), "gzip", "unpack"),
        (b"GGUF\3\0\0\0", "GGUF file", "export"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_recognised(client, content, what, advice):
    message = str(refuse(client, content))
    assert what in message
    assert advice in message


def test_a_file_cut_at_any_byte_is_refused(client):
    model = parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    del model.opset_import[1]
    content = model.SerializeToString()
    for length in range(1, len(content)):
        assert "cut short" in str(refuse(client, content[:length]))


def test_all_unsupported_operators_are_listed_at_once(client):
    model = graph_of(
        """
        a = Frobnicate(x)  b = Frobnicate(a)  c = acme.Warp(b)  d = local.Wrapped(c)
        y = If(d) <then_branch = t () => (float[2] p) { p = Hidden(d) },
                   else_branch = e () => (float[2] d) {}>
        """,
        """<domain: "local", opset_import: ["": 21]> Wrapped (p) => (q) { q = Inner(p) }
           <domain: "local", opset_import: ["": 21]> Uncalled (p) => (q) { q = Unseen(p) }""",
    )
    error = refuse(client, model)
    assert error.code == "unsupported"
    assert str(error).endswith(
        ': Frobnicate (2), acme.Warp (1), Hidden (1), Inner (1); the first such node is "a"'
    )


def test_a_file_may_not_use_the_engines_own_operators(client):
    assert "inferd.Dense (1)" in str(refuse(client, graph_of("y = inferd.Dense(x)")))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, ghost)", 'node "y" (Add): input: "ghost" is no input, initializer or output of a node'),
        ("z = Neg(x)", 'output: "y" is no input'),
        ("y = Neg(x)  y = Abs(x)", '"y" is defined twice'),
        ("a = Add(x, y)  y = Neg(a)", "has a cycle"),
        ("y = Add(x)", "it has 1 inputs, expected at least 2"),
        ("y, z = Neg(x)", "Neg with more than 1 output"),
        ('y = Flatten<axis = "one">(x)', 'attribute "axis" has the wrong type'),
        ("y = Elu<alpha = b () => (float[2] x) {}>(x)", "it takes no graph"),
    ],
)
def test_a_malformed_graph_names_its_fault(client, nodes, message):
    assert message in str(refuse(client, graph_of(nodes)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [2], "raw_data": bytes(7)}, 'tensor "w": it has 7 bytes of data, but float32 [2] needs 8'),
        ({"dims": [1 << 36]}, "it has 0 bytes of data"),
        ({"dims": [-2]}, "negative"),
        ({"dims": [1 << 62, 4]}, "limit"),
        ({"dims": [1] * 11}, "limit of 10 dimensions"),
        ({"dims": [2], "int64_data": [1, 2]}, "its data is not of type float32"),
    ],
)
def test_a_tensor_must_hold_what_it_claims(client, fields, message):
    model = graph_of("y = Add(x, w)")
    model.graph.initializer.append(TensorProto(name="w", data_type=TensorProto.FLOAT, **fields))
    assert message in str(refuse(client, model))


def field(number, content):
    """Protobuf's own writer would not nest this deep."""
    encoded, size = bytearray([number << 3 | 2]), len(content)
    while size > 0x7F:
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes(encoded) + bytes([size]) + content


def test_nesting_has_a_limit(client):
    graph = b""
    for _ in range(2000):
        graph = field(1, field(5, field(6, graph)))
    error = refuse(client, field(7, graph))
    assert (error.code, "nested deeper than the limit of 32" in str(error)) == ("too_large", True)


def test_a_function_may_not_call_itself(client):
    function = '<domain: "local", opset_import: ["local": 1]> F (p) => (q) { q = local.F(p) }'
    assert "deeper than the limit of 32" in str(refuse(client, graph_of("y = local.F(x)", function)))


def test_functions_cannot_multiply_into_a_huge_graph(client):
    """Thirty functions, each of which calls the next twice, would be a billion nodes."""
    model = graph_of("y = local.F0(x)")
    for level in range(31):
        kind, domain = (f"F{level + 1}", "local") if level < 30 else ("Neg", "")
        nodes = [helper.make_node(kind, [a], [b], domain=domain) for a, b in ("pm", "mq")]
        model.functions.append(
            onnx.FunctionProto(name=f"F{level}", domain="local", input="p", output="q", node=nodes)
        )
    assert "more than the limit of 1000000 nodes" in str(refuse(client, model))


IN_A_BRANCH = """c = Constant<value = bool {1}>()
    y = If<then_branch = a () => (float[2] t) { t = Relu<leak = 1>(x) }, else_branch = b () => (float[2] x) {}>(c)"""
FUNCTION = '<domain: "local", opset_import: ["": %d]> F <p> (a) => (b) { %s }'


@pytest.mark.parametrize(
    ("nodes", "functions", "lack"),
    [
        ("y = Elu<alph = 1.0>(x)", "", "Elu with attribute alph (1)"),
        ("y = Elu<alphas = 1.0>(x)", "", "Elu with attribute alphas (1)"),
        ("y = Constant<value_half = 1>()", "", "Constant with attribute value_half (1)"),
        ("y = Add<broadcast = 1, axis = 0>(x, x)", "", "Add with attribute axis (1)"),
        ("y = QuantizeLinear<precision = 10>(x, x)", "", "QuantizeLinear with attribute precision=10 (1)"),
        ("y = Add(x, x, x)", "", "Add with more than 2 inputs (1)"),
        (IN_A_BRANCH, "", "Relu with attribute leak (1)"),
        (
            "y = local.F<p = 1>(x)",
            FUNCTION % (21, "b = Relu<leak: int = @p>(a)"),
            "Relu with attribute leak (1)",
        ),
        ("y = local.F(x)", FUNCTION % (999, "b = Relu(a)"), "Relu in opset 999 (known up to "),
        (
            "y = local.F<p = 10>(x)",
            FUNCTION % (23, "b = QuantizeLinear<precision: int = @p>(a, a)"),
            'this value of attribute "precision"',
        ),
    ],
)
def test_what_a_row_does_not_know_is_named(client, nodes, functions, lack):
    error = refuse(client, graph_of(nodes, functions))
    assert error.code == "unsupported"
    assert lack in str(error)


@pytest.mark.parametrize(("domain", "version"), [("", 1000), ("", 2**40), ("com.microsoft", 2)])
def test_an_opset_from_the_future_is_refused(client, domain, version):
    model = graph_of("y = Gelu(x)")
    model.graph.node[0].domain = domain
    model.opset_import.append(helper.make_opsetid(domain, version))
    assert f"Gelu in opset {version} (known up to " in str(refuse(client, model))
