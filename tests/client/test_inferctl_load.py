"""inferctl bench and inferctl top. The checks are on counts, never on speed."""

import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest

from support import small_models
from support.web import samples, wait_until_ready

BRIEF = "--seconds=0.2"


@pytest.fixture(scope="module")
def daemon(start_module_daemon, folder):
    return wait_until_ready(start_module_daemon("--models", folder, http=True))


@pytest.fixture(params=["native", "binary", "json", "unix"])
def route(request, daemon):
    return {
        "native": [],
        "binary": ["--url", daemon.url],
        "json": ["--url", f"localhost:{daemon.http_port}/", "--encoding=json"],
        "unix": ["--url", f"unix:{daemon.socket}"],
    }[request.param]


@pytest.fixture
def forever(tmp_path):
    np.save(tmp_path / "forever.npy", np.array(2**62))
    return tmp_path / "forever.npy"


def bench(daemon, *arguments, status=0):
    result = daemon.ctl("bench", BRIEF, "--json", *arguments)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def counter(daemon, name, model):
    return samples(daemon)[f'inferd_{name}{{model="{model}",version="1"}}']


def start_ctl(daemon, *arguments, **streams):
    command = [daemon.build / "inferctl", *arguments, "--socket", daemon.socket]
    return subprocess.Popen(command, **{"stdout": subprocess.PIPE, **streams})


def test_closed_loop_counts_what_the_daemon_counts(daemon, route):
    requests, rows = (counter(daemon, name, "pair") for name in ("requests_total", "rows_total"))
    report = bench(daemon, "pair", "--clients=3", "--shape=a=2x4..32", "--priority=2", *route)
    assert report["errors"] == 0 < report["answers"]
    assert counter(daemon, "requests_total", "pair") - requests == report["requests"] + 1
    assert counter(daemon, "rows_total", "pair") - rows == 2 * (report["requests"] + 1)
    assert sum(bar["count"] for bar in report["histogram"]) == report["answers"]
    latencies = [report["latency_ms"][key] for key in ("min", "p50", "p90", "p99", "p99.9", "max")]
    assert latencies == sorted(latencies)


def test_open_loop_offers_its_rate_to_a_weighted_mix(daemon, folder):
    report = bench(daemon, "double:3", folder / "pair.onnx", "--rate=5000")
    assert 800 < report["requests"] < 1200
    assert 0.65 < report["models"][0]["requests"] / report["requests"] < 0.85
    assert "bench-" not in daemon.ctl("list").stdout


def test_open_loop_counts_latency_from_the_intended_time(daemon):
    with start_ctl(daemon, "bench", "double", "--rate=200", "--clients=1", "--seconds=2", "--json") as load:
        before = counter(daemon, "requests_total", "double")
        daemon.wait_until(lambda: counter(daemon, "requests_total", "double") > before + 5, "requests")
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                load.wait(0.6)
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        report = json.load(load.stdout)
    # Counted from its sending, only one request would have been slow.
    assert report["latency_ms"]["p90"] > 100 or report["errors"] > 100


def test_errors_are_counted_by_code(daemon, route, forever):
    report = bench(
        daemon, "counter", f"trips={forever}", "--timeout=20ms", "--max-errors=0", *route, status=1
    )
    assert report["errors_by_code"] == {"deadline_exceeded": report["requests"]}


def test_a_bound_on_latency_fails_on_errors_unless_they_are_allowed(daemon, forever):
    mix = ["double:9", "counter", f"trips={forever}", "--timeout=50ms", "--clients=16", "--seconds=0.5"]
    report = bench(daemon, *mix, "--max-p99=100", status=1)
    assert min(report["answers"], report["errors"]) > 0
    assert bench(daemon, *mix, "--max-p99=100", "--max-errors=1000000")["errors"] > 0
    assert bench(daemon, *mix)["errors"] > 0


def test_max_p99_sets_the_exit_status(daemon):
    assert bench(daemon, "double", "--max-p99=1us", status=1)["answers"] > 0
    result = daemon.ctl("bench", "double", BRIEF, "--max-p99=100")
    assert result.returncode == 0
    assert "p99.9" in result.stdout
    assert "###" in result.stdout


