"""Strings that enter, leave and are made in subgraphs outlive them."""

import numpy as np
import onnx
import onnxruntime
import pytest

import inferd
from support.graphs import assert_same_value

WORDS = np.array(["a", "é"], object)
BRANCHES = """If(c) <
    then_branch = t () => (string[a] r) { k = Constant<value_strings=["-t"]>() r = StringConcat(x, k) },
    else_branch = e () => (string[a] r) { r = Constant<value=string[2]{"p", "q"}>() }>"""
LOOP = """(int64 n, string[2] x) => (string[2] y, string[k, 2] z) { y, z = Loop(n, , x) <
    body = b (int64 i, bool c, string[2] s) => (bool d, string[2] t, string[2] u) {
        d = Identity(c) w = Cast<to=8>(i) t = StringConcat(s, w) u = Identity(s) }> }"""
SCAN = """(string[2] first, string[n, 2] x) => (string[2] y, string[2, n] z) { y, z = Scan(first, x) <
    num_scan_inputs=1, scan_input_directions=[1], scan_output_axes=[1],
    body = b (string[2] s, string[2] e) => (string[2] t, string[2] u) {
        t = StringConcat(s, e) u = Identity(t) }> }"""
MAP = """(seq(string[n]) x) => (seq(string[n]) y) {
    y = SequenceMap(x) <body = b (string[n] s) => (string[n] t) { t = StringConcat(s, s) }> }"""
CASES = {
    **{
        f"if {c}": (
            f"(bool c, string[n] x) => (string[m] y) {{ y = {BRANCHES} }}",
            {"c": np.array(c), "x": WORDS},
        )
        for c in (False, True)
    },
    **{
        f"inlined if {c}": (
            f"(string[n] x) => (string[m] y) <bool c = {{{c}}}> {{ y = {BRANCHES} }}",
            {"x": WORDS},
        )
        for c in (0, 1)
    },
    **{f"loop {n}": (LOOP, {"n": np.array(n), "x": WORDS}) for n in (0, 5)},
    "scan": (SCAN, {"first": WORDS, "x": np.array([["1", "2"], ["3", ""], ["5", "6"]], object)}),
    "map": (MAP, {"x": [WORDS, WORDS[:1]]}),
}


@pytest.mark.parametrize("case", CASES)
def test_against_onnxruntime(daemon, case):
    graph, feed = CASES[case]
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}').SerializeToString()
    expected = onnxruntime.InferenceSession(model).run(None, feed)
    assert_same_value(inferd.InferenceSession(model, socket=daemon.socket).run(None, feed), expected)
