"""Runs the examples in the operators' and contributors' pages, on the demo's model."""

import os
import re
import subprocess
import sys
import tempfile

import pytest

from support.daemon_process import BUILD, PATIENCE_S, ROOT, free_port

# For each page, patterns that its first shell example must print.
EXPECTED = {
    "architecture": [r"probabilities +float32 +\[1, 10\]", "FusedConv"],
    "configuration": [r"digits +1 +ready"],
    "convolutions": [r"FusedConv.* own +direct", r"FusedConv.* onednn "],
    "limits": [r"limit_bytes 1\.0 GiB", "budget 2, source --threads"],
    "metrics": [r'inferd_requests_total\{model="digits",version="1"\} 1\n'],
    "repository": [r"digits +2 +ready"],
    "scheduling": [r"(probabilities .*\n){2}threads .*\nscheduler "],
    "security": [r"401\n", r'"name": ?"digits"'],
}


def examples(name, language):
    (page,) = ROOT.glob(f"docs/**/{name}.md")
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.fixture
def shell(tmp_path):
    """Runs a script beside a link to the demo, on a socket and a port of its own, and stops its daemon."""
    (tmp_path / "demo").symlink_to(ROOT / "demo")

    def run(script, config="{}"):
        address = f"127.0.0.1:{free_port()}"
        script, config = (text.replace("127.0.0.1:8000", address) for text in (script, config))
        (tmp_path / "config.json").write_text(config)
        # Not tmp_path, which can be longer than a socket address allows.
        with tempfile.TemporaryDirectory(prefix="inferd-") as folder:
            env = {**os.environ, "INFERD_SOCKET": f"{folder}/s", "PATH": f"{BUILD}:{os.environ['PATH']}"}
            command = ["bash", "-ec", f"trap 'jobs -p | xargs -r kill; wait' EXIT\n{script}"]
            return subprocess.check_output(
                ["timeout", str(PATIENCE_S), *command], cwd=tmp_path, env=env, text=True
            )

    return run


@pytest.mark.parametrize("name", EXPECTED)
def test_the_opening_example_works(shell, name):
    # A reader can look again, but a busy machine must not fail the test.
    script = examples(name, "sh")[0].replace(
        "sleep 1", "until inferctl list | grep -q 'digits  *2  *ready'; do sleep 0.02; done"
    )
    output = shell(script, *examples(name, "jsonc"))
    assert [pattern for pattern in EXPECTED[name] if not re.search(pattern, output)] == [], output


def test_the_limit_for_a_noisy_user_is_a_valid_config(shell):
    config = examples("on-call", "json")[0].replace('"search"', f'"{os.getuid()}"')
    shell("inferd --config config.json --check-config", config)


def test_the_protocols_example_lists_the_models(start_daemon):
    daemon = start_daemon("--models", ROOT / "demo/digits.onnx")
    daemon.ctl("ready", "--wait", PATIENCE_S, check=True)
    env = {**os.environ, "INFERD_SOCKET": daemon.socket}
    command = [sys.executable, "-c", examples("protocol", "python")[0]]
    assert subprocess.check_output(command, env=env, text=True, timeout=PATIENCE_S) == "['digits']\n"
