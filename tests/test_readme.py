"""The README's starts work as pasted, with a tiny model in place of the download."""

import os
import re
import sys

import pytest

from support import readme
from support.daemon_process import ROOT
from support.hub_models import EMBEDDER


@pytest.mark.parametrize("start", readme.PRINTS)
def test_the_start_works(start, build_dir, tmp_path):
    EMBEDDER.write(tmp_path / "minilm")
    script = re.sub(r"(?m)^(pip install|hf download) .*\n", "", readme.commands(start))
    path = os.pathsep.join([str(build_dir), os.path.dirname(sys.executable), os.environ["PATH"]])
    printed = readme.paste(script, tmp_path, path, pythonpath=str(ROOT / "client/python"))
    assert re.search(readme.PRINTS[start], printed), printed
