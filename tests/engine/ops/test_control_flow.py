"""If, Loop and Scan, and the sequences and optionals that pass through them."""

import numpy as np
import pytest

import inferd
from support.graphs import loaded
from support.text_models import check_model, parse, run_model

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 7


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_nested_branches_read_values_of_every_graph_around_them(client, outer, inner):
    model = parse("""
        g (bool a, bool b, float[2,3,4] x) => (float[] y, float[] z) <float w = {3}> {
            doubled = Add(x, x)
            squared = Mul(w, w)
            y, z = If(a) <then_branch = t () => (float[] p, float[] q) {
                shifted = Add(doubled, w)
                p = If(b) <then_branch = tt () => (float[] r) { r = Mul(shifted, x) },
                           else_branch = te () => (float[] r) { r = Sub(doubled, squared) }>
                q = Identity(x)
            }, else_branch = e () => (float[] p, float[] q) { p = Identity(w)  q = Transpose(doubled) }>
        }""")
    check_model(client, model, {"a": outer, "b": inner, "x": X})


def test_an_error_in_a_branch_names_both_nodes_and_spares_the_other_branch(client):
    model = parse("""
        g (bool c, float[2,3,4] x) => (float[] y) <int64[1] five = {5}> {
            y = If(c) <then_branch = t () => (float[] bad) { bad = Reshape(x, five) },
                       else_branch = e () => (float[] good) { good = Neg(x) }>
        }""")
    with loaded(client, model) as name:
        with pytest.raises(inferd.Error, match=r'node "y" \(If\): node "bad" \(Reshape\)'):
            client.infer(name, {"c": np.array(True), "x": X})
        np.testing.assert_array_equal(client.infer(name, {"c": np.array(False), "x": X})["y"], -X)


def test_the_branches_of_a_final_if_write_the_outputs_in_place(client):
    model = parse("""
        g (bool c, float[N] x) => (float[N] y) {
            y = If(c) <then_branch = t () => (float[] p) { p = Neg(x) },
                       else_branch = e () => (float[] p) { p = Abs(x) }>
        }""")
    with loaded(client, model) as name, client.tensor((1 << 18,)) as x:
        x.numpy()[:] = 2
        before = client.stats()["buffers"]["copied_bytes"]
        y = client.infer(name, {"c": np.array(True), "x": x}, keep=True)["y"]
        assert client.stats()["buffers"]["copied_bytes"] - before < 100
        assert (y.numpy() == -2).all()


COUNTING = """
    g (int64 trips, bool go, float[3] x) => (float[] last, float[] each, int64[] numbers)
            <float limit = {100}> {
        last, each, numbers = Loop(%s, x) <body = b (int64 i, bool c, float[3] v)
                => (bool more, float[3] next, float[3] seen, int64 n) {
            next = Add(v, x)
            top = ReduceMax<keepdims = 0>(next)
            more = Less(top, limit)
            seen = Identity(v)
            n = Identity(i)
        }>
    }"""


@pytest.mark.parametrize(
    ("controls", "trips", "go", "iterations"),
    [
        ("trips, go", 5, True, 5),
        ("trips, go", 1000, True, 33),
        ("trips, go", 0, True, 0),
        ("trips, go", -1, True, 0),
        ("trips, go", 5, False, 0),
        ('"", go', 0, True, 33),
        ('trips, ""', 40, False, 40),
    ],
)
def test_a_loop_ends_by_its_trip_count_or_its_condition(client, controls, trips, go, iterations):
    x = np.array([1, 2, 3], np.float32)
    numbers = np.arange(iterations)
    expected = [x * (iterations + 1), np.outer(numbers + 1, x).astype(np.float32), numbers]
    check_model(client, parse(COUNTING % controls), {"trips": trips, "go": go, "x": x}, expected)


def test_a_carried_value_may_change_its_shape(client):
    model = parse("""
        g (int64 trips, float[2,3,4] x) => (float[] y) {
            y = Loop(trips, "", x) <body = b (int64 i, bool c, float[] v) => (bool more, float[] next) {
                more = Identity(c)
                next = Concat<axis = 1>(v, x)
            }>
        }""")
    check_model(client, model, {"trips": 6, "x": X}, [np.tile(X, (1, 7, 1))])


