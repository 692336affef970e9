"""Ties the extra `server` to this release, which pyproject.toml cannot express."""

import re
from pathlib import Path

from setuptools import setup

(version,) = re.findall(r'__version__ = "(.+)"', (Path(__file__).parent / "inferd/__init__.py").read_text())
setup(extras_require={"server": [f"inferd-server=={version}"]})
