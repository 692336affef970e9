"""A file whose file system answers everybody but one process. It needs the right to mount FUSE."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import stat
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOOKUP, FORGET, GETATTR, OPEN, RELEASE, FLUSH, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 18, 25, 26, 36, 42
ROOT_NODE, FILE_NODE = 1, 2
MNT_DETACH = 2
LIFETIME_S = 60


@contextmanager
def silent_file(folder: Path, ignored_pid: int) -> Iterator[int]:
    """Its descriptor. At the end the file system goes, and whatever waits for it fails. Raises OSError if it
    cannot be mounted on `folder`."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id={os.geteuid()},group_id={os.getegid()}"
        if libc.mount(b"silent", bytes(folder), b"fuse", 0, options.encode()) != 0:
            raise OSError(ctypes.get_errno(), "cannot mount FUSE")
        server = subprocess.Popen([sys.executable, __file__, str(ignored_pid)], stdin=device)
    try:
        try:
            descriptor = os.open(folder / "model.onnx", os.O_RDONLY)
        finally:
            libc.umount2(bytes(folder), MNT_DETACH)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    finally:
        server.kill()
        server.wait()


def _attributes(node: int) -> bytes:
    mode = stat.S_IFDIR | 0o755 if node == ROOT_NODE else stat.S_IFREG | 0o644
    return struct.pack("<6Q10I", node, 1 << 20, *[0] * 7, mode, 1, *[0] * 5)


def _serve(ignored_pid: int) -> None:
    signal.alarm(LIFETIME_S)
    while True:
        _, operation, unique, node, _, _, thread = struct.unpack_from("<IIQQIII", os.read(0, 1 << 17))
        if (
            operation in (FORGET, BATCH_FORGET, INTERRUPT)
            or Path(f"/proc/{ignored_pid}/task/{thread}").exists()
        ):
            continue
        body = {
            INIT: struct.pack("<4I2HI", 7, 22, 0, 0, 0, 0, 4096),
            LOOKUP: struct.pack("<4Q2I", FILE_NODE, 0, 0, 0, 0, 0) + _attributes(FILE_NODE),
            GETATTR: bytes(16) + _attributes(node),
            OPEN: bytes(16),
            FLUSH: b"",
            RELEASE: b"",
        }.get(operation)
        error = -errno.ENOSYS if body is None else 0
        os.write(0, struct.pack("<IiQ", 16 + len(body or b""), error, unique) + (body or b""))


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
