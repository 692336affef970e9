"""Fixtures for the tests of the clients."""

import faulthandler
import gc
import os
import signal
import sys
import traceback

import pytest

from support import small_models

SERVED = {
    "double": small_models.scale(),
    "pair": small_models.pair(),
    "same": small_models.identity(),
    "counter": small_models.counter(),
}


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Holds NAME.onnx for each of SERVED."""
    path = tmp_path_factory.mktemp("models")
    for name, model in SERVED.items():
        small_models.save(model, path / f"{name}.onnx")
    return path


@pytest.fixture(scope="module")
def daemon(start_module_daemon, folder):
    started = start_module_daemon("--models", folder)
    assert started.ctl("ready", "--wait", 60).returncode == 0
    return started


class Service:
    """A daemon that can be stopped and started again on one socket."""

    def __init__(self, start_daemon, flags):
        self._start = lambda **options: start_daemon(*flags, **options)
        self.daemon = self._start()
        self.socket = self.daemon.socket

    def start(self):
        self.daemon = self._start(socket=self.socket)

    def restart(self):
        self.daemon.kill()
        self.start()

    def stats(self):
        with self.daemon.client() as client:
            return client.stats()

    def wait_for_requests(self, count):
        """Until exactly this many are queued or running."""

        def reached():
            requests = self.stats()["requests"]
            return requests["queued"] + requests["running"] == count

        self.daemon.wait_until(reached, f"{count} requests in hand")


@pytest.fixture
def start_service(start_daemon, folder):
    return lambda *flags: Service(start_daemon, ("--models", folder, *flags))


@pytest.fixture
def service(start_service):
    return start_service()


@pytest.fixture
def count_descriptors():
    """With the collector held off, so that what is closed was closed by its last reference."""
    gc.collect()
    gc.disable()
    yield lambda: len(os.listdir("/proc/self/fd"))
    gc.enable()


@pytest.fixture
def fork():
    """fork(work) runs `work` in a child, and gives a function that waits for it and checks that it passed."""
    children = set()

    def start(work):
        pid = os.fork()
        if pid == 0:
            # A child that hangs shows where, and ends.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            faulthandler.register(signal.SIGALRM, sys.__stderr__, chain=True)
            signal.alarm(120)
            try:
                work()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        children.add(pid)

        def join():
            status = os.waitpid(pid, 0)[1]
            children.remove(pid)
            assert status == 0

        return join

    yield start
    for pid in children:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
