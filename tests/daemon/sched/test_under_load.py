"""Batching, priorities, deadlines and overload, with the real engine."""

import numpy as np
import pytest

from inferd import _wire as wire
from support.observe import config_flags, refused, wait_for_stat
from support.raw_client import RawClient
from support.workloads import FOREVER, Perceptron, counter


@pytest.fixture(scope="module")
def daemon(start_module_daemon):
    daemon = start_module_daemon("--threads", 1)
    with daemon.client() as client:
        client.load("counter", counter())
    return daemon


@pytest.fixture(autouse=True)
def no_work_outlives_its_client(daemon):
    yield
    with daemon.client() as client:
        daemon.wait_until(
            lambda: all(each["queued"] == 0 for each in client.stats()["models"]), "an empty queue"
        )


def test_merged_requests_get_their_own_answers_despite_a_neighbours_nan(daemon, client):
    model = Perceptron()
    client.load("dense", model.file)
    client.infer("dense", {"x": model.rows(4)})
    inputs = [model.rows(1 + index % 7, index) for index in range(40)]
    inputs[5][:] = np.nan
    inputs[9] = inputs[9][:, :5]
    with RawClient(daemon.socket) as raw:
        blocker = raw.submit("counter", FOREVER, wire.priority_field(1))
        sent = [raw.submit("dense", {"x": x}) for x in inputs]
        raw.send(wire.CANCEL, to=blocker)
        by_id = {reply.id: reply for reply in (raw.receive() for _ in [blocker, *sent])}
    replies = dict(enumerate(by_id[each] for each in sent))
    assert replies.pop(9).code == "invalid_argument"
    assert replies.pop(5).code == "ok"
    for index, reply in replies.items():
        model.check(inputs[index], reply.array())
    (stats,) = (each for each in client.stats()["models"] if each["name"] == "dense")
    assert stats["batches"] < 30


def test_an_urgent_request_pre_empts_and_the_others_resume(daemon, client):
    with RawClient(daemon.socket) as raw:
        raw.submit("counter", FOREVER)
        wait_for_stat(daemon, client, "requests", "running", 1)
        before = client.stats()["scheduler"]["preemptions"]
        assert client.infer("counter", {"x": np.array(10)}, priority=1)["y"] == 10
        assert client.stats()["scheduler"]["preemptions"] > before
        wait_for_stat(daemon, client, "requests", "running", 1)


@pytest.mark.parametrize("priority", [5, 9])
def test_endless_requests_starve_neither_their_equals_nor_lower_priorities(daemon, client, priority):
    with RawClient(daemon.socket) as raw:
        raw.submit("counter", FOREVER)
        wait_for_stat(daemon, client, "requests", "running", 1)
        assert client.infer("counter", {"x": np.array(10)}, priority=priority)["y"] == 10


def test_a_deadline_ends_a_request_that_runs_or_waits(daemon, client):
    with refused("deadline_exceeded", 'model "counter"', "running"):
        client.infer("counter", FOREVER, timeout=0.3)
    with RawClient(daemon.socket) as raw:
        raw.submit("counter", FOREVER, wire.priority_field(1))
        assert "queued" in raw.infer("counter", FOREVER, wire.timeout_field(0.01)).text


def test_a_disconnect_stops_the_work(daemon, client):
    with RawClient(daemon.socket) as raw:
        for _ in range(5):
            raw.submit("counter", FOREVER)
        wait_for_stat(daemon, client, "requests", "queued", 4)
    wait_for_stat(daemon, client, "threads", "busy", 0)


@pytest.mark.parametrize(
    ("bound", "words"),
    [({"max_queue_requests": 32}, "8 queued requests"), ({"max_queue_bytes": "1K"}, "queued inputs")],
)
def test_a_flood_is_refused_at_once_and_another_process_is_served(start_daemon, tmp_path, bound, words):
    daemon = start_daemon(*config_flags(tmp_path, threads=1, **bound))
    np.save(tmp_path / "x.npy", np.array(3))
    with daemon.client() as client, RawClient(daemon.socket) as flooder:
        client.load("counter", counter())
        for _ in range(40):
            flooder.submit("counter", FOREVER)
        refusal = flooder.receive()
        assert (refusal.code, words in refusal.text) == ("overloaded", True), refusal.text
        other = daemon.ctl("run", "counter", f"x={tmp_path / 'x.npy'}")
        assert other.returncode == 0, other.stderr
