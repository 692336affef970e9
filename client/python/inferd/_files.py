"""Opens a model's files, whose descriptors go to the daemon."""

from __future__ import annotations

import ctypes
import fcntl
import os
import stat
from collections.abc import Sequence

from . import _wire as wire
from ._errors import Error, from_os_error, invalid
from ._ort_errors import also
from ._outline import Outline

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview

# External files past this many are opened again by name when they are needed again.
_MAX_HELD_FILES = 32
_MAX_HUB_FILES = 63

# Linux's numbers. A Python built against an old C library, such as conda-forge's, lacks these and
# os.memfd_create().
_MFD_CLOEXEC_ALLOW_SEALING = 1 | 2
_F_ADD_SEALS = 1033
_F_SEAL_SHRINK_GROW_WRITE = 2 | 4 | 8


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
    fd: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"inferd-model", _MFD_CLOEXEC_ALLOW_SEALING)
    try:
        if fd < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with open(fd, "wb", closefd=False) as file:
            file.write(data)
        fcntl.fcntl(fd, _F_ADD_SEALS, _F_SEAL_SHRINK_GROW_WRITE)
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


def _find_graph(folder: str) -> str:
    for name in "model.onnx", "onnx/model.onnx":
        if os.path.lexists(path := os.path.join(folder, name)):
            return path
    raise invalid(f'"{folder}" is a folder with neither model.onnx nor onnx/model.onnx')


def _hub_names(folder: str) -> list[str]:
    """What the daemon may want of a hub folder. A link that leads nowhere counts, so that it is reported."""
    places = ["tokenizer.json", "onnx/tokenizer.json"]
    tokenizers = [name for name in places if os.path.lexists(os.path.join(folder, name))]
    if not tokenizers:
        return []
    configs = ["config.json", "tokenizer_config.json", "sentence_bert_config.json"]
    names = [tokenizers[0], "modules.json", "config_sentence_transformers.json", *configs]
    try:
        modules = [module for module in os.listdir(folder) if not module.startswith(".")]
    except OSError as error:
        raise from_os_error(error, f'cannot read "{folder}"') from None
    names += [f"{module}/{name}" for module in modules for name in [*configs, "model.safetensors"]]
    names = [name for name in names if os.path.lexists(os.path.join(folder, name))]
    if len(names) > _MAX_HUB_FILES:
        raise Error(f'"{folder}" has more than {_MAX_HUB_FILES} configuration files', "too_large")
    return names


def _stamp(file: int | str) -> tuple[int, ...] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class ModelFiles:
    """Holds the files open, so that they can be loaded again after they were replaced or deleted."""

    fd = -1

    def __init__(self, source: ModelSource, may_be_folder: bool = False) -> None:
        self._hub_paths: dict[str, str] = {}
        self._held: dict[str, int] = {}
        self._path: str | None = None
        if isinstance(source, bytes | bytearray | memoryview):
            self.fd = _sealed_copy(source)
        elif isinstance(source, str | os.PathLike):
            path = os.fsdecode(source)
            if may_be_folder and os.path.isdir(path):
                self._hub_paths = {name: os.path.join(path, name) for name in _hub_names(path)}
                path = _find_graph(path)
            self.fd = _open_regular(path, path)
            # Not abspath(), which would collapse ".." after a link.
            self._path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        else:
            raise also(invalid(f"a model is a path or bytes, not {type(source).__name__}"), TypeError)
        self._stamp = _stamp(self.fd)
        self._external_stamps: dict[str, tuple[int, ...] | None] = {}  # By path, as first opened.

    def outline(self) -> Outline:
        if self.fd < 0:
            raise Error("the session is closed", "unavailable")
        try:
            return Outline(self.fd)
        except OSError as error:
            raise from_os_error(error, "cannot read the model") from None

    def read(self) -> bytes:
        return self.outline().content()

    def unchanged_source(self) -> str | bytes | None:
        """A path or bytes that give the content that was first opened, if there still are any."""
        if _stamp(self.fd) != self._stamp:
            return None
        stamps = {self._path: self._stamp, **self._external_stamps} if self._path else {}
        if stamps and all(_stamp(path) == stamp for path, stamp in stamps.items()):
            return self._path
        return None if self._external_stamps else self.read()

    def open_load(self, request_id: int, fields: bytes) -> tuple[bytes, list[int]]:
        """The frame that starts a load, and its descriptors, which the caller closes."""
        fields += b"".join(wire.field(wire.TAG_FILES, wire.terminated(name)) for name in self._hub_paths)
        frame = wire.frame(wire.LOAD, request_id, fields, 1 + len(self._hub_paths))
        fds = [_duplicate(self.fd)]
        try:
            for path in self._hub_paths.values():
                fds.append(_open_regular(path, path))
        except Error:
            close_all(fds)
            raise
        return frame, fds

    def open_external(self, names: Sequence[str]) -> list[int]:
        """The caller closes the descriptors."""
        if self._path is None:
            raise invalid(
                f'the model keeps data in the file "{names[0]}", so give its path and not its bytes'
            )
        fds: list[int] = []
        known = len(self._external_stamps)
        try:
            for name in names:
                if name not in self._held and len(self._held) < _MAX_HELD_FILES:
                    self._held[name] = _open_external(self._path, name)
                fds.append(
                    _duplicate(self._held[name]) if name in self._held else _open_external(self._path, name)
                )
                path = os.path.join(os.path.dirname(self._path), name)
                self._external_stamps.setdefault(path, _stamp(fds[-1]))
            # Data that is first opened after an update does not belong to the model that was opened before.
            if len(self._external_stamps) > known and _stamp(self._path) != self._stamp:
                raise invalid(
                    f'"{self._path}" changed while it was being read; load it again once it is complete'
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
