"""Request ids, the timing in replies, --request-log and --slow-request."""

import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

import inferd
from support.daemon_process import DaemonError
from support.hub_models import write_trio
from support.small_models import FOREVER, counter, pair, save, scale
from support.web import ONE, Wire, call, message, samples, tensor, wait_until_ready
from support.workloads import expander

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE}-00f067aa0ba902b7-01"
INFER = "/v2/models/m/infer"
X = {"x": np.ones((3, 2), np.float32)}
DROPPED = "inferd_request_log_dropped_total"


def records(text):
    return [json.loads(line) for line in text.split("\n")[:-1] if line.startswith("{")]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = write_trio(tmp_path_factory.mktemp("models"))
    for name, model in {"m": scale(), "pair": pair(), "counter": counter()}.items():
        save(model, root / f"{name}.onnx")
    return root


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("log") / "requests.jsonl"


@pytest.fixture(scope="module")
def server(start_module_daemon, models, log):
    return wait_until_ready(start_module_daemon("--models", models, "--request-log", log, http=True))


@pytest.fixture
def logged(server, log):
    """Gives the lines since the test began. A request of its own marks their end."""

    def through_mark():
        mark = call(server, INFER, ONE).headers["x-request-id"]
        server.wait_until(lambda: mark in log.read_text(), "the marking request")
        return records(log.read_text())

    before = len(through_mark())
    return lambda: through_mark()[before:-1]


def test_an_http_request_tells_its_whole_story(server, logged):
    body = {"id": "req-1", "inputs": [tensor(name, np.full((3, 5), 987.25)) for name in "ab"]}
    reply = call(server, "/v2/models/pair/infer", body, {"traceparent": TRACEPARENT})
    (line,) = logged()
    expected = {"id": "req-1", "trace_id": TRACE, "traceparent": TRACEPARENT, "protocol": "http"}
    expected |= {"model": "pair", "version": 1, "priority": 5, "shapes": [[3, 5], [3, 5]]}
    expected |= {"runs": 1, "batch_size": 1, "status": "ok", "http_status": 200, "address": "127.0.0.1"}
    assert line.items() >= expected.items()
    assert "987.25" not in json.dumps(line)
    parts = sum(line[f"{part}_ms"] for part in ("receive", "queue", "compute", "reply"))
    assert parts == pytest.approx(line["total_ms"], abs=0.005)
    assert line["compute_ms"] > 0
    timing = f"queue;dur={line['queue_ms']:.3f}, compute;dur={line['compute_ms']:.3f}"
    assert (reply.headers["server-timing"], reply.headers["x-request-id"]) == (timing, "req-1")


def test_native_requests_are_logged_with_their_outcome(server, logged):
    with server.client() as client:
        client.infer("m", X, priority=7)
        client.embed("embedder", ["a secret", "another"])
        client.info("m")
        for model, inputs, options in (
            ("absent", X, {}),
            ("m", {}, {}),
            ("counter", FOREVER, {"timeout": 0.02}),
        ):
            with pytest.raises(inferd.Error):
                client.infer(model, inputs, **options)
    server.wait_until(lambda: len(logged()) >= 5, "the last line")
    lines = [line for line in logged() if line["protocol"] == "native"]
    assert [(line["model"], line["status"]) for line in lines] == [
        ("m", "ok"),
        ("embedder", "ok"),
        ("absent", "not_found"),
        ("m", "invalid_argument"),
        ("counter", "deadline_exceeded"),
    ]
    assert (lines[0]["shapes"], lines[0]["priority"], lines[0]["uid"]) == ([[3, 2]], 7, os.getuid())
    assert (lines[0]["pid"], lines[0]["process"]) == (os.getpid(), Path("/proc/self/comm").read_text()[:-1])
    assert lines[1]["runs"] == 2
    assert len({line["id"] for line in lines}) == 5


def test_text_routes_are_logged_once_and_without_their_texts(server, log, logged):
    reply = call(
        server, "/v1/embeddings", {"model": "embedder", "input": ["a secret"]}, {"X-Request-Id": "e"}
    )
    call(server, "/embed", b'{"inputs": "a secret", "truncation_direction": "a secret"}')
    call(server, "/models/embedder/tokenize", {"inputs": "a secret"})
    assert [(line["model"], line["status"]) for line in logged()] == [
        ("embedder", "ok"),
        ("", "invalid_argument"),
        ("embedder", "ok"),
    ]
    assert "secret" not in log.read_text()
    assert reply.headers["x-request-id"] == "e"
    assert re.fullmatch(r"queue;dur=[\d.]+, compute;dur=[\d.]+", reply.headers["server-timing"])


def test_refusals_are_logged_and_health_checks_are_not(server, logged):
    call(server, "/v2/health/ready")
    call(server, "/metrics")
    call(server, "/v2/models/absent/infer", ONE)
    call(server, INFER, b"{")
    call(server, INFER, b"", {"Content-Length": 2**40})
    assert [(line["model"], line["http_status"]) for line in logged()] == [
        ("absent", 404),
        ("m", 400),
        ("m", 413),
    ]


def test_a_caller_who_leaves_is_logged(server, log):
    with Wire(server) as wire:
        wire.send(
            message("/v2/models/counter/infer", {"id": "gone", "inputs": [tensor("trips", 2**62, "i8")]})
        )
        server.wait_until(lambda: samples(server)['inferd_scheduler_requests{state="running"}'], "the run")
    server.wait_until(lambda: '"gone"' in log.read_text(), "its line")
    assert [line["status"] for line in records(log.read_text()) if line["id"] == "gone"] == ["cancelled"]


