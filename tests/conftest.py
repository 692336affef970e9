"""Fixtures that run the real daemon. $INFERD_BUILD names the build folder (default: build), and
$TEST_KERNELS the back end of the daemon that most tests share (default: auto)."""

import os
import signal
from contextlib import ExitStack

import pytest

from support.daemon_process import BUILD, ROOT, Daemon

# Programs that a test starts import this checkout's package too.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(ROOT / "client/python"), os.environ.get("PYTHONPATH")])
)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A run in the background or under nohup ignores these. Programs inherit that, but not a handler.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_itemcollected(item):
    if item.path.is_relative_to(ROOT / "tests/engine"):
        item.add_marker(pytest.mark.engine)


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


def daemon_factory():
    """Gives a function with Daemon's arguments. Its daemons stop when the fixture's scope ends."""
    with ExitStack() as started:
        yield lambda *flags, **options: started.enter_context(Daemon(*flags, **options))


start_daemon = pytest.fixture(daemon_factory, name="start_daemon")
start_module_daemon = pytest.fixture(daemon_factory, name="start_module_daemon", scope="module")


@pytest.fixture(scope="session")
def shared_daemons():
    running = []
    yield running
    for each in running:
        each.close()


@pytest.fixture
def daemon(shared_daemons):
    """One daemon for all tests. A crash fails the test that caused it, and the next gets a new one."""
    if not shared_daemons:
        shared_daemons.append(Daemon("--kernels", os.environ.get("TEST_KERNELS", "auto")))
    yield shared_daemons[0]
    if shared_daemons[0].process.poll() is not None:
        shared_daemons.pop().close()


@pytest.fixture
def client(daemon):
    with daemon.client() as connection:
        yield connection
