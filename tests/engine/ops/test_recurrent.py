import numpy as np
import pytest

from support.daemon_process import Daemon
from support.draw import draws
from support.graphs import Graph, check, constant, refusal, run, run_onnxruntime, run_reference, single

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}


def draw_inputs(draw, kind, directions, steps, batch, hidden):
    """In ONNX's order, with None for what is omitted."""
    width, rows = draw.choice([1, 5, 40]), GATES[kind] * hidden
    state = [directions, batch, hidden]
    optional = [
        draw.array([directions, 2 * rows]),
        draw.rng.integers(0, steps + 1, batch, np.int32),
        draw.array(state),
        *([draw.array(state), draw.array([directions, 3 * hidden])] if kind == "LSTM" else []),
    ]
    return [
        draw.array([steps, batch, width]),
        draw.array([directions, rows, width]) / np.float32(width**0.5),
        draw.array([directions, rows, hidden]) / np.float32(2 * hidden**0.5),
        *(each if draw.chance() else None for each in optional),
    ]


def layer(kind, inputs, **attributes):
    return single(
        kind, *inputs, outputs=3 if kind == "LSTM" else 2, hidden_size=inputs[2].shape[2], **attributes
    )


@pytest.mark.parametrize("kind", GATES)
def test_any_size_direction_and_inputs(client, kind):
    for draw in draws(30):
        direction = draw.choice(["forward", "reverse", "bidirectional"])
        sizes = draw.integer(1, 7), draw.choice([1, 2, 3, 8, 50, 100]), draw.choice([1, 7, 16, 33, 130])
        inputs = draw_inputs(draw, kind, 1 + (direction == "bidirectional"), *sizes)
        option = {"GRU": "linear_before_reset", "LSTM": "input_forget"}.get(kind)
        options = {option: draw.integer(0, 1)} if option else {}
        graph = Graph(draw.choice([7, 14, 22]))
        names = [None if each is None else draw.feed(graph, each) for each in inputs]
        outputs = 3 if kind == "LSTM" else 2
        graph.output(
            *graph.nodes(kind, *names, outputs=outputs, hidden_size=sizes[2], direction=direction, **options)
        )
        check(client, graph)


def widened(arrays):
    return [
        each.astype(np.float64) if each is not None and each.dtype.kind == "f" else each for each in arrays
    ]


@pytest.mark.parametrize("kind", GATES)
def test_float64_follows_float32(client, kind):
    for draw in draws(25):
        direction = draw.choice(["forward", "reverse", "bidirectional"])
        directions = 1 + (direction == "bidirectional")
        inputs = draw_inputs(
            draw, kind, directions, draw.integer(1, 7), draw.integer(1, 3), draw.choice([1, 7, 33])
        )
        option = {"GRU": "linear_before_reset", "LSTM": "input_forget"}.get(kind)
        options = {"direction": direction, **({option: draw.integer(0, 1)} if option else {})}
        if directions == 1:
            function = draw.choice(
                "Relu Affine LeakyRelu ScaledTanh HardSigmoid Elu Softsign Softplus".split()
            )
            names = ["Sigmoid", function, "Tanh"][: FUNCTIONS[kind]] if kind != "RNN" else [function]
            options |= {
                "activations": names,
                "activation_alpha": [0.3],
                "activation_beta": [0.6],
                "clip": 1.5,
            }
        expected = run_onnxruntime(layer(kind, inputs, **options))
        check(client, layer(kind, widened(inputs), **options), widened(expected))


