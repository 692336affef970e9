"""Checks of an installed tree, shared by the packaging tests."""

from __future__ import annotations

import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from support.daemon_process import ROOT

MODEL = ROOT / "demo/digits.onnx"
SEVEN = ROOT / "demo/digit-7.npy"


def run(*command: object, **options: Any) -> str:
    """A command's output. It runs outside the calling make, and cannot import from this checkout."""
    hidden = ("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "PYTHONPATH")
    env = {name: value for name, value in os.environ.items() if name not in hidden} | options.pop("env", {})
    result = subprocess.run(
        [str(part) for part in command], capture_output=True, text=True, env=env, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return str(result.stdout)


def compile_with_pkg_config(prefix: Path, source: Path, program: Path) -> None:
    flags = run(
        "pkg-config", "--cflags", "--libs", "inferd", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    )
    run("gcc", source, "-o", program, *shlex.split(flags))
