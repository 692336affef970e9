"""HTTP itself: framing, limits, clients that misbehave, access and draining."""

import gzip
import json
import signal
import socket
import zlib
from contextlib import ExitStack

import numpy as np
import pytest

from support.daemon_process import free_port
from support.observe import config_flags
from support.web import FOREVER, ONE, Wire, binary_request, call, factor_of, message, samples, tensor

DOUBLE = "/v2/models/double/infer"
COUNTER = "/v2/models/counter/infer"
BODY = json.dumps(ONE).encode()
IN_FLIGHT = 'inferd_requests_in_flight{model="counter",version="1"}'
CHUNKED_HEAD = f"POST {DOUBLE} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()

on_both_sockets = pytest.mark.parametrize("unix", [False, True], ids=["tcp", "unix"])


def wait_for_sample(daemon, series, value):
    daemon.wait_until(lambda: samples(daemon)[series] == value, f"{series} = {value}")


def chunks(data, size):
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    return b"".join(b"%x;ext=1\r\n%s\r\n" % (len(piece), piece) for piece in pieces)


@on_both_sockets
def test_pipelined_replies_keep_their_order(web, unix):
    requests = [message(DOUBLE, {"inputs": [tensor("x", [[n] * (1 + n % 3 * 900)])]}) for n in range(12)]
    with Wire(web, unix) as wire:
        wire.send(message("/absent") + b"".join(requests) + message("/v2", headers={"Connection": "close"}))
        assert wire.reply().status == 404
        assert [wire.reply().data[0] for _ in requests] == list(range(0, 24, 2))
        assert wire.reply().headers["connection"] == "close"
        assert wire.ends()


def test_a_byte_at_a_time(web):
    with Wire(web) as wire:
        for byte in message(DOUBLE, ONE) + CHUNKED_HEAD + chunks(BODY, 7) + b"0\r\nExpect: trailer\r\n\r\n":
            wire.send(bytes([byte]))
        assert wire.reply().data == wire.reply().data == [2]


def test_large_chunked_body(web):
    x = np.arange(100_000).reshape(1, -1)
    body = json.dumps({"inputs": [tensor("x", x)]}).encode()
    with Wire(web) as wire:
        assert wire.send(CHUNKED_HEAD + chunks(body, 5000) + b"0\r\n\r\n").reply().data == (2 * x[0]).tolist()


def test_expect_continue(web):
    with Wire(web) as wire:
        wire.send(message(DOUBLE, b"", {"Expect": "100-continue", "Content-Length": len(BODY)}))
        assert wire.reply().status == 100
        assert wire.send(BODY).reply().data == [2]
        wire.send(message(DOUBLE, b"", {"Expect": "100-continue", "Content-Length": 2**40}))
        assert wire.reply().fails(413, "http_max_body")


def test_head_and_older_or_newer_versions(web):
    upgrade = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    with Wire(web) as wire:
        assert wire.send(b"HEAD /v2 HTTP/1.1\r\n\r\n").reply(has_body=False).headers["content-length"] != "0"
        assert wire.send(message(DOUBLE, ONE, upgrade)).reply().data == [2]
        assert wire.send(message("http://test/v2/?query=1", headers=upgrade)).reply().status == 200
        reply = wire.send(b"GET /v2 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").reply()
        assert reply.headers["connection"] == "keep-alive"
        assert wire.send(b"GET /v2 HTTP/1.0\r\n\r\n").reply().status == 200
        assert wire.ends()