def test_ids_stay_text(server, logged):
    awkward = 'a"\r\nSet-Cookie: x\\ é'
    assert "set-cookie" not in call(server, INFER, {**ONE, "id": awkward}).headers
    call(server, INFER, {**ONE, "id": "a" + "é" * 500})
    both = call(server, INFER, {**ONE, "id": "inner"}, {"X-Request-Id": "outer" * 100})
    assert both.headers["x-request-id"] == ("outer" * 100)[:128]
    lines = logged()
    assert [line["id"] for line in lines] == [awkward, "a" + "é" * 63, "inner"]
    assert lines[2]["x_request_id"] == both.headers["x-request-id"]


def test_only_a_well_formed_traceparent_is_kept(server, logged):
    wrong = ["", '"', TRACEPARENT[:-1], TRACEPARENT + "-x", TRACEPARENT.upper(), "ff" + TRACEPARENT[2:]]
    for value in [*wrong, TRACEPARENT.replace(TRACE, "0" * 32), f"01{TRACEPARENT[2:]}-later"]:
        assert call(server, INFER, ONE, {"traceparent": value}).status == 200
    assert [line.get("trace_id") for line in logged()] == [None] * 7 + [TRACE]


def test_only_slow_requests_reach_the_daemons_log(start_daemon, models):
    daemon = start_daemon("--models", models, "--lazy", "--slow-request", "1h")
    call(daemon, INFER, ONE)
    daemon.stop()
    assert records(daemon.log()) == []

    daemon = start_daemon("--models", models, "--lazy", "--slow-request", "10ms", "--log-level", "error")
    with daemon.client() as client, pytest.raises(inferd.Error):
        client.infer("counter", FOREVER, timeout=0.1)
    daemon.stop()
    (line,) = records(daemon.log())
    assert (line["model"], line["slow"]) == ("counter", True)
    assert 0 < line["load_wait_ms"] <= line["queue_ms"]


def test_a_wait_for_memory_is_told_apart(start_daemon):
    daemon = start_daemon("--memory-limit", "256M", "--request-log", "-")
    with daemon.client() as holder, daemon.client() as client:
        client.load("expander", expander())
        with holder.tensor((100 << 20,), np.uint8), pytest.raises(inferd.Error):
            client.infer("expander", {"x": np.array([42 << 20])}, timeout=0.2)
    daemon.stop()
    (line,) = records(daemon.log())
    assert 0 < line["memory_wait_ms"] <= line["queue_ms"]


def test_a_dash_is_the_daemons_log_and_warm_ups_are_left_out(start_daemon, models, tmp_path):
    config = {"request_log": "-", "model_settings": {"m": {"warmup": [{"x": "1x1"}]}}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    daemon = start_daemon("--models", models / "m.onnx", "--config", tmp_path / "config.json")
    call(daemon, INFER, {**ONE, "id": "only"})
    daemon.stop()
    assert [line["id"] for line in records(daemon.log())] == ["only"]


def test_sighup_opens_a_rotated_file_again(start_daemon, models, tmp_path):
    log = tmp_path / "log"
    daemon = start_daemon("--models", models / "m.onnx", "--request-log", log)
    call(daemon, INFER, {**ONE, "id": "old"})
    daemon.wait_until(log.read_text, "the first line")
    rotated = log.rename(tmp_path / "log.1")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    call(daemon, INFER, {**ONE, "id": "new"})
    assert daemon.stop() == 0
    assert [[line["id"] for line in records(file.read_text())] for file in (rotated, log)] == [
        ["old"],
        ["new"],
    ]


def test_a_stalled_file_loses_lines_and_stalls_no_request(start_daemon, models, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    daemon = start_daemon("--models", models / "m.onnx", "--request-log", tmp_path / "pipe")
    # Control characters are escaped, which makes each line long.
    request = message(f"/v2/models/{'%01' * 255}/infer", ONE)
    sent = 0
    with Wire(daemon) as wire:
        while not samples(daemon)[DROPPED]:
            wire.send(request * 100)
            assert {wire.reply().status for _ in range(100)} == {404}
            sent += 100
            assert sent < 10_000
    assert call(daemon, INFER, ONE).status == 200
    kept = sent + 1 - int(samples(daemon)[DROPPED])
    with open(tmp_path / "pipe") as pipe:
        assert all(json.loads(pipe.readline())["id"] for _ in range(kept))
    daemon.wait_for_log("lines of the request log")


def test_a_full_disk_is_reported_once(start_daemon, models):
    daemon = start_daemon("--models", models / "m.onnx", "--request-log", "/dev/full")
    for count in (1, 2):
        assert call(daemon, INFER, ONE).status == 200
        daemon.wait_until(lambda count=count: samples(daemon)[DROPPED] == count, "the loss")
    daemon.stop()
    assert daemon.log().count("cannot write the request log: No space left") == 1


@pytest.mark.parametrize("flags", [(), ("--check-config",)])
def test_a_file_that_cannot_be_opened_stops_the_start(start_daemon, tmp_path, flags):
    with pytest.raises(DaemonError, match="cannot open the request log .*absent/log"):
        start_daemon("--request-log", tmp_path / "absent/log", *flags)
