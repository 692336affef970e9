"""Pretrained models, as their exporters wrote them, give ONNX Runtime's answers through the socket."""

import json
import re
from functools import partial

import pytest

from bench.latency import cpu_has
from bench.method import race
from bench.peers import check_answer, onnxruntime_session
from zoo import MODELS, SUITE

THREADS = 2
SUITE_MODELS = list(dict.fromkeys(name for name, _ in SUITE))


@pytest.fixture
def compare(start_daemon, capsys):
    """Checks every case of a model, and prints its error and its time beside ONNX Runtime's."""

    def check(name, precision="f32", flags=(), env=None, timed=False):
        model = MODELS[name]
        with capsys.disabled():
            cases = model.cases()
        peer = onnxruntime_session(model.path, THREADS) if timed else None
        wrong = []
        with start_daemon("--threads", THREADS, *flags, env=env).client() as client:
            client.load(name, str(model.path), precision=precision)
            for case, feed in cases.items():
                infer = partial(client.infer, name, feed)
                matches, figure = check_answer(model, feed, infer(), precision)
                if not matches:
                    wrong.append(f"{case}: {figure}")
                if peer:
                    ours, theirs = race(
                        {"ours": infer, "theirs": partial(peer.run, None, feed)}, 0.5
                    ).values()
                    figure = (
                        f"{figure:15} {ours:8.2f} ms, ONNX Runtime {theirs:8.2f} ms: {theirs / ours:.2f}x"
                    )
                with capsys.disabled():
                    print(
                        f"\n{name:19} {case:12} {precision:4} {figure}",
                        *flags,
                        *(env or {}).values(),
                        end=" ",
                    )
        assert not wrong

    return check


@pytest.mark.parametrize("name", MODELS)
def test_matches_onnxruntime(compare, name):
    compare(name, timed=True)


@pytest.mark.parametrize("name", SUITE_MODELS)
def test_matches_without_optimisation(compare, name):
    compare(name, flags=["--optimize", "none"])


@pytest.mark.skipif(not cpu_has("avx512_bf16"), reason="this CPU has no bf16")
@pytest.mark.parametrize("name", SUITE_MODELS)
def test_matches_in_bf16(compare, name):
    compare(name, "bf16")


@pytest.mark.skipif(not cpu_has("avx512f"), reason="this CPU has no AVX-512 to cap")
@pytest.mark.parametrize("name", SUITE_MODELS + [name for name in MODELS if MODELS[name].storage == "int8"])
def test_matches_on_avx2(compare, name):
    compare(name, env={"ONEDNN_MAX_CPU_ISA": "AVX2"})


@pytest.mark.parametrize(("name", "case"), SUITE)
def test_onednn_runs_every_layer_and_none_on_reference_code(daemon, client, name, case):
    client.load(name, str(MODELS[name].path), kernels="onednn")
    shapes = [f"--shape={key}={'x'.join(map(str, x.shape))}" for key, x in MODELS[name].cases()[case].items()]
    steps = json.loads(daemon.ctl("explain", name, *shapes, "--json", check=True).stdout)["steps"]
    client.unload(name)
    layers = [step for step in steps if re.search("Conv|Dense|Bottleneck", step["operator"])]
    assert {step["backend"] for step in layers} == {"onednn"}
    assert not [step for step in layers if "ref" in step["implementation"]]


def test_a_second_name_compiles_and_packs_nothing(start_daemon):
    model = MODELS["resnet18"]
    misses = []
    with start_daemon().client() as client:
        for name in ("first", "second"):
            client.load(name, str(model.path), kernels="onednn")
            client.infer(name, model.cases()["1x224x224"])
            misses.append([client.stats()[cache]["misses"] for cache in ("code_cache", "weights_cache")])
    assert min(misses[0]) > 0
    assert misses[1] == misses[0]
