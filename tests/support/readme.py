"""Runs the README's starts as a user pastes them."""

import os
import re
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress

import pytest

from support.daemon_process import ROOT

PRINTS = {
    "Under a program that uses ONNX Runtime": r"digit-7\.npy is a 7",
    "Embeddings for an OpenAI client": r"2 vectors of \d+",
    "A Triton repository": r'"name":\s*"digits"(?s:.*)probabilities',
}


def commands(heading: str) -> str:
    found = re.search(rf"(?ms)^### {heading}\n\n```sh\n(.*?)^```", (ROOT / "README.md").read_text())
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return found[1].replace(":8000", f":{spare.getsockname()[1]}")


def paste(script: str, folder, path: str, pythonpath: str = "") -> str:
    """Gives what it prints. No daemon of this machine is reached, and none is left behind."""
    if os.path.exists("/run/inferd/inferd.sock"):
        pytest.skip("exec would use this host's daemon")
    (folder / "demo").symlink_to(ROOT / "demo")
    env = {name: value for name, value in os.environ.items() if not name.startswith("INFERD_")}
    with tempfile.TemporaryDirectory() as runtime, tempfile.TemporaryFile("w+") as output:
        env |= {"PATH": path, "PYTHONPATH": pythonpath, "XDG_RUNTIME_DIR": runtime}
        command = ["bash", "-ec", script]
        with subprocess.Popen(command, cwd=folder, env=env, stdout=output, start_new_session=True) as shell:
            try:
                status = shell.wait(200)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        printed = output.read()
    assert status == 0, printed
    return printed