def test_a_scan_output_may_not_change_its_shape(client):
    model = parse("""
        g (int64 trips, float[2,3,4] x) => (float[] y, float[] z) {
            y, z = Loop(trips, "", x) <body = b (int64 i, bool c, float[] v)
                    => (bool more, float[] next, float[] s) {
                more = Identity(c)
                next = Concat<axis = 1>(v, x)
                s = Identity(v)
            }>
        }""")
    with pytest.raises(inferd.Error, match=r"changes between iterations, from float32 \[2, 3, 4\]"):
        run_model(client, model, {"trips": np.array(2), "x": X})


def endless_loop(scanned):
    return parse(f"""
        g (bool go, float[N] x) => (float[] y {", float[] z" * scanned}) {{
            y {", z" * scanned} = Loop("", go, x) <body = b (int64 i, bool c, float[] v)
                    => (bool more, float[] next {", float[] s" * scanned}) {{
                more = Identity(c)
                next = Neg(v)
                {"s = Identity(v)" * scanned}
            }}>
        }}""")


def test_an_endless_loop_ends_at_its_deadline(client):
    with loaded(client, endless_loop(scanned=False)) as name:
        with pytest.raises(inferd.Error) as raised:
            client.infer(name, {"go": np.array(True), "x": X.ravel()}, timeout=0.1)
        assert raised.value.code == "deadline_exceeded"
        np.testing.assert_array_equal(client.infer(name, {"go": np.array(False), "x": X[0, 0]})["y"], X[0, 0])


def test_a_loop_that_fills_the_memory_harms_only_its_request(start_daemon):
    with start_daemon("--memory-limit", "256M").client() as client:
        with loaded(client, endless_loop(scanned=True)) as name:
            with pytest.raises(inferd.Error) as raised:
                client.infer(name, {"go": np.array(True), "x": np.ones(1 << 18, np.float32)})
            assert raised.value.code in ("too_large", "overloaded")
            assert client.infer(name, {"go": np.array(False), "x": X[0, 0]})["z"].shape == (0,)


@pytest.mark.parametrize("input_axis", [0, 1, -1])
@pytest.mark.parametrize("output_axis", [0, 2, -2])
@pytest.mark.parametrize("directions", [(0, 0), (1, 0), (0, 1)])
def test_scan_in_each_axis_and_direction(client, input_axis, output_axis, directions):
    model = parse(f"""
        g (float[A,B] start, float[2,3,4] x) => (float[] total, float[] sums) {{
            total, sums = Scan(start, x) <num_scan_inputs = 1,
                    scan_input_axes = [{input_axis}], scan_output_axes = [{output_axis}],
                    scan_input_directions = [{directions[0]}], scan_output_directions = [{directions[1]}],
                    body = b (float[] sum, float[] item) => (float[] next, float[] out) {{
                next = Add(sum, item)
                out = Mul(next, start)
            }}>
        }}""")
    start = X.take(1, input_axis)
    sums = start + np.cumsum(np.moveaxis(X, input_axis, 0)[:: 1 - 2 * directions[0]], 0)
    expected = [sums[-1], np.moveaxis((sums * start)[:: 1 - 2 * directions[1]], 0, output_axis)]
    check_model(client, model, {"start": start, "x": X}, expected)


def test_scan_of_opset_8_gives_each_row_its_length(client):
    model = parse(
        """
        g (int64[2] lengths, float[2,4] start, float[2,3,4] x) => (float[2,4] total, float[2,3,4] sums) {
            total, sums = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
                    body = b (float[4] sum, float[4] item) => (float[4] next, float[4] out) {
                next = Add(sum, item)
                out = Identity(next)
            }>
        }""",
        opset=8,
    )
    check_model(client, model, {"lengths": [3, 2], "start": X[:, 0], "x": X})


def test_a_sequence_grows_in_a_loop(client):
    model = parse("""
        g (int64 trips, float[2,3,4] x) => (float[] y, int64 n) {
            none = SequenceEmpty()
            all = Loop(trips, "", none) <body = b (int64 i, bool c, seq(float[2,3,4]) s)
                    => (bool more, seq(float[2,3,4]) next) {
                more = Identity(c)
                f = Cast<to = 1>(i)
                item = Mul(x, f)
                next = SequenceInsert(s, item)
            }>
            y = ConcatFromSequence<axis = -2, new_axis = 1>(all)
            n = SequenceLength(all)
        }""")
    check_model(client, model, {"trips": 300, "x": X})


