import numpy as np
import pytest

from support.draw import FLOATS, draws
from support.graphs import Graph, check, constant, refusal, run, run_onnxruntime, run_reference, single

F32 = np.float32

# Powers of two and four, mixed factors, the largest direct prime, and lengths that need a convolution.
LENGTHS = [1, 2, 3, 8, 20, 61, 64, 67, 134, 400, 1009, 2048]


def to_complex(x):
    return x[..., 0].astype(np.complex128) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def to_pairs(spectrum, dtype):
    return np.stack([spectrum.real, spectrum.imag], -1).astype(dtype)


@pytest.mark.parametrize("length", LENGTHS)
def test_dft(client, length):
    for draw in draws(6):
        inverse, one_sided = draw.integer(0, 1), draw.integer(0, 1)
        shape = [draw.integer(1, 5) for _ in range(draw.integer(2, 3))]
        shape[axis := draw.integer(0, len(shape) - 1)] = draw.choice([length, length + 3, length // 2 + 1])
        x = draw.array([*shape, 1 + inverse if one_sided else draw.integer(1, 2)], draw.dtype(FLOATS))
        graph = Graph(draw.choice([17, 20]))
        named = (None, axis) if graph.opsets[""] == 17 else (np.array(axis - x.ndim), None)
        inputs = draw.feed(graph, x), draw.setting(graph, length), named[0]
        graph.output(graph.node("DFT", *inputs, axis=named[1], inverse=inverse, onesided=one_sided))
        if inverse and one_sided:
            expected = np.fft.irfft(to_complex(x), length, axis)[..., None].astype(x.dtype)
        elif one_sided:
            expected = to_pairs(np.fft.rfft(to_complex(x).real, length, axis), x.dtype)
        else:
            expected = to_pairs(
                (np.fft.ifft if inverse else np.fft.fft)(to_complex(x), length, axis), x.dtype
            )
        check(client, graph, [expected], rtol=1e-6 if x.dtype == F32 else 1e-10, atol=1e-10)


def test_stft(client):
    for draw in draws(20):
        length, step, one_sided = draw.choice(LENGTHS[:-2]), draw.integer(1, 50), draw.integer(0, 1)
        parts = 1 if one_sided else draw.integer(1, 2)
        x = draw.array([draw.integer(1, 3), length + draw.integer(0, 900), parts], draw.dtype(FLOATS))
        window = draw.array([length], x.dtype) if draw.chance() else None
        frames = np.lib.stride_tricks.sliding_window_view(to_complex(x), length, 1)[:, ::step]
        spectrum = np.fft.fft(frames if window is None else frames * window)
        expected = to_pairs(spectrum[..., : length // 2 + 1] if one_sided else spectrum, x.dtype)
        signal = x[..., 0] if parts == 1 and draw.chance() else x
        given_length = np.array(length) if window is None or draw.chance() else None
        graph = single("STFT", signal, constant(np.array(step)), window, given_length, onesided=one_sided)
        check(client, graph, [expected])


@pytest.mark.parametrize("length", [16, 20])
def test_a_negative_first_bin_falls_on_onnx_runtimes_side_of_the_phase_cut(client, length):
    """An exported atan2 gives +pi only if the imaginary part is above zero. Kokoro's frames have 20 samples."""
    for draw in draws(1):
        signal = draw.array([1, 200, 1]) / 100 - 1
        graph = single("STFT", signal, np.array(5), np.hanning(length + 1)[:-1].astype(F32))
        ours, theirs = (each[0][0, :, 0, 1] > 0 for each in (run(client, graph), run_onnxruntime(graph)))
        assert ours.tolist() == [length == 20] * len(ours)
        assert (ours == theirs).mean() > 0.5


@pytest.mark.parametrize("kind", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(client, kind):
    for draw in draws(5):
        attributes = {"periodic": draw.integer(0, 1), "output_datatype": draw.choice([1, 11])}
        graph = single(kind, np.array(draw.integer(2, 500)), **attributes)
        check(client, graph, run_reference(graph))


def test_mel_weight_matrix(client):
    for draw in draws(10):
        integers = draw.choice([8, 40, 80]), draw.choice([16, 400, 512]), draw.choice([16000, 22050])
        edges = np.array(draw.integer(0, 120), F32), np.array(draw.integer(4000, 8000), F32)
        check(client, single("MelWeightMatrix", *map(np.array, integers), *edges))


SIGNAL = np.ones([1, 8, 1], F32)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("DFT", np.ones([1, 8, 3], F32)), "its last axis must be 1"),
        (single("DFT", SIGNAL, np.array(0)), "it must be positive"),
        (single("DFT", SIGNAL, np.array(1 << 50)), "above the limit"),
        (single("DFT", SIGNAL, None, np.array(-1)), "cannot be transformed"),
        (single("STFT", SIGNAL, np.array(0)), "frame_step must be positive"),
        (single("STFT", SIGNAL, np.array(1), None, np.array(9)), "longer than the signal"),
        (single("STFT", SIGNAL, np.array(1), np.ones(3, F32), np.array(4)), "the window has 3 elements"),
        (single("HannWindow", np.array(-1)), "negative"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)
