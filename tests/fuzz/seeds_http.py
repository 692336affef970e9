"""Writes streams of HTTP requests. Usage: seeds_http.py DIR"""

import gzip
import sys
import zlib
from pathlib import Path

POST = b"POST /v2/models/m/infer HTTP/1.1\r\nInference-Header-Content-Length: 2\r\nExpect: 100-continue\r\n"
GET = (
    b"GET http://host/v2?a=b HTTP/1.0\r\nAuthorization: Bearer key\r\nConnection: keep-alive, upgrade\r\n\r\n"
)
CONTENT = b"{}" + b"tensor" * 50
BODIES = [
    (b"identity", b"{}"),
    (b"gzip", gzip.compress(CONTENT, mtime=0)),
    (b"deflate", zlib.compress(CONTENT)[2:-4]),
]

for encoding, body in BODIES:
    head = POST + b"Content-Encoding: " + encoding + b"\r\n"
    sized = head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    chunked = head + b"Transfer-Encoding: chunked\r\n\r\n%x;a=b\r\n%s\r\n0\r\nT: v\r\n\r\n" % (
        len(body),
        body,
    )
    Path(sys.argv[1], encoding.decode()).write_bytes(sized + GET + chunked)
