import pytest

from support.daemon_process import ROOT
from support.installed import run


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A tree from `make install`, moved away from the prefix that it was installed for."""
    folder = tmp_path_factory.mktemp("install")
    run(
        "flock",
        ROOT / "Makefile",
        "make",
        "-C",
        ROOT,
        "install",
        f"DESTDIR={folder}",
        "PREFIX=/opt/elsewhere",
    )
    return (folder / "opt/elsewhere").rename(folder / "moved")