def test_sweep_reports_the_highest_rate_that_passed(daemon):
    report = bench(daemon, "double", "--sweep", "--max-p99=100", "--max-errors=1000000", "--seconds=0.05")
    assert report["rate"] == max(step["rate"] for step in report["sweep"] if step["passes"])
    report = bench(daemon, "double", "--sweep", "--max-p99=1us", "--seconds=0.05", status=1)
    assert not any(step["passes"] for step in report["sweep"])


@pytest.mark.parametrize(
    ("arguments", "status", "fragment"),
    [
        (["duble"], 1, 'did you mean "double"'),
        (["double", "--shape=z=1x2"], 1, 'no input "z"'),
        (["double", "--shape=x=7"], 1, 'input "x"'),
        (["double:0"], 2, "weight"),
        (["double", "--sweep"], 2, "--max-p99"),
        (["double", "--url=https://localhost"], 2, "http://HOST:PORT"),
    ],
)
def test_mistakes_show_before_the_run(daemon, arguments, status, fragment):
    result = daemon.ctl("bench", *arguments)
    assert result.returncode == status
    assert fragment in result.stderr


def test_a_key_is_sent(start_daemon, folder, tmp_path):
    (tmp_path / "key").write_text("sesame\n")
    guarded = start_daemon("--models", folder, "--http-key-file", tmp_path / "key", http=True)
    assert bench(guarded, "double", "--url", guarded.url, status=1)["code"] == "permission_denied"
    assert bench(guarded, "double", "--url", guarded.url, "--key-file", tmp_path / "key")["errors"] == 0


def test_a_lost_daemon_and_an_interrupt_still_give_a_report(start_daemon, folder):
    doomed = wait_until_ready(start_daemon("--models", folder))
    with start_ctl(doomed, "bench", "double", "--clients=2", "--seconds=600", "--json") as load:
        doomed.wait_until(lambda: counter(doomed, "requests_total", "double") > 10, "requests")
        doomed.kill()
        with pytest.raises(subprocess.TimeoutExpired):
            load.wait(0.3)
        load.send_signal(signal.SIGINT)
        report = json.load(load.stdout)
    assert report["answers"] > 0
    assert set(report["errors_by_code"]) == {"unavailable"}


def test_top_shows_the_busiest_model_first(daemon):
    with start_ctl(daemon, "bench", "pair", "--rate=500", "--seconds=600") as load:
        try:
            before = counter(daemon, "requests_total", "pair")
            daemon.wait_until(lambda: counter(daemon, "requests_total", "pair") > before + 5, "requests")
            frames = daemon.ctl("top", "--json", "--interval=0.2", "--count=3").stdout.splitlines()
        finally:
            load.terminate()
    assert len(frames) == 3
    first, *others = max(map(json.loads, frames), key=lambda frame: frame["throughput"])["models"]
    assert first["name"] == "pair"
    assert first["throughput"] > 0 == max(model["throughput"] for model in others)
    assert first["batch_size"] > 0


def test_tops_percentiles_leave_out_what_came_before(start_daemon):
    daemon = start_daemon()
    with daemon.client() as client:
        client.load("counter", small_models.counter().SerializeToString())
        client.infer("counter", {"trips": np.array(200_000)})
        (before,) = client.stats()["models"]
        with start_ctl(
            daemon, "top", "--json", "--interval=0.02", "--count=0", stdout=subprocess.PIPE
        ) as top:
            frames = (json.loads(line)["models"][0] for line in top.stdout)
            idle = next(frames)
            client.infer("counter", {"trips": np.array(1)})
            busy = next(frame for frame in frames if frame["throughput"])
            after = next(frames)
            top.terminate()
        (buckets,) = [model["latency_buckets"] for model in client.stats()["models"]]
    ((low_ns, high_ns, _),) = [bucket for bucket in buckets if bucket not in before["latency_buckets"]]
    assert idle["p99_ms"] == 0 < before["p99_ns"]
    assert low_ns < busy["p50_ms"] * 1e6 < busy["p99_ms"] * 1e6 < high_ns
    assert (after["throughput"], after["p99_ms"]) == (0, busy["p99_ms"])


def test_top_on_a_terminal_redraws_until_it_is_stopped(daemon):
    master, terminal = pty.openpty()
    with start_ctl(daemon, "top", "--interval=0.05", stdin=terminal, stdout=terminal) as top:
        os.close(terminal)
        screen = b""
        while screen.count(b"\x1b[H") < 2:
            screen += os.read(master, 4096)
        top.send_signal(signal.SIGINT)
    os.close(master)
    assert top.returncode == 0
    assert b"double" in screen