def test_editing_a_sequence_leaves_its_other_readers_alone(client):
    model = parse("""
        g (float[2,3,4] x, int64 at) => (float[] a, float[] b, float[] c, float[] d) {
            s = SplitToSequence<axis = 1>(x)
            item = SequenceAt(s, at)
            longer = SequenceInsert(s, item, at)
            shorter = SequenceErase(s, at)
            shortest = SequenceErase(shorter)
            a = ConcatFromSequence<axis = 1>(longer)
            b = ConcatFromSequence<axis = 0>(shorter)
            c = ConcatFromSequence<axis = 2>(shortest)
            d = ConcatFromSequence<axis = 1>(s)
        }""")
    for position in (0, 2, -1, -3):
        check_model(client, model, {"x": X, "at": position})
    with pytest.raises(inferd.Error, match="position 3 is out of range for a sequence of 3"):
        run_model(client, model, {"x": X, "at": np.array(3)})


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("position", [0, 1, -1])
@pytest.mark.parametrize(
    ("split", "keepdims"), [(None, 0), (None, 1), (3, 1), (1, 1), ([1, 0, 3], 1), ([3, 1], 1)]
)
def test_split_to_sequence(client, split, keepdims, position, constant):
    arrays = {"at": np.array(position)} | ({} if split is None else {"split": np.array(split)})
    declared = {name: f"int64{list(array.shape) or ''} {name}" for name, array in arrays.items()}
    inputs = "" if constant else "".join(f", {each}" for each in declared.values())
    values = ", ".join(
        f"{declared[name]} = {{{str(array.ravel().tolist())[1:-1]}}}" for name, array in arrays.items()
    )
    model = parse(f"""
        g (float[2,3,4] x {inputs}) => (float[] y) {f"<{values}>" * constant} {{
            s = SplitToSequence<axis = -1, keepdims = {keepdims}>(x {", split" * (split is not None)})
            y = SequenceAt(s, at)
        }}""")
    check_model(client, model, {"x": X} | ({} if constant else arrays))


def test_sequence_map(client):
    model = parse("""
        g (float[2,3,4] x, float[4] bias) => (float[] y) {
            s = SplitToSequence<keepdims = 0>(x)
            t = SequenceMap(s, bias, s) <body = b (float[] p, float[] q, float[] r) => (float[] out) {
                sum = Add(p, q)
                out = Mul(sum, r)
            }>
            y = ConcatFromSequence<axis = 0>(t)
        }""")
    check_model(client, model, {"x": X, "bias": X[0, 0]}, [((X + X[0, 0]) * X).reshape(6, 4)])


@pytest.mark.parametrize("filled", [False, True])
def test_an_optional_leaves_a_branch(client, filled):
    model = parse("""
        g (bool c, float[2,3,4] x) => (bool has, float[] y) {
            o = If(c) <then_branch = t () => (optional(float[2,3,4]) p) { p = Optional(x) },
                       else_branch = e () => (optional(float[2,3,4]) p) { p = Optional() }>
            has = OptionalHasElement(o)
            y = If(has) <then_branch = t () => (float[] p) { p = OptionalGetElement(o) },
                         else_branch = e () => (float[] p) { p = Neg(x) }>
        }""")
    check_model(client, model, {"c": filled, "x": X}, [filled, X if filled else -X])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            "s = SequenceConstruct(x)  y = Neg(s)",
            "is a sequence or an empty optional, where a tensor is needed",
        ),
        ("y = SequenceConstruct(x)", "is a sequence or an empty optional, where a tensor is needed"),
        ("y = ConcatFromSequence<axis = 0>(x)", "its input is a tensor, expected a sequence"),
        ("s = SequenceEmpty()  y = ConcatFromSequence<axis = 0>(s)", "the sequence is empty"),
        ("o = Optional()  y = OptionalGetElement(o)", "the optional is empty"),
        ("n = Shape(x)  s = SequenceConstruct(x, n)  y = ConcatFromSequence<axis = 0>(s)", "int64"),
        ("n = Shape(x)  s = SplitToSequence(x, n)  y = ConcatFromSequence<axis = 0>(s)", "do not add up"),
        ("y = If(x)", 'needs a graph as the attribute "then_branch"'),
        ('y = Loop("", "", x) <body = b (int64 i) => (int64 i) {}>', "its body has 1 inputs, expected 3"),
    ],
)
def test_misuse_is_an_error(client, nodes, message):
    with pytest.raises(inferd.Error, match=message):
        run_model(client, parse(f"g (float[2,3,4] x) => (float[] y) {{ {nodes} }}"), {"x": X})
