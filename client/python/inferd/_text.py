"""The requests of embed() and rerank(), for the blocking and the asyncio client alike."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from . import _wire as wire
from ._channel import Reply
from ._dtypes import Array
from ._errors import Error, invalid, name_model

_MAX_TEXTS = 16384
_MAX_BYTES = 32 << 20
_UINT8, _UINT32 = 2, 12
_WHOLE, _NORMALIZE, _RAW_SCORES = 1, 2, 4


def _encode(text: object, which: str) -> bytes:
    if not isinstance(text, str):
        raise invalid(f"{which} is {type(text).__name__}, not str")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise invalid(f"{which} is not valid text: it has a lone surrogate at {error.start}") from None


def _with_texts(fields: bytes, texts: list[bytes]) -> bytes:
    """Inline data follows the fields, so it has to be laid out from the frame's start."""
    lengths, content = struct.pack(f"<{len(texts)}I", *map(len, texts)), b"".join(texts)
    fields_end = wire.HEADER.size + len(fields) + 2 * wire.tensor_field_size("", [0]) + wire.FIELD.size
    lengths_at = wire.align(fields_end)
    content_at = wire.align(lengths_at + len(lengths))
    for dtype, count, offset in (_UINT32, len(texts), lengths_at), (_UINT8, len(content), content_at):
        fields += wire.tensor_field(wire.TAG_TENSORS, "", wire.PLACE_INLINE, dtype, [count], offset=offset)
    head = fields.ljust(lengths_at - wire.HEADER.size, b"\0")
    return head + lengths.ljust(content_at - lengths_at, b"\0") + content


@dataclass
class TextRequest:
    """A list of texts beyond what one request holds goes as several, one after the other."""

    kind: int
    model: str
    fields: bytes
    query: list[bytes]
    texts: list[bytes]
    is_single: bool
    _start: int = 0

    def parts(self, timeout: float | None) -> Iterator[bytes]:
        fields = self.fields + (b"" if timeout is None else wire.timeout_field(timeout))
        size = 0
        for index, text in enumerate(self.texts):
            if index - self._start == _MAX_TEXTS or (size and size + len(text) > _MAX_BYTES):
                yield _with_texts(fields, self.query + self.texts[self._start : index])
                self._start, size = index, 0
            size += len(text)
        yield _with_texts(fields, self.query + self.texts[self._start :])

    @contextlib.contextmanager
    def naming_failures(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            name_model(error, self.model)
            if self._start:
                error.args = (f"{error} (counting from text {self._start})",)
            raise

    def result(self, replies: list[Reply]) -> Array:
        arrays = [array for reply in replies for array in reply.tensors.values()]
        whole: Array = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        return whole[0] if self.is_single else whole


def _encode_all(texts: Iterable[str]) -> list[bytes]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise invalid(f"the texts are a list of str, not {type(texts).__name__}")
    return [_encode(text, f"text {index}") for index, text in enumerate(texts)]


def embed_request(
    model: str,
    fields: bytes,
    texts: str | Iterable[str],
    prompt_name: str | None,
    dimensions: int | None,
    normalize: bool,
    truncate: bool,
) -> TextRequest:
    fields += wire.number_field(wire.TAG_TEXT_FLAGS, _WHOLE * (not truncate) | _NORMALIZE * bool(normalize))
    if prompt_name is not None:
        fields += wire.field(wire.TAG_PROMPT_NAME, wire.terminated(prompt_name))
    if dimensions is not None:
        width = wire.whole_number("dimensions", dimensions, 1, 2**31 - 1)
        fields += wire.number_field(wire.TAG_DIMENSIONS, width)
    encoded = _encode_all([texts] if isinstance(texts, str) else texts)
    return TextRequest(wire.EMBED, model, fields, [], encoded, isinstance(texts, str))


def rerank_request(
    model: str, fields: bytes, query: str, texts: Iterable[str], raw_scores: bool, truncate: bool
) -> TextRequest:
    fields += wire.number_field(wire.TAG_TEXT_FLAGS, _WHOLE * (not truncate) | _RAW_SCORES * bool(raw_scores))
    return TextRequest(wire.RERANK, model, fields, [_encode(query, "the query")], _encode_all(texts), False)
