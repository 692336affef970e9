"""The package, the wheel and an install from a git URL. `make test-package` builds what these need."""

import shutil
import sys

import pytest

from support.daemon_process import ROOT
from support.installed import MODEL, SEVEN, compile_with_pkg_config, run

CLIENT = f"""
import inferd, numpy
print(inferd.Client().infer("digits", {{"picture": numpy.load("{SEVEN}")}})["probabilities"].argmax())
"""


def newest(pattern):
    return max((ROOT / "build").glob(pattern), key=lambda path: path.stat().st_mtime)


def test_the_package_is_at_most_25_mb():
    assert newest("inferd_*.deb").stat().st_size <= 25e6


def test_lintian_finds_no_errors():
    run("lintian", "--fail-on", "error", newest("inferd_*.deb"))


@pytest.fixture(scope="module")
def served_from_clone(tmp_path_factory, start_module_daemon):
    """The last commit, cloned, installed to a prefix and deleted. It serves a model from another folder."""
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT.as_uri(), folder / "clone")
    run("make", "-C", folder / "clone", "install", f"PREFIX={folder}/prefix")
    shutil.rmtree(folder / "clone")
    (folder / "models").mkdir()
    shutil.copy(MODEL, folder / "models")
    daemon = start_module_daemon("--models", folder / "models", build=folder / "prefix/bin", cwd="/")
    return folder / "prefix", {"INFERD_SOCKET": daemon.socket}


def test_a_clone_serves_a_c_program(served_from_clone, tmp_path):
    prefix, env = served_from_clone
    compile_with_pkg_config(prefix, ROOT / "demo/classify.c", tmp_path / "classify")
    assert "a 7" in run(tmp_path / "classify", SEVEN, env=env)


@pytest.mark.parametrize("source", ["git URL", "wheel"])
def test_a_clone_serves_the_installed_python_client(served_from_clone, tmp_path, source):
    _, env = served_from_clone
    requirement = (
        newest("inferd-*.whl") if source == "wheel" else f"git+{ROOT.as_uri()}#subdirectory=client/python"
    )
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", "--quiet", requirement)
    assert run(tmp_path / "bin/python", "-c", CLIENT, env=env, cwd=tmp_path).strip() == "7"
