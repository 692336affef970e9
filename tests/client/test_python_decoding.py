"""The loop that feeds a decoder's presents back as its past."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import inferd
from support.decoders import Decoder

DECODER = Decoder()


class Checked:
    """Runs each step in inferd, and on copies of its inputs in ONNX Runtime."""

    def __init__(self, daemon, decoder=DECODER):
        self.decoder = decoder
        self.session = inferd.InferenceSession(decoder.model, socket=daemon.socket)
        self.reference = onnxruntime.InferenceSession(decoder.model)

    def run(self, feed):
        expected = self.reference.run(None, {name: array.copy() for name, array in feed.items()})
        actual = self.session.run(None, feed)
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
        return actual[1:]

    def __call__(self, ids, past=None):
        return self.run(self.decoder.feed(ids, past))


@pytest.fixture
def step(daemon):
    return Checked(daemon)


def copies(arrays):
    return [array.copy() for array in arrays]


def assert_same(arrays, others):
    for array, other in zip(arrays, others, strict=True):
        np.testing.assert_array_equal(array, other)


@pytest.mark.engine
@pytest.mark.parametrize(
    "options",
    [{}, {"heads": 3, "key_heads": 3, "size": 64}, {"heads": 5, "key_heads": 1, "size": 144}, {"window": 40}],
)
def test_prompts_and_tokens_match_onnxruntime(daemon, options):
    step = Checked(daemon, Decoder(**options))
    past = None
    for count in (37, 1, 1, 3, 300, 1, 1, 17, 1):
        past = step(np.arange(count) * 7 + count, past)


def test_a_token_neither_copies_the_past_nor_plans(start_daemon):
    daemon = start_daemon()
    step = Checked(daemon)
    past = step([3], step(range(400)))
    with daemon.client() as client:
        before = client.stats()
        for token in range(40):
            # Other libraries hand back new array objects on the same bytes.
            past = step([token], past if token % 2 else [array.view() for array in past])
        after = client.stats()
    assert after["plan_cache"]["misses"] == before["plan_cache"]["misses"]
    assert after["buffers"]["allocations"] - before["buffers"]["allocations"] < 4
    assert after["buffers"]["copied_bytes"] - before["buffers"]["copied_bytes"] < 40 * 8 * 500


def test_held_presents_never_change_as_the_cache_outgrows_its_slabs(step):
    held = [step([1, 2])]
    saved = [copies(held[0])]
    for token in range(150):
        held.append(step([token], held[-1]))
        saved.append(copies(held[-1]))
    for arrays, wanted in zip(held, saved):
        assert_same(arrays, wanted)


def test_one_past_can_be_continued_in_many_ways(step):
    past = step(range(20))
    step([9], past)
    beams = [step([token], past) for token in range(40)]
    saved = list(map(copies, beams))
    for beam in beams[:3]:
        step([5], step([4], beam))
    for beam, wanted in zip(beams, saved):
        assert_same(beam, wanted)
    assert beams[-1][0].flags.c_contiguous, "a caller that hoards slabs gets ordinary arrays"


def test_a_write_reaches_the_next_step_and_no_other_array(step):
    older = step(range(20))
    newer = step([1], older)
    saved = copies(older)
    newer[-1][0, 1, 3] = 5
    after_write = step([2], newer)
    assert (after_write[-1][0, 1, 3] == 5).all()
    assert_same(older, saved)

    saved = copies(newer)
    older[0][...] = 0
    step([3], older)
    assert_same(newer, saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda past: past[::-1],
        lambda past: [array[:, :, :-2] for array in past],
        lambda past: [array[::-1] for array in past],
        lambda past: [*past[:-1], past[-1] + 1],
    ],
    ids=["swapped", "shortened", "reordered", "replaced"],
)
def test_a_past_that_was_rearranged_counts_as_it_now_is(step, change):
    step([[1], [2]], change(step(np.arange(20).reshape(2, 10))))


def test_a_step_that_writes_inside_the_past_leaves_the_past_alone(step):
    past = step(np.arange(20).reshape(2, 10))
    saved = copies(past)
    feed = DECODER.feed([[1], [2]], past)
    feed["mask"][1, -4:] = 0
    present = step.session.run(None, feed)[1:]
    assert_same(past, saved)
    assert_same(
        present, step.session.run(None, feed | DECODER.feed([[1], [2]], saved) | {"mask": feed["mask"]})[1:]
    )
    assert not present[0][1, :, 7:].any() and present[0][1, :, 6].all()


def test_a_past_goes_to_other_models_of_the_connection(client):
    other = Decoder(order=-1)
    client.load("first", DECODER.model)
    for model, optimize in ((DECODER.model, "none"), (other.model, "all")):
        client.load("second", model, optimize=optimize)
        outputs = client.infer("first", DECODER.feed(range(9)))
        assert list(outputs) == DECODER.outputs
        past = list(outputs.values())[1:]
        results = [client.infer("second", DECODER.feed([1], each)) for each in (past, copies(past))]
        assert_same(*(result.values() for result in results))
    alone = client.infer("first", DECODER.feed([1], past), ["present.1.key"])["present.1.key"]
    np.testing.assert_array_equal(alone, client.infer("first", DECODER.feed([1], past))["present.1.key"])
    client.unload("first")
    client.unload("second")


def test_a_child_keeps_its_presents_while_the_parent_goes_on(step):
    older = step(range(9))
    newer = step([1], older)
    saved = copies(newer)
    read_end, write_end = os.pipe()
    if not (child := os.fork()):
        os.read(read_end, 1)
        os._exit(not all(map(np.array_equal, newer, saved)))
    del newer
    step([2], older)
    os.write(write_end, b"x")
    assert os.waitpid(child, 0)[1] == 0
    os.close(read_end)
    os.close(write_end)


def test_callers_at_once_get_what_each_gets_alone(start_daemon):
    decoder = Decoder(heads=8, size=64)
    session = inferd.InferenceSession(decoder.model, socket=start_daemon("--threads", 2).socket)

    def generate(seed):
        outputs = session.run(None, decoder.feed(range(seed, 2 * seed + 2)))
        for token in range(30):
            outputs = session.run(None, decoder.feed([seed + token], outputs[1:]))
        return outputs

    with ThreadPoolExecutor(6) as pool:
        for seed, together in enumerate(list(pool.map(generate, range(6)))):
            assert_same(together, generate(seed))


def test_ort_values_are_dense(step):
    binding = step.session.io_binding()
    for name, array in DECODER.feed([1], step(range(9))).items():
        binding.bind_cpu_input(name, array)
    for name in DECODER.outputs:
        binding.bind_output(name)
    step.session.run_with_iobinding(binding)
    assert all(value.numpy().flags.c_contiguous for value in binding.get_outputs())


def test_the_asyncio_client_continues_a_past(daemon, step):
    async def generate():
        async with inferd.AsyncClient(daemon.socket) as client:
            await client.load("awaited", DECODER.model)
            past = list((await client.infer("awaited", DECODER.feed(range(9)))).values())[1:]
            outputs = await client.infer("awaited", DECODER.feed([1], past))
            await client.unload("awaited")
            return list(outputs.values())[1:]

    assert_same(asyncio.run(generate()), step([1], step(range(9))))
