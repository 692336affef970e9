"""Where the budget of threads comes from, and that OpenMP's settings cannot work against it."""

import os
import time
from pathlib import Path

import pytest

from support.observe import wake_ups
from support.raw_client import RawClient
from support.workloads import Perceptron

CPUS = os.sched_getaffinity(0)
CLEAN = {name: None for name in os.environ if "OMP_" in name}
KNOWN_TO_HURT = {
    "GOMP_CPU_AFFINITY": "0-63",
    "OMP_NUM_THREADS": "100000",
    "OMP_WAIT_POLICY": "ACTIVE",
    "OMP_PROC_BIND": "FALSE",
    "OMP_DYNAMIC": "FALSE",
}
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def threads_of(daemon):
    with daemon.client() as client:
        return client.stats()["threads"]


def warnings_of(daemon):
    daemon.wait_for_log("ready after")
    return [line for line in daemon.log().splitlines() if "warning:" in line]


def masks(daemon):
    """The CPUs of each thread, by its name."""
    by_name = {}
    for task in Path(f"/proc/{daemon.pid}/task").iterdir():
        by_name.setdefault((task / "comm").read_text().strip(), []).append(
            os.sched_getaffinity(int(task.name))
        )
    return by_name


def exercise(daemon):
    model = Perceptron()
    with daemon.client() as client:
        client.load("model", model.file)
        model.check(model.rows(300), client.infer("model", {"x": model.rows(300)})["y"])


def test_the_flag_outranks_the_environment_which_outranks_the_mask(start_daemon):
    daemon = start_daemon("--threads", 3, env={"OMP_NUM_THREADS": "1"})
    assert (threads_of(daemon)["budget"], threads_of(daemon)["source"]) == (3, "--threads")
    daemon.wait_for_log("3 threads (from --threads)")
    daemon = start_daemon(env={"OMP_NUM_THREADS": "1"})
    assert (threads_of(daemon)["budget"], threads_of(daemon)["source"]) == (1, "OMP_NUM_THREADS")
    daemon = start_daemon(env=CLEAN, prefix=["taskset", "-c", min(CPUS)])
    assert (threads_of(daemon)["budget"], threads_of(daemon)["source"]) == (1, "affinity")
    assert warnings_of(daemon) == []


@pytest.mark.parametrize("env", [{}, KNOWN_TO_HURT, {"GOMP_SPINCOUNT": "INFINITE"}])
def test_an_idle_daemon_sleeps_whatever_the_environment(start_daemon, env):
    daemon = start_daemon(env=CLEAN | env)
    assert threads_of(daemon)["budget"] <= len(CPUS)
    assert len(warnings_of(daemon)) == (1 if env else 0)
    exercise(daemon)

    def sleeps():
        before = wake_ups(daemon)
        time.sleep(0.3)
        return wake_ups(daemon) == before

    daemon.wait_until(sleeps, "rest", timeout=10)


@needs_two_cpus
def test_binding_applies_to_the_team_alone(start_daemon):
    daemon = start_daemon("--threads", 2, env=CLEAN | {"OMP_PROC_BIND": "TRUE", "OMP_PLACES": "threads"})
    exercise(daemon)
    by_name = masks(daemon)
    first, second = by_name.pop("inferd-team")
    assert len(first) == len(second) == len(first ^ second) - 1 == 1
    assert all(mask == CPUS for each in by_name.values() for mask in each)


@needs_two_cpus
@pytest.mark.parametrize(
    "env", [{"GOMP_CPU_AFFINITY": str(min(CPUS))}, {"OMP_PROC_BIND": "master", "OMP_PLACES": "threads"}]
)
def test_a_binding_to_one_core_is_undone(start_daemon, env):
    daemon = start_daemon("--threads", 2, env=CLEAN | env)
    exercise(daemon)
    assert all(mask == CPUS for each in masks(daemon).values() for mask in each)
    assert "not bound" in warnings_of(daemon)[0]


@pytest.mark.parametrize("cpus", ["0-1023", "1000 1001-1020:2", "0-5000,7"])
def test_a_binding_to_cpus_that_are_not_there_keeps_the_rest(start_daemon, cpus):
    daemon = start_daemon("--threads", len(CPUS) + 1, env=CLEAN | {"GOMP_CPU_AFFINITY": cpus})
    exercise(daemon)
    assert all(mask <= CPUS for mask in masks(daemon)["inferd-team"])
    (warning,) = warnings_of(daemon)
    assert "GOMP_CPU_AFFINITY names CPUs" in warning


@pytest.mark.parametrize(
    "env", [{"OMP_THREAD_LIMIT": "2"}, {"OMP_DYNAMIC": "true"}, {"OMP_MAX_ACTIVE_LEVELS": "0"}]
)
def test_the_team_has_the_width_that_its_kernels_were_made_for(start_daemon, env):
    daemon = start_daemon("--threads", 5, env=CLEAN | env)
    exercise(daemon)
    assert len(masks(daemon)["inferd-team"]) == 5


@pytest.mark.parametrize("budget", [1, 3, 16, 64])
def test_every_budget_gives_the_same_answers_and_is_kept(start_daemon, budget):
    daemon, model = start_daemon("--threads", budget), Perceptron()
    exercise(daemon)
    with RawClient(daemon.socket) as raw:
        for count in (1, 2, 40, 80):
            inputs = [model.rows(1 + index % 8, index) for index in range(count)]
            sent = {raw.submit("model", {"x": x}): x for x in inputs}
            for reply in (raw.receive() for _ in inputs):
                model.check(sent.pop(reply.id), reply.array())
    assert threads_of(daemon)["peak_busy"] == budget
