"""The conditions of a container, made with unshare: no engine is needed."""

import os
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.installed import MODEL, SEVEN

DAEMON_UID, CLIENT_UID, OUTSIDER_UID, SHARED_GID = 54321, 54322, 54323, 54330
NAMESPACES = ["unshare", "--mount", "--pid", "--net", "--ipc", "--fork", "--kill-child"]

# Builds a root of read-only system folders, with no /etc, /tmp or /home, and runs a command in it.
ENTER = """
set -e
root=$1 prefix=$2 shared=$3 uid=$4 gid=$5
shift 5
mount -t tmpfs -o mode=755 none "$root"
bind() { mkdir -p "$root$2" && mount --bind -o "$3" "$1" "$root$2"; }
for folder in /usr /lib /lib64; do [ ! -e $folder ] || bind $folder $folder ro; done
bind "$prefix" /opt/inferd ro
bind "$shared/models" /models ro
bind "$shared/run" /run/inferd rw
mkdir "$root/proc" && mount -t proc none "$root/proc"
mount -o remount,ro "$root"
exec chroot --userspec="$uid:$gid" --groups="$gid" "$root" "$@"
"""

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode != 0,
    reason="needs root and the right to make namespaces",
)


@pytest.fixture
def pod(installed):
    """Starts commands, each in a container of its own, that share /run/inferd."""
    started = []
    with tempfile.TemporaryDirectory(prefix="pod-") as name:
        shared = Path(name)
        for folder in ("root", "models", "run"):
            (shared / folder).mkdir()
        (shared / "run").chmod(0o1777)
        shutil.copy(MODEL, shared / "models")
        shutil.copy(SEVEN, shared / "run")

        def start(uid, gid, program, *arguments):
            command = [
                *NAMESPACES,
                "sh",
                "-c",
                ENTER,
                "-",
                shared / "root",
                installed,
                shared,
                str(uid),
                str(gid),
            ]
            command += [f"/opt/inferd/bin/{program}", *arguments]
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            started.append(
                subprocess.Popen(command, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, **options)
            )
            return started[-1]

        yield start, shared / "run"
        for container in started:
            container.kill()
            container.communicate()


def finish(container):
    output, _ = container.communicate(timeout=60)
    return container.returncode, output


def test_it_serves_as_pid_1_on_a_read_only_root_and_outlasts_sigterm(pod):
    start, folder = pod
    flags = ["--models=/models", "--socket-mode=0660", f"--socket-group={SHARED_GID}", "--drain-delay=2"]
    sidecar = start(DAEMON_UID, SHARED_GID, "inferd", *flags)
    assert finish(start(CLIENT_UID, SHARED_GID, "inferctl", "ready", "--wait", "30"))[0] == 0

    socket = (folder / "inferd.sock").stat()
    assert (stat.S_IMODE(socket.st_mode), socket.st_uid, socket.st_gid) == (0o660, DAEMON_UID, SHARED_GID)
    assert finish(start(OUTSIDER_UID, OUTSIDER_UID, "inferctl", "list"))[0] == 1

    pid = int(Path(f"/proc/{sidecar.pid}/task/{sidecar.pid}/children").read_text())
    assert f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text()
    os.kill(pid, signal.SIGTERM)
    request = ["run", "digits", f"picture=/run/inferd/{SEVEN.name}", "--out", "/run/inferd/out"]
    status, output = finish(start(CLIENT_UID, SHARED_GID, "inferctl", *request))
    assert status == 0, output
    assert np.load(folder / "out/probabilities.npy").argmax() == 7

    status, output = finish(sidecar)
    assert status == 0, output
