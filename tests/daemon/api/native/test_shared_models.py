"""Sessions on equal content share one model, and memory comes back."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import inferd
from inferd import _wire as wire
from support.observe import is_sanitized, refused, wait_for_stat
from support.raw_client import RawClient
from support.workloads import Perceptron, adder, expander

MIB = 2**20


def sessions(client):
    return [model for model in client.models() if model["scope"] == "session"]


def test_sessions_that_open_together_load_once_and_the_model_goes_with_the_last(start_daemon):
    daemon, model = start_daemon(), Perceptron()
    with ThreadPoolExecutor(8) as pool:
        opened = list(pool.map(lambda _: inferd.InferenceSession(model.file, socket=daemon.socket), range(8)))
    with daemon.client() as client:
        assert len(sessions(client)) == 1
        assert client.stats()["weights_cache"]["hits"] == 0
        with refused("invalid_argument", "last session"):
            client.unload(sessions(client)[0]["name"])
        del opened[1:]
        wait_for_stat(daemon, client, "connections", "open", 2)
        model.check(model.rows(2), opened[0].run(None, {"x": model.rows(2)})[0])
        opened.clear()
        wait_for_stat(daemon, client, "weights_cache", "entries", 0)
        assert sessions(client) == []


def test_other_content_external_data_or_options_make_another_model(start_daemon, tmp_path):
    daemon, model = start_daemon(), Perceptron(8, 1)
    path = model.save_with_external_data(tmp_path / "model.onnx")
    plain = inferd.SessionOptions()
    plain.graph_optimization_level = inferd.GraphOptimizationLevel.ORT_DISABLE_ALL
    opened = [inferd.InferenceSession(path, options, socket=daemon.socket) for options in (None, None, plain)]
    (tmp_path / "w0").write_bytes(bytes(8 * 8 * 4))
    zeroed = inferd.InferenceSession(path, socket=daemon.socket)
    with daemon.client() as client:
        assert len(sessions(client)) == 3
    model.check(model.rows(1), opened[0].run(None, {"x": model.rows(1)})[0])
    assert not zeroed.run(None, {"x": model.rows(1)})[0].any()


def test_a_session_survives_the_client_that_began_its_load(start_daemon, tmp_path):
    daemon, model = start_daemon(), Perceptron(512, 8)
    (tmp_path / "model.onnx").write_bytes(model.file)
    with daemon.client() as client, (tmp_path / "model.onnx").open("rb") as file:
        for delay in range(8):
            with RawClient(daemon.socket) as leaver, RawClient(daemon.socket) as stayer:
                leaver.send(wire.LOAD, descriptors=[file.fileno()])
                stayer.send(wire.LOAD, descriptors=[file.fileno()])
                for _ in range(10 * delay):
                    client.models()
                leaver.close()
                reply = stayer.receive()
                assert reply.code == "ok", reply.text
                assert (
                    stayer.call(
                        wire.UNLOAD, wire.field(wire.TAG_SESSION, *reply.fields(wire.TAG_SESSION))
                    ).code
                    == "ok"
                )
            wait_for_stat(daemon, client, "memory", "model_bytes", 0)
        assert client.stats()["weights_cache"]["entries"] == 0


def test_a_second_name_packs_and_compiles_nothing(start_daemon):
    model = Perceptron()
    with start_daemon().client() as client:
        misses = []
        for name in "ab":
            client.load(name, model.file, kernels="onednn")
            client.infer(name, {"x": model.rows(5)})
            misses.append([client.stats()[cache]["misses"] for cache in ("code_cache", "weights_cache")])
    assert min(misses[0]) > 0
    assert misses[0] == misses[1]


def test_the_reply_to_an_unload_comes_after_the_memory_is_back(start_daemon):
    daemon, model = start_daemon(), Perceptron(1024, 16)
    with daemon.client() as client:
        empty = client.stats()["memory"]
        client.load("large", model.file)
        client.infer("large", {"x": model.rows(512)})
        assert client.stats()["memory"]["used_bytes"] > 64 * MIB
        client.unload("large")
        after = client.stats()["memory"]
    assert after["model_bytes"] == after["weights_bytes"] == after["workspace_bytes"] == 0
    assert is_sanitized(daemon) or after["resident_bytes"] < empty["resident_bytes"] + 30 * MIB


def test_cycles_of_load_run_and_unload_do_not_grow_the_daemon(start_daemon):
    daemon, model = start_daemon(), Perceptron(128, 4)
    if is_sanitized(daemon):
        pytest.skip("the sanitizer keeps freed memory")
    with daemon.client() as client:
        resident = []
        for _ in range(205):
            client.load("cycled", model.file)
            client.infer("cycled", {"x": model.rows(100)})
            client.unload("cycled")
            resident.append(client.stats()["memory"]["resident_bytes"])
    assert resident[-1] - resident[4] <= 2 * MIB


def test_memory_and_mappings_level_off_over_five_thousand_shapes(start_daemon):
    daemon = start_daemon()

    def use_after(lengths):
        for length in lengths:
            client.infer("adder", {"x": np.zeros(length, np.float32)})
        return client.stats(), len(Path(f"/proc/{daemon.pid}/maps").read_text().splitlines())

    with daemon.client() as client:
        client.load("adder", adder())
        lengths = np.random.default_rng(1).permutation(5000) + 1
        (early, early_mappings), (late, late_mappings) = use_after(lengths[:1500]), use_after(lengths[1500:])
    assert late["plan_cache"]["entries"] == early["plan_cache"]["entries"]
    assert late["plan_cache"]["evictions"] - early["plan_cache"]["evictions"] == 3500
    if not is_sanitized(daemon):
        assert late["memory"]["resident_bytes"] - early["memory"]["resident_bytes"] <= 2 * MIB
        assert late_mappings - early_mappings <= 16


def test_what_exceeds_the_memory_limit_is_refused_alone_and_with_its_size(start_daemon):
    with start_daemon("--memory-limit", "32M").client() as client:
        client.load("adder", adder())
        client.load("expander", expander())
        with pytest.raises(inferd.Error, match="needs .* memory limit of 32") as caught:
            client.load("large", Perceptron(1024, 10).file)
        assert caught.value.code == "too_large"
        with refused("too_large", "needs", "GiB", "--memory-limit"):
            client.infer("expander", {"x": np.array([2**32])})
        assert client.infer("adder", {"x": np.zeros(1, np.float32)})["y"] == 1
        assert client.stats()["memory"]["peak_bytes"] <= 32 * MIB


def test_requests_that_fit_one_at_a_time_wait_for_each_other(start_daemon):
    daemon, count = start_daemon("--memory-limit", "48M", "--threads", 4), 4_000_000
    with daemon.client() as client, RawClient(daemon.socket) as raw:
        client.load("expander", expander())
        for _ in range(12):
            raw.submit("expander", {"x": np.array([count])})
        assert [raw.receive().array().item() for _ in range(12)] == [count] * 12
        assert client.stats()["memory"]["peak_bytes"] <= 48 * MIB


def test_idle_buffers_give_way_to_a_load(start_daemon):
    with start_daemon("--memory-limit", "64M").client() as client:
        for tensor in [client.tensor(MIB) for _ in range(7)]:
            tensor.release()
        assert client.stats()["memory"]["pooled_bytes"] >= 28 * MIB
        client.load("large", Perceptron(1024, 9).file)


def test_a_large_workspace_is_given_back_once_requests_stop(start_daemon):
    daemon = start_daemon()
    with daemon.client() as client:
        client.load("expander", expander())
        client.infer("expander", {"x": np.array([20 * MIB])})
        assert client.stats()["memory"]["pooled_bytes"] >= 64 * MIB
        daemon.wait_until(lambda: client.stats()["memory"]["pooled_bytes"] < MIB, "the pool's return")