@pytest.mark.parametrize("kind", GATES)
def test_float64_has_all_its_digits(client, kind):
    for draw in draws(1):
        graph = layer(kind, widened(draw_inputs(draw, kind, 1, 300, 1, 64)[:4]))
        check(client, graph, run_reference(graph), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("kind", GATES)
def test_outliers_infinities_and_nan_give_what_float64_gives(client, kind):
    for draw in draws(2):
        inputs = draw_inputs(draw, kind, 1, 4, 7, draw.choice([33, 64]))[:3]
        inputs[0][1, :5, 0] = 1e6, np.nan, np.inf, -np.inf, 1e-30
        inputs[0][:, 5] = 0
        expected = run(client, layer(kind, widened(inputs)))
        assert np.isnan(expected[0][1:, :, 1]).all() and not np.isnan(expected[0][:, :, 2:]).any()
        check(client, layer(kind, inputs), [each.astype(np.float32) for each in expected])


def test_a_sequence_has_the_same_bits_in_any_batch_and_on_any_threads():
    with (
        Daemon("--threads", 1) as one,
        Daemon("--threads", 3) as three,
        one.client() as alone,
        three.client() as team,
    ):
        for draw, kind in zip(draws(3), GATES):
            x, *weights = draw_inputs(draw, kind, 2, 5, 15, 200)[:3]
            weights = [constant(each) for each in weights]
            options = {"direction": "bidirectional", "hidden_size": 200}
            (whole,) = run(alone, single(kind, x, *weights, **options))
            for rows in (1, 2, 3, 4, 15):
                (part,) = run(team, single(kind, x[:, :rows], *weights, **options))
                np.testing.assert_array_equal(part, whole[:, :, :rows])


@pytest.mark.parametrize("kind", GATES)
def test_a_long_sequence_keeps_its_state_between_turns(client, kind):
    for draw in draws(1):
        check(client, layer(kind, draw_inputs(draw, kind, 1, 1501, 1, 256)), optimize=["all"])


@pytest.mark.parametrize("kind", GATES)
def test_batch_first_layout(client, kind):
    for draw in draws(4):
        inputs = draw_inputs(draw, kind, 2, 4, 3, 5)
        sequence, *states = run_onnxruntime(layer(kind, inputs, direction="bidirectional"))
        swapped = [
            x.swapaxes(0, 1) if at in (0, 5, 6) and x is not None else x for at, x in enumerate(inputs)
        ]
        expected = [sequence.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
        check(client, layer(kind, swapped, direction="bidirectional", layout=1), expected)


@pytest.mark.parametrize(
    "function",
    "Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu Softsign Softplus".split(),
)
def test_activations_and_clipping(client, function):
    for draw, kind in zip(draws(3), GATES):
        attributes = {"activation_alpha": [0.3], "activation_beta": [0.6], "clip": 1.5}
        names = ["Sigmoid", function, "Tanh"][: FUNCTIONS[kind]] if kind != "RNN" else [function]
        check(client, layer(kind, draw_inputs(draw, kind, 1, 3, 2, 11), activations=names, **attributes))


@pytest.mark.parametrize("per_column", [False, True])
def test_quantized_lstm_uses_the_dequantized_weights(client, per_column):
    for draw in draws(2):
        x, weights = draw.array([4, 2, 5]), [draw.array([1, size, 24], "int8") for size in (5, 6)]
        scale = np.abs(draw.array([1, 24] if per_column else [1])) / 30
        zero_point = draw.array(scale.shape, "int8")
        graph = Graph()
        parameters = [*[None] * 5, scale, zero_point, scale, zero_point]
        results = graph.nodes(
            "DynamicQuantizeLSTM", graph.input(x), *weights, *parameters, outputs=3, domain="com.microsoft"
        )
        real = [((each.astype("float32") - zero_point) * scale).swapaxes(1, 2) for each in weights]
        check(client, graph.output(*results), run_onnxruntime(layer("LSTM", [x, *real])))


X, W, R = (np.ones(shape, np.float32) for shape in ([3, 1, 2], [1, 4, 2], [1, 4, 4]))


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("RNN", X, W, R, hidden_size=5), "hidden_size is 5"),
        (single("GRU", X, W, R), "R has shape [1, 4, 4]; expected [1, 12, 4]"),
        (single("RNN", X, W[:, :3], R), "W has 3 rows; expected 4"),
        (single("RNN", X[0], W, R), "X has rank 2"),
        (single("RNN", X, W, R, X[0]), "B has shape"),
        (single("RNN", X, W, R, None, np.array([4], np.int32)), "sequence_lens holds 4"),
        (single("RNN", X, W, R, None, None, X), "initial_h has shape"),
        (single("RNN", X, W, R, direction="sideways"), "sideways"),
        (single("RNN", X, W, R, activations=["Cosine"]), '"Cosine" is not an activation'),
        (single("LSTM", X, W, R, activations=["Tanh"]), "expected 3 for each direction"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)
