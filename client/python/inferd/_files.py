"""Opens a model's files, whose descriptors go to the daemon."""

from __future__ import annotations

import fcntl
import os
import stat
from collections.abc import Sequence

from ._errors import Error, from_os_error, invalid

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview

# External files past this many are opened again by name when they are needed again.
_MAX_HELD_FILES = 32


def _open_regular(path: str, shown: str, flags: int = 0) -> int:
    try:
        # Opening a device can act on it. The daemon checks the descriptor too.
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            raise invalid(
                f'"{shown}" is {"a folder, not a file" if stat.S_ISDIR(mode) else "not a regular file"}'
            )
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | flags)
    except OSError as error:
        raise from_os_error(error, f'cannot open "{shown}"') from None
    except ValueError:
        raise invalid(f"{shown!r} is not a path") from None


def _duplicate(fd: int) -> int:
    try:
        return os.dup(fd)
    except OSError as error:
        raise from_os_error(error, "cannot open the model's files") from None


def _sealed_copy(data: bytes | bytearray | memoryview) -> int:
    fd = -1
    try:
        fd = os.memfd_create("inferd-model", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        with open(fd, "wb", closefd=False) as file:
            file.write(data)
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE)
    except OSError as error:
        if fd >= 0:
            os.close(fd)
        raise from_os_error(error, "cannot share the model's bytes") from None
    return fd


def _open_external(model_path: str, name: str) -> int:
    """Once links are followed, the file lies under the model's folder as given, or under the one that the
    model really is in: the Hugging Face cache links both into blobs/."""
    if not name or name.startswith("/") or ".." in name.split("/"):
        raise invalid(f'external data "{name}" is outside the model\'s folder')
    folder = os.path.dirname(model_path)
    given = os.path.join(folder, name)
    real = os.path.realpath(given)
    roots = (os.path.realpath(folder), os.path.dirname(os.path.realpath(model_path)))
    if os.path.exists(real) and not any(real.startswith(os.path.join(root, "")) for root in roots):
        raise invalid(f'external data "{name}" is a link that leads outside the model\'s folder')
    return _open_regular(real, given, os.O_NOFOLLOW)


class ModelFiles:
    """Holds the files open, so that they can be loaded again after they were replaced or deleted."""

    fd = -1

    def __init__(self, source: ModelSource) -> None:
        self._held: dict[str, int] = {}
        self._path: str | None = None
        if isinstance(source, bytes | bytearray | memoryview):
            self.fd = _sealed_copy(source)
        elif isinstance(source, str | os.PathLike):
            path = os.fsdecode(source)
            self.fd = _open_regular(path, path)
            # Not abspath(), which would collapse ".." after a link.
            self._path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        else:
            raise invalid(f"a model is a path or bytes, not {type(source).__name__}")

    def duplicate(self) -> int:
        return _duplicate(self.fd)

    def open_external(self, names: Sequence[str]) -> list[int]:
        """The caller closes the descriptors."""
        if self._path is None:
            raise invalid(
                f'the model keeps data in the file "{names[0]}", so give its path and not its bytes'
            )
        fds: list[int] = []
        try:
            for name in names:
                if name not in self._held and len(self._held) < _MAX_HELD_FILES:
                    self._held[name] = _open_external(self._path, name)
                fds.append(
                    _duplicate(self._held[name]) if name in self._held else _open_external(self._path, name)
                )
        except Error:
            close_all(fds)
            raise
        return fds

    def close(self) -> None:
        fds = [self.fd, *self._held.values()]
        self.fd, self._held = -1, {}
        close_all(fds)

    def __enter__(self) -> ModelFiles:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def close_all(fds: list[int]) -> None:
    while fds:
        if (fd := fds.pop()) >= 0:
            os.close(fd)
