"""Packages that carry their own models give their usual answers under `python -m inferd exec --strict`."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from zoo import CACHE

PYTHON = CACHE / "venv-applications/bin/python"
SCRIPT = Path(__file__).with_name("applications.py")
ANSWERS = {
    "rapidocr": ["Invoice 20417", "Total due 389.50"],
    "magika": ["python", "json", "zip"],
    "openwakeword": ["alexa"],
    "faster_whisper": [2, 6],
}


def answer(name, *wrapper, **variables):
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", **variables}
    return json.loads(
        subprocess.check_output([*wrapper, PYTHON, SCRIPT, name], env=environment).splitlines()[-1]
    )


@pytest.mark.parametrize("name", ANSWERS)
def test_a_package_gives_its_usual_answer(start_daemon, name):
    daemon = start_daemon()
    usual = answer(name)
    ours = answer(name, PYTHON, "-m", "inferd", "exec", "--strict", "--", INFERD_SOCKET=daemon.socket)
    assert ours["said"] == usual["said"] == ANSWERS[name]
    np.testing.assert_allclose(ours["scores"], usual["scores"], atol=1e-3)
    with daemon.client() as client:
        assert client.stats()["requests"]["completed"] >= len(ANSWERS[name])
