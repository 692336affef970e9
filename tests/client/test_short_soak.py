"""A few seconds of `make soak ONLY=mixed`."""

import os
import subprocess
import sys

from support.daemon_process import ROOT


def test_mixed_load_gets_right_answers_and_leaves_nothing_behind():
    command = [sys.executable, ROOT / "tests/soak/soak.py", "--only=mixed", "--seconds=3", "--seed=1"]
    env = {**os.environ, "PYTHONPATH": f"{ROOT}/tests:{os.environ['PYTHONPATH']}"}
    assert "soak: passed" in subprocess.check_output(command, env=env, text=True)