@pytest.mark.parametrize(
    ("data", "status", "fragment"),
    [
        (b"hello\r\n\r\n", 400, "malformed HTTP"),
        (b"\x16\x03\x01\x02\x00", 400, "TLS"),
        (message("/v2", headers={"X": "x" * 40_000}), 431, "32"),
        (b"\r\n" * 20_000, 431, "32"),
        (message(DOUBLE, BODY, {"Transfer-Encoding": "chunked"}), 400, "malformed HTTP"),
        (message(DOUBLE, BODY, {"content-length": 1}), 400, "malformed HTTP"),
        (CHUNKED_HEAD + b"zz\r\n", 400, "malformed HTTP"),
        (CHUNKED_HEAD.replace(b"chunked", b"gzip, chunked"), 501, "Transfer-Encoding"),
        (message(DOUBLE, BODY, {"Content-Encoding": "br"}), 415, "gzip and deflate"),
        (message(DOUBLE, BODY, {"Expect": "more"}), 417, "Expect"),
        (message(DOUBLE, BODY, {"Inference-Header-Content-Length": "-1"}), 400, "Inference-Header"),
        (message("/v2/repository/index", b" " * 70_000), 413, "route's limit"),
        (message("/v3", b"x" * 3_000_000), 404, "no route"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_request_is_told_why_and_closed(web, data, status, fragment):
    with Wire(web) as wire:
        assert wire.send(data).reply().fails(status, fragment)
        assert wire.ends()


def test_bad_paths(web):
    assert call(web, DOUBLE).headers["allow"] == "POST"
    assert call(web, "/v2/models/a%2").fails(400, "hex digits")
    assert call(web, "/v2/models/double%00x").fails(400, "zero byte")
    assert call(web, "/v2/models/" + "n" * 300).fails(400, "255 bytes")
    assert call(web, "/v2/models/double/versions/x").fails(400, "version")
    assert call(web, "/v2/models/%0d%0aX:%ff").fails(404, "\r\nX:")


def test_compressed_bodies(start_web):
    web = start_web("--http-max-body=1M")

    def post(body, encoding="gzip"):
        return call(web, DOUBLE, body, {"Content-Encoding": encoding})

    assert post(gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])).data == [2]
    assert post(zlib.compress(BODY)[2:-4], "deflate").data == [2]
    assert post(gzip.compress(BODY.ljust(2**20))).data == [2]
    assert post(gzip.compress(BODY.ljust(2**20 + 1))).fails(413, "inflates to more")
    assert post(gzip.compress(BODY)[:-5]).fails(400, "cannot inflate")
    assert post(b"").fails(400, "cannot inflate")
    with Wire(web) as wire:
        assert wire.send(CHUNKED_HEAD + chunks(b" " * 2**21, 4096)).reply().fails(413, "http_max_body")


def test_a_compressed_body_counts_once(start_web):
    body = gzip.compress(BODY.ljust(15 * 2**20), 0)
    assert call(start_web("--memory-limit=128M"), DOUBLE, body, {"Content-Encoding": "gzip"}).data == [2]


def test_time_limits(start_web):
    web = start_web("--http-header-timeout=1", "--http-body-timeout=1", "--http-idle-timeout=1")
    # Built first: on a busy machine it takes longer than a connection may stay silent.
    inputs = {"x": np.ones((8, 2**20), np.float32)}
    large = message(DOUBLE, *binary_request(inputs, parameters={"binary_data_output": True}))
    with ExitStack() as stack:
        silent, idle, head, body, deaf = (stack.enter_context(Wire(web)) for _ in range(5))
        assert idle.send(message("/v2")).reply().status == 200
        head.send(b"GET /v2 HTTP/1.1\r\nHost:")
        body.send(message(DOUBLE, BODY)[:-1])
        deaf.send(large)

        assert silent.ends()
        assert idle.ends()
        assert head.reply().fails(408, "http_header_timeout")
        assert body.reply().fails(408, "http_body_timeout")
        head.close()
        body.close()
        wait_for_sample(web, 'inferd_connections{protocol="http"}', 1)
    assert samples(web)['inferd_memory_bytes{use="messages"}'] == 0


def test_memory_follows_the_bytes_that_arrive(start_web):
    web = start_web("--memory-limit=128M")
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(Wire(web)).send(message(DOUBLE, b"{", {"Content-Length": 30 * 2**20}))
        assert factor_of(web, "double") == 2
        assert samples(web)['inferd_memory_bytes{use="messages"}'] < 16 * 2**20
    assert call(web, DOUBLE, b" " * 40 * 2**20).fails(413, "in transit")
    assert factor_of(web, "double") == 2


@on_both_sockets
@pytest.mark.parametrize("extra", [b"", message("/v2")], ids=["alone", "pipelined"])
def test_closing_cancels_the_request(web, unix, extra):
    with Wire(web, unix) as wire:
        wire.send(message(COUNTER, FOREVER))
        wait_for_sample(web, IN_FLIGHT, 1)
        wire.send(extra)
    wait_for_sample(web, IN_FLIGHT, 0)


@on_both_sockets
def test_a_half_closed_client_gets_its_reply(web, unix):
    with Wire(web, unix) as wire:
        wire.send(message(COUNTER, {**FOREVER, "parameters": {"timeout": 100_000}}) + message(DOUBLE, ONE))
        wire.socket.shutdown(socket.SHUT_WR)
        assert wire.reply().fails(504, "deadline")
        assert wire.reply().data == [2]
        assert wire.ends()


def test_clients_that_leave_at_any_point_leak_nothing(web):
    request = message(DOUBLE, {"inputs": [tensor("x", np.ones((40, 500)))]})
    for length in [*range(1, 120, 7), len(request) // 2, *[len(request)] * 20]:
        with Wire(web) as wire:
            wire.send(request[:length])
    wait_for_sample(web, 'inferd_connections{protocol="http"}', 1)
    held = samples(web)
    assert held['inferd_memory_bytes{use="messages"}'] == held['inferd_memory_bytes{use="tensors"}'] == 0


def test_overload_is_answered_at_once(start_web):
    web = start_web("--max-queue-requests=1", "--max-connections=4")
    with Wire(web) as busy, Wire(web) as second:
        busy.send(message(COUNTER, FOREVER))
        web.wait_until(
            lambda: f"{IN_FLIGHT} 1".encode() in second.send(message("/metrics")).reply().body, "a run"
        )
        reply = second.send(message(COUNTER, FOREVER)).reply()
        assert (reply.status, reply.json["code"], reply.headers["retry-after"]) == (503, "overloaded", "1")
        with Wire(web), Wire(web):
            assert call(web, "/v2").fails(503, "max_connections")


def test_loading_over_tcp_needs_http_admin(start_web, web, models):
    guarded = start_web()
    for action in ("unload", "load"):
        path = f"/v2/repository/models/double/{action}"
        assert call(guarded, path, b"").fails(403, "--http-admin")
        assert call(guarded, path, b"", unix=True).status == 200
    for name in (f"..%2F{models.name}%2Fdouble", str(models / "double.onnx").replace("/", "%2F")):
        assert call(web, f"/v2/repository/models/{name}/load", b"").fails(404, "under --models")


def test_failures_start_with_tritons_words(web):
    assert call(web, "/v2/models/absent/infer", ONE).fails(404, 'Request for unknown model: model "absent"')
    late = {**FOREVER, "parameters": {"timeout": 1000}}
    assert call(web, COUNTER, late).fails(504, "Request timeout expired")


def test_a_reload_takes_rights_from_open_connections_too(start_web, tmp_path):
    web = start_web(*config_flags(tmp_path, http_admin=True))
    load = message("/v2/repository/models/double/load", b"")
    with Wire(web) as wire:
        assert wire.send(load).reply().status == 200
        config_flags(tmp_path, http_admin=False)
        web.process.send_signal(signal.SIGHUP)
        web.wait_for_log("reloaded")
        assert wire.send(load).reply().fails(403, "--http-admin")


def test_the_key_guards_all_but_health(start_web, tmp_path):
    key_file = tmp_path / "key"
    key_file.write_bytes(b"\xef\xbb\xbfsesame\r\n")
    web = start_web("--http-key-file", key_file)

    def status_with(value, path="/v2"):
        return call(web, path, headers={"Authorization": value}).status

    for path in ("/v2/health/live", "/v2/health/ready", "/v2/models/double/ready"):
        assert call(web, path).status == 200
    for path in ("/v2", "/metrics", "/v2/models/double", "/absent"):
        assert call(web, path).headers["www-authenticate"] == "Bearer"
    assert call(web, DOUBLE, ONE).status == 401
    assert "double" not in call(web, "/v2/models/duble/ready").json["error"]
    assert [status_with(each) for each in ("Bearer sesam", "Bearer sesame1", "Basic sesame", "Bearer")] == [
        401
    ] * 4
    assert status_with("Bearer sesame") == status_with("bearer  sesame ") == 200
    assert call(web, "/v2", unix=True).status == 200

    key_file.write_text("rotated")
    web.process.send_signal(signal.SIGHUP)
    web.wait_until(lambda: status_with("Bearer rotated") == 200, "the new key")
    assert status_with("Bearer sesame") == 401
    assert "sesame" not in web.log()


def test_listening_beyond_loopback_without_a_key_warns(start_daemon, web):
    daemon = start_daemon("--http", f"0.0.0.0:{free_port()}")
    daemon.wait_for_log("--http-key-file")
    assert "--http-key-file" not in web.log()


def test_ipv6(start_daemon):
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as probe:
            port = probe.getsockname()[1]
    except OSError:
        pytest.skip("this host has no IPv6 loopback")
    start_daemon("--http", f"[::1]:{port}").wait_for_log("ready")
    with socket.create_connection(("::1", port)) as connection:
        connection.sendall(message("/v2/health/live"))
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def test_draining(start_web):
    web = start_web("--drain-delay=600")
    with Wire(web) as idle, Wire(web) as uploading:
        assert idle.send(message("/v2")).reply().status == 200
        uploading.send(message(DOUBLE, BODY)[:-1])
        web.process.send_signal(signal.SIGTERM)
        web.wait_until(lambda: call(web, "/v2/health/ready").status == 503, "unreadiness")
        assert call(web, "/v2/health/live").status == 200
        assert factor_of(web, "double") == 2

        web.process.send_signal(signal.SIGTERM)
        assert idle.ends()
        reply = uploading.send(BODY[-1:]).reply()
        assert (reply.data, reply.headers["connection"]) == ([2], "close")
    assert web.wait_exit() == 0
