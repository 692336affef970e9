"""The two wheels are all that a machine needs. `make test-package` builds them."""

import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest

import inferd
from support import readme
from support.daemon_process import ROOT
from support.installed import MODEL, SEVEN, run

CACHE = Path(os.environ.get("INFERD_CACHE") or Path.home() / ".cache/inferd")
TOOLS = CACHE / "venv-wheel"
OLD_DEBIAN = "bullseye"

APP = """
import numpy, onnxruntime
session = onnxruntime.InferenceSession("digits.onnx")
digit = session.run(None, {"picture": numpy.load("digit-7.npy")})[0].argmax()

def app(environ, start_response):
    start_response("200 OK", [])
    return [str(digit).encode()]
"""

# Runs under exec. Prints an answer, the daemon's models and its libraries.
SITE = """
import json, os, socket, subprocess, time, inferd

listener = socket.create_server(("127.0.0.1", 0))
command = ["gunicorn", "--workers=3", f"--bind=fd://{listener.fileno()}", "app:app"]
with subprocess.Popen(command, pass_fds=[listener.fileno()]) as gunicorn:
    try:
        deadline = time.monotonic() + 120
        while sum(model["requests"] for model in inferd.Client().stats()["models"]) < 3:
            assert time.monotonic() < deadline and gunicorn.poll() is None
            time.sleep(0.1)
        with socket.create_connection(listener.getsockname()) as browser:
            browser.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
            page = browser.makefile().read()
        stats = json.loads(subprocess.check_output(["inferctl", "stats", "--json"]))
    finally:
        gunicorn.terminate()
with socket.socket(socket.AF_UNIX) as probe:
    probe.connect(os.environ["INFERD_SOCKET"])
    maps = open(f"/proc/{probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)}/maps").read()
print(json.dumps({"page": page, "models": stats["models"], "maps": maps}))
"""

# The tree gets a Python and the test's folder, at their own paths, and nothing else of this machine's.
ENTER = """
set -e
tree=$1 python=$2 folder=$3
shift 3
mount -t tmpfs none "$tree/tmp"
for each in "$python" "$folder" /dev; do mkdir -p "$tree$each" && mount --rbind "$each" "$tree$each"; done
mount -t proc none "$tree/proc"
exec chroot "$tree" env -i -C "$folder" PATH="$folder/venv/bin:/usr/bin:/bin" "$@"
"""


def wheel(name):
    (path,) = (ROOT / "build").glob(f"{name}-{inferd.__version__}-*.whl")
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An application, and a new environment with the two wheels."""
    folder = tmp_path_factory.mktemp("wheels")
    run(TOOLS / "bin/python", "-m", "venv", folder / "venv")
    install = [folder / "venv/bin/pip", "install", "--quiet", "--no-compile"]
    run(*install, "numpy", "gunicorn")
    run(*install, "--no-index", "--find-links", ROOT / "build", "inferd[server]")
    (folder / "app.py").write_text(APP)
    (folder / "site_check.py").write_text(SITE)
    for file in (MODEL, SEVEN):
        shutil.copy(file, folder)
    return folder


@pytest.fixture(scope="module")
def old_debian():
    if os.geteuid() != 0:
        pytest.skip("needs root")
    tree = CACHE / f"debian-{OLD_DEBIAN}"
    if not (tree / ".complete").exists():
        run("rm", "-rf", "--one-file-system", tree)
        run("debootstrap", "--variant=minbase", OLD_DEBIAN, tree)
        (tree / ".complete").touch()
    return tree


def test_it_is_at_most_25_mb():
    assert wheel("inferd_server").stat().st_size <= 25e6


def test_each_library_has_its_licence():
    with zipfile.ZipFile(wheel("inferd_server")) as archive:
        names = archive.namelist()
        licences = f"inferd_server-{inferd.__version__}.dist-info/licenses/"
        folders = dict(re.findall(r"(?m)^(\S+)\n .* See (\S+/)$", archive.read(licences + "NOTICE").decode()))
    libraries = [Path(name).name for name in names if ".so." in name]
    assert "libdnnl.so.3" in libraries
    for library in libraries:
        assert any(name.startswith(licences + folders[library]) for name in names)


def test_the_daemon_on_the_path_serves(folder, start_daemon):
    daemon = start_daemon("--models", MODEL, build=folder / "venv/bin", cwd="/")
    assert daemon.ctl("run", "digits", SEVEN).returncode == 0


@pytest.mark.parametrize("start", readme.PRINTS)
def test_the_readmes_start_works_as_pasted(start, folder, tmp_path):
    printed = readme.paste(readme.commands(start), tmp_path, f"{folder}/venv/bin:/usr/bin:/bin")
    assert re.search(readme.PRINTS[start], printed), printed


def test_it_runs_on_the_glibc_that_its_tag_names(folder, start_daemon):
    (loader,) = TOOLS.glob("*/sysroot/lib64/ld-linux*")
    (programs,) = folder.glob("venv/lib/*/site-packages/inferd_server/bin")
    (folder / "promised").mkdir()
    for library in ("libgcc_s.so.1", "libz.so.1"):
        (folder / "promised" / library).symlink_to(TOOLS / "lib" / library)
    prefix = [loader, "--library-path", f"{loader.parent}:{folder}/promised"]
    daemon = start_daemon("--models", MODEL, build=programs, prefix=prefix)
    assert daemon.ctl("run", "digits", SEVEN).returncode == 0
    glibc = ".".join(wheel("inferd_server").stem.split("_")[2:4])
    assert f"/libc-{glibc}.so" in Path(f"/proc/{daemon.pid}/maps").read_text()


def test_gunicorns_workers_share_one_copy_on_an_older_debian(folder, old_debian):
    enter = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", ENTER, "-", old_debian, TOOLS, folder]
    found = json.loads(run(*enter, "python", "-m", "inferd", "exec", "--", "python", "site_check.py"))
    assert found["page"].endswith("\n7")
    assert [model["requests"] for model in found["models"]] == [3]
    assert "/libc-2.31.so" in found["maps"]
    assert str(TOOLS) not in found["maps"]
