"""Constant folding, the merging of twins and the dropping of dead nodes, and graphs of unusual size."""

import re
from collections import Counter

import numpy as np
import pytest

from support.graphs import Graph, check, loaded
from support.text_models import check_model, parse

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)


@pytest.fixture
def dump(daemon, client):
    def dump_of(model, **options):
        with loaded(client, model, **options) as name:
            return daemon.ctl("explain", name, "--dump", "-", check=True).stdout

    return dump_of


def kinds(text):
    """How often each of ONNX's operators stands in a dump, as a part of a fused node or by itself."""
    return Counter(re.findall(r" = (\w+)\(", text))


def test_constants_fold_and_dead_nodes_go(client, dump):
    model = parse("""
        g (float[2,3] x) => (float[2,3] y) <float[3,2] w = {1, 2, 3, 4, 5, 6}> {
            t = Transpose(w)  s = Shape(t)  ones = ConstantOfShape<value = float[1] {1}>(s)  u = Add(t, ones)
            dead = Exp(x)
            y = Pow(x, u)
        }""")
    check_model(client, model, {"x": X})
    assert dump(model).startswith("inputs(x)\ny = Pow(x, float32[2, 3]{2, 4, 6, 3, 5, 7})\noutputs(y)\n")
    assert set(kinds(dump(model, optimize="none"))) == {"Transpose", "Shape", "ConstantOfShape", "Add", "Pow"}


@pytest.mark.parametrize(("count", "folds"), [(1 << 20, True), (1 << 23, False), (1 << 39, False)])
def test_a_small_file_cannot_fold_into_a_huge_constant(dump, count, folds):
    model = parse(f"g () => (float[] y) <int64[1] s = {{{count}}}> {{ y = ConstantOfShape(s) }}")
    assert ("ConstantOfShape" not in kinds(dump(model))) == folds


def test_folding_stops_when_the_model_has_grown_enough(dump):
    graph = Graph()
    graph.output(*(graph.node("ConstantOfShape", [(3 << 20) + index]) for index in range(40)))
    assert kinds(dump(graph.typed_model()))["ConstantOfShape"] == 40 - 256 // 12


@pytest.mark.parametrize(
    ("reshape", "items", "folds"),
    [
        ("Reshape", "first, second, rest", True),
        ("Reshape", "first, second_as_list, rest", True),
        ("Reshape", "first, any", True),
        ("Reshape", "second, first, rest", False),
        ("Reshape", "rest, first, second", False),
        ("Reshape", "first_of_other, any", False),
        ("Reshape", "first_of_tail, any", False),
        ("Reshape<allowzero = 1>", "first, second, rest", False),
    ],
)
def test_a_target_that_copies_dimensions_in_place_becomes_a_constant(client, dump, reshape, items, folds):
    model = parse(f"""
        g (float[a,b,6] x, float[c] other) => (float[] y)
            <int64 zero = {{0}}, int64 one = {{1}}, int64[1] zeros = {{0}}, int64[1] ones = {{1}},
             int64[2] rest = {{2, 3}}, int64[1] any = {{-1}}> {{
            s = Shape(x)  d0 = Gather(s, zero)  d1 = Gather(s, one)
            first = Unsqueeze(d0, zeros)  second = Unsqueeze(d1, zeros)  second_as_list = Gather(s, ones)
            of_other = Shape(other)  first_of_other = Gather(of_other, zeros)
            tail = Shape<start = 1>(x)  first_of_tail = Gather(tail, zeros)
            target = Concat<axis = 0>({items})
            y = {reshape}(x, target)
        }}""")
    for shape in [(4, 5, 6), (1, 2, 6)]:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        check_model(client, model, {"x": x, "other": np.zeros(3, np.float32)})
    assert (kinds(dump(model)) == {"Reshape": 1}) == folds


def test_a_constant_node_that_fails_harms_only_the_branch_that_it_is_in(client):
    model = parse("""
        g (bool c, float[2,3] x) => (float[] y) <float[2] w = {1, 2}, int64 far = {9}> {
            y = If(c) <then_branch = t () => (float[] p) { p = Gather(w, far) },
                       else_branch = e () => (float[] p) { p = Neg(x) }>
        }""")
    check_model(client, model, {"c": False, "x": X}, [-X])


def test_a_branch_that_is_certain_takes_the_place_of_its_if(client, dump):
    model = parse("""
        g (float[2,3] x) => (float[] y) <float a = {1}, float b = {2}> {
            c = Less(a, b)
            y = If(c) <then_branch = t () => (float[] p) {
                d = Not(c)
                p = If(d) <then_branch = tt () => (float[] q) { q = Exp(x) },
                           else_branch = te () => (float[] q) {
                    k = Add(a, b)  m = Mod<fmod = 1>(x, k)  q = Identity(m)
                }>
            }, else_branch = e () => (float[] p) { p = Neg(x) }>
        }""")
    check_model(client, model, {"x": X})
    assert kinds(dump(model)) == {"Mod": 1}


def test_a_folded_constant_reaches_into_a_subgraph(client, dump):
    model = parse("""
        g (bool c, float[2,3] x) => (float[] y) <float a = {3}> {
            k = Mul(a, a)
            y = If(c) <then_branch = t () => (float[] p) { r = Sqrt(k)  p = Add(x, r) },
                       else_branch = e () => (float[] p) { p = Identity(k) }>
        }""")
    for condition in (False, True):
        check_model(client, model, {"c": condition, "x": X})
    assert kinds(dump(model)) == {"If": 1, "Add": 1}


def test_twins_merge_and_near_twins_do_not(client, dump):
    graph = Graph()
    x = graph.input(X)
    for index, axis in [(0, 0), (0, 0), (1, 0), (0, 1)]:
        graph.output(graph.node("Gather", graph.node("Transpose", x), index, axis=axis))
    check(client, graph)
    assert kinds(dump(graph.typed_model())) == {"Transpose": 1, "Gather": 3}


def test_random_operators_neither_fold_nor_merge(dump):
    model = parse(
        "g () => (float[] a, float[] b) { a = RandomNormal<shape = [9]>()  b = RandomNormal<shape = [9]>() }"
    )
    assert kinds(dump(model)) == {"RandomNormal": 2}


@pytest.mark.parametrize("form", ["chain", "fan", "segments"])
def test_a_graph_of_20000_nodes(client, form):
    graph = Graph()
    x = value = graph.input(X)
    if form == "chain":
        for _ in range(10000):
            value = graph.node("Transpose", graph.node("Add", value, np.float32(1)))
        expected = X + 10000
    elif form == "fan":
        value = graph.node("Concat", *(graph.node("Add", x, np.float32(n)) for n in range(20000)), axis=0)
        expected = (X + np.arange(20000, dtype=np.float32)[:, None, None]).reshape(-1, 3)
    else:
        for _ in range(6667):
            value = graph.node("Add", graph.node("OptionalGetElement", graph.node("Optional", value)), x)
        expected = X * 6668
    check(client, graph.output(value), [expected])
