"""Runs the examples in the clients' pages, in order, beside a link to the demo."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.daemon_process import ROOT


@pytest.mark.parametrize(("page", "languages"), [("python", "python sh"), ("inferctl", "sh"), ("c-api", "c")])
def test_the_examples_work(start_daemon, tmp_path, page, languages):
    daemon, text = start_daemon(), (ROOT / f"docs/{page}.md").read_text()
    assert set(re.findall(r"^```(\w+)", text, re.M)) == set(languages.split())
    (tmp_path / "demo").symlink_to(ROOT / "demo")
    path = os.pathsep.join([str(daemon.build), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "INFERD_SOCKET": daemon.socket, "PATH": path}
    link = f"-I'{ROOT}/client/include' -L'{ROOT}/build' -linferd -Wl,-rpath,'{ROOT}/build'"
    runners = {"python": "python -", "sh": "sh -e", "c": f"cc -Wall -Werror -xc - {link} && ./a.out"}
    for language in languages.split():
        source = "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S))
        subprocess.run(
            runners[language], shell=True, input=source, text=True, cwd=tmp_path, env=env, check=True
        )
