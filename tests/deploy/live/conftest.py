import subprocess
import time
from contextlib import ExitStack

import pytest

from support.daemon_process import PATIENCE_S


@pytest.fixture(scope="module")
def start_server(tmp_path_factory):
    """Runs a command until the module ends, and returns once `is_ready()`."""
    with ExitStack() as started:

        def start(command, is_ready):
            log = tmp_path_factory.mktemp("server") / "log"
            output = started.enter_context(log.open("w"))
            process = started.enter_context(subprocess.Popen(map(str, command), stdout=output, stderr=output))
            started.callback(process.kill)
            deadline = time.monotonic() + 2 * PATIENCE_S
            while not is_ready():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-4000:]
                time.sleep(0.2)

        yield start
