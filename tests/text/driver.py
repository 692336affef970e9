"""Runs text/ through the C programs beside this file, and compares it with Hugging Face's `tokenizers`."""

import io
import json
import struct
import subprocess
from dataclasses import dataclass

import numpy as np

from support.daemon_process import BUILD


class Refused(Exception):
    """The files did not load."""


def run_program(name, *arguments, stdin=b""):
    done = subprocess.run([BUILD / "tests/text" / name, *arguments], input=stdin, capture_output=True)
    if done.returncode == 2:
        raise Refused(done.stderr.decode(errors="replace"))
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


@dataclass
class Request:
    text: str | bytes
    pair: str | bytes | None = None
    max_tokens: int = 0
    left: bool = False
    special: bool = True

    def pack(self):
        texts = [each.encode() if isinstance(each, str) else each for each in (self.text, self.pair or "")]
        flags = (self.pair is not None) | (not self.special) << 1 | self.left << 2
        return struct.pack("4I", flags, self.max_tokens, *map(len, texts)) + b"".join(texts)


@dataclass
class Reply:
    error: str
    truncated: bool
    tokens: np.ndarray  # Rows of id, type id, special, start, stop.


def encode(path, requests, *flags):
    output = io.BytesIO(
        run_program("tokenize", path, *flags, stdin=b"".join(each.pack() for each in requests))
    )
    replies = []
    for _ in requests:
        error = output.readline().decode().strip()
        truncated, count = struct.unpack("2I", output.read(8))
        replies.append(
            Reply(error, bool(truncated), np.frombuffer(output.read(20 * count), "u4").reshape(-1, 5))
        )
    return replies


def byte_offsets(text):
    codes = np.frombuffer(text.encode("utf-32-le"), "u4")
    return np.concatenate([[0], np.cumsum(1 + np.searchsorted([0x80, 0x800, 0x10000], codes, "right"))])


def reference_rows(reference, request):
    texts = [text for text in (request.text, request.pair) if text is not None]
    reference.no_padding()
    reference.no_truncation()
    found = reference.encode(*texts, add_special_tokens=request.special)
    truncated = 0 < request.max_tokens < len(found)
    if truncated:
        reference.enable_truncation(request.max_tokens, direction="left" if request.left else "right")
        found = reference.encode(*texts, add_special_tokens=request.special)
    places = [byte_offsets(text) for text in texts]
    rows = [
        [id_, type_id, special, *((0, 0) if special else places[text or 0][list(span)].tolist())]
        for id_, type_id, special, span, text in zip(
            found.ids, found.type_ids, found.special_tokens_mask, found.offsets, found.sequence_ids
        )
    ]
    return rows, truncated


def assert_same(path, reference, requests, *flags):
    for request, reply in zip(requests, encode(path, requests, *flags)):
        assert (reply.error, reply.tokens.tolist(), reply.truncated) == (
            "",
            *reference_rows(reference, request),
        ), ascii(request)


def describe(folder, tokens=None, prompt=""):
    """The folder's description, with the embedding of `tokens` if they are given."""
    tokens = np.zeros((0, 0)) if tokens is None else tokens
    stdin = struct.pack("2I", *tokens.shape) + tokens.astype("f4").tobytes()
    return json.loads(run_program("describe", folder, prompt, stdin=stdin))
