"""Runs the examples in the operators' and contributors' pages, on the demo's model."""

import os
import re
import subprocess
import sys
import tempfile

import pytest

from support.daemon_process import BUILD, PATIENCE_S, ROOT, free_port

# For each page: how many of its first shell examples run, in one shell, and patterns that they must print.
EXAMPLES = {
    "architecture": (1, [r"probabilities +float32 +\[1, 10\]", "FusedConv"]),
    "metrics": (1, [r'inferd_requests_total\{model="digits",version="1"\} 1\n']),
}


def examples(name, language):
    (page,) = ROOT.glob(f"docs/**/{name}.md")
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.fixture
def shell(tmp_path):
    """Runs a script beside a link to the demo, on a socket and a port of its own, and stops its daemon."""
    (tmp_path / "demo").symlink_to(ROOT / "demo")

    def run(script):
        script = script.replace("127.0.0.1:8000", f"127.0.0.1:{free_port()}")
        # Not tmp_path, which can be longer than a socket address allows.
        with tempfile.TemporaryDirectory(prefix="inferd-") as folder:
            env = {**os.environ, "INFERD_SOCKET": f"{folder}/s", "PATH": f"{BUILD}:{os.environ['PATH']}"}
            command = ["bash", "-ec", f"trap 'jobs -p | xargs -r kill; wait' EXIT\n{script}"]
            output = subprocess.check_output(
                ["timeout", str(PATIENCE_S), *command], cwd=tmp_path, env=env, text=True
            )
        return output

    return run


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_opening_example_works(shell, name):
    count, patterns = EXAMPLES[name]
    output = shell("".join(examples(name, "sh")[:count]))
    assert [pattern for pattern in patterns if not re.search(pattern, output)] == [], output


def test_the_protocols_example_lists_the_models(start_daemon):
    daemon = start_daemon("--models", ROOT / "demo/digits.onnx")
    daemon.ctl("ready", "--wait", PATIENCE_S, check=True)
    env = {**os.environ, "INFERD_SOCKET": daemon.socket}
    command = [sys.executable, "-c", examples("protocol", "python")[0]]
    assert subprocess.check_output(command, env=env, text=True, timeout=PATIENCE_S) == "['digits']\n"
