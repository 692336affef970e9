"""Deadlines, cancellation, the key, quotas, flow control and draining."""

import gzip
import json
import random
import re
import signal
import time
from contextlib import ExitStack, suppress

import grpc
import numpy as np
import pytest
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

from support.grpc_calls import Http2, Replies, address, fails, framed, inputs_of, request_of, streaming
from support.observe import config_flags, is_sanitized
from support.small_models import FOREVER
from support.web import Wire, samples

X = np.float32([1, 2])
GOOD = framed(request_of("twice", x=X))
ENDLESS = {"trips": np.asarray(FOREVER["trips"]).reshape(1)}
SERVING, NOT_SERVING, SERVICE_UNKNOWN = b"\x08\x01", b"\x08\x02", b"\x08\x03"
MIB = 2**20


def counter(daemon, name, **labels):
    series = samples(daemon).items()
    wanted = [f"inferd_{name}{{", *(f'{label}="{value}"' for label, value in labels.items())]
    return sum(value for key, value in series if all(part in key for part in wanted))


def wait_for_runs(daemon, count):
    daemon.wait_until(
        lambda: counter(daemon, "requests_in_flight", model="counter") == count, f"{count} runs"
    )


def health(channel, service=""):
    return channel.unary_unary("/grpc.health.v1.Health/Check")(b"\n%c%s" % (len(service), service.encode()))


@pytest.mark.parametrize("options", [{"timeout": 50_000}, {"client_timeout": 0.2}], ids=["parameter", "call"])
def test_a_deadline_stops_the_run(web, stock, options):
    with fails("DEADLINE_EXCEEDED"):
        stock.infer("counter", inputs_of(**ENDLESS), **options)
    wait_for_runs(web, 0)


def test_the_daemon_keeps_a_calls_deadline_itself(web):
    before = counter(web, "request_errors_total", model="counter", code="deadline_exceeded")
    with Http2(web) as client:
        outcome = client.call(framed(request_of("counter", **ENDLESS)), headers={"grpc-timeout": "200m"})
        assert outcome.fails("DEADLINE_EXCEEDED", "Request timeout expired")
        idle = client.open("ModelStreamInfer", {"grpc-timeout": "1m"})
        assert client.outcome(idle).fails("DEADLINE_EXCEEDED", "deadline")
        wait_for_runs(web, 0)
    assert counter(web, "request_errors_total", model="counter", code="deadline_exceeded") == before + 1


def test_cancelling_a_call_a_stream_or_a_connection_stops_its_runs(web, stock):
    pending = stock.async_infer("counter", inputs_of(**ENDLESS), Replies())
    wait_for_runs(web, 1)
    pending.cancel()
    wait_for_runs(web, 0)
    with streaming(stock):
        for _ in range(3):
            stock.async_stream_infer("counter", inputs_of(**ENDLESS))
        wait_for_runs(web, 3)
    wait_for_runs(web, 0)
    with Http2(web) as client:
        client.send(client.open(), framed(request_of("counter", **ENDLESS)))
        wait_for_runs(web, 1)
    wait_for_runs(web, 0)


def test_priority_timing_and_the_request_log(start_web, connect, tmp_path):
    log, trace = tmp_path / "log", "4bf92f3577b34da6a3ce929d0e0e4736"
    daemon = start_web("--threads=1", "--request-log", log, "--http-max-body=1M")
    client = connect(daemon)
    headers = {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    slow = client.async_infer("counter", inputs_of(**ENDLESS), Replies(), priority=9, request_id="slow")
    wait_for_runs(daemon, 1)
    trips = inputs_of(trips=np.int64([5000]))
    times = (
        client.infer("counter", trips, priority=1, request_id="urgent", headers=headers)
        .get_response()
        .parameters
    )
    slow.cancel()
    with streaming(client, headers=headers) as replies:
        client.async_stream_infer("absent", inputs_of(x=X), request_id="streamed")
        replies.get()
    with Http2(daemon) as raw:
        told = raw.call(GOOD, headers={"x-request-id": "named"}).headers
        raw.call(b"\0\x7f\0\0\0", headers={"x-request-id": "huge"})
    assert told["x-request-id"] == "named"
    assert re.fullmatch(r"queue;dur=[\d.]+, compute;dur=[\d.]+", told["server-timing"])

    daemon.wait_until(lambda: log.read_text().count("\n") == 5, "five lines")
    lines = {line["id"]: line for line in map(json.loads, log.read_text().splitlines())}
    assert {name: line["status"] for name, line in lines.items()} == {
        "slow": "cancelled",
        "urgent": "ok",
        "streamed": "not_found",
        "named": "ok",
        "huge": "too_large",
    }
    urgent = lines["urgent"]
    assert [urgent[key] for key in ("protocol", "priority", "address")] == ["grpc", 1, "127.0.0.1"]
    assert urgent["trace_id"] == lines["streamed"]["trace_id"] == trace
    assert times["compute_us"].int64_param > 0
    for part in ("queue", "compute"):
        assert times[f"{part}_us"].int64_param == pytest.approx(1000 * urgent[f"{part}_ms"], abs=1.5)


def test_each_request_has_one_line_however_it_ends(start_web, tmp_path):
    log = tmp_path / "log"
    with Http2(daemon := start_web("--request-log", log)) as client:
        stream = client.open("ModelStreamInfer", {"x-request-id": "huge"})
        late = client.open(headers={"x-request-id": "late", "grpc-timeout": "200m"})
        client.outcome(client.send(late, GOOD[:-1], end=False))
        left = client.send(client.open(headers={"x-request-id": "left"}), GOOD[:-1], end=False)
        client.session.reset_stream(left)
        client.session.reset_stream(client.open("ModelStreamInfer", {"x-request-id": "idle"}))
        client.call(GOOD * 2, headers={"x-request-id": "double"})
        client.outcome(client.send(stream, b"\0\x7f\0\0\0"))
    daemon.stop()
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(line["id"], line["status"]) for line in lines] == [
        ("late", "deadline_exceeded"),
        ("left", "cancelled"),
        ("double", "ok"),
        ("huge", "too_large"),
    ]
    assert lines[-1]["total_ms"] < lines[0]["total_ms"], "a message is not as old as its stream"


def test_the_key_guards_all_but_health(start_web, connect, tmp_path):
    key = tmp_path / "key"
    key.write_text("the-first-key-of-this-test")
    daemon = start_web("--http-key-file", key)
    client, bearer = connect(daemon), {"authorization": f"Bearer {key.read_text()}"}
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("twice")
    with grpc.insecure_channel(address(daemon)) as channel:
        assert (health(channel), health(channel, "absent")) == (SERVING, NOT_SERVING)
    for headers in (None, {"authorization": "Bearer wrong"}):
        with fails("UNAUTHENTICATED", "Bearer KEY"):
            client.infer("twice", inputs_of(x=X), headers=headers)
    with fails("UNAUTHENTICATED"):
        client.get_model_repository_index()
    with fails("PERMISSION_DENIED"):
        client.unload_model("twice", headers=bearer)
    assert connect(daemon, unix=True).infer("twice", inputs_of(x=X)).as_numpy("y").tolist() == [2, 4]

    with streaming(client, headers=bearer) as replies:
        client.async_stream_infer("twice", inputs_of(x=X))
        assert replies.get().as_numpy("y").tolist() == [2, 4]
        key.write_text("the-second-key-of-this-test")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("reloaded")
        client.async_stream_infer("twice", inputs_of(x=X))
        assert "UNAUTHENTICATED" in replies.get().status()


def test_the_standard_health_service(channel, stock):
    assert health(channel) == health(channel, "inference.GRPCInferenceService") == SERVING
    with fails("NOT_FOUND", "absent"):
        health(channel, "absent")
    watch = channel.unary_stream("/grpc.health.v1.Health/Watch")
    assert next(watch(b"\n\x06absent")) == SERVICE_UNKNOWN
    changes = watch(b"\n\x04pair")
    assert next(changes) == SERVING
    stock.unload_model("pair")
    assert next(changes) == NOT_SERVING
    stock.load_model("pair")
    assert next(changes) == SERVING


def test_a_watch_keeps_little_of_its_message(start_web):
    daemon = start_web()
    headers = {":path": "/grpc.health.v1.Health/Watch", "grpc-encoding": "gzip"}
    many_names = framed(gzip.compress(b"\n\0" * 30_000), 1)
    with Http2(daemon) as client:
        before = daemon.rss_bytes()
        watches = [client.send(client.open(headers=headers), many_names) for _ in range(100)]
        client.wait_until(lambda: all(client.outcomes[watch].data == framed(SERVING) for watch in watches))
        assert daemon.rss_bytes() - before < 8 * MIB or is_sanitized(daemon)


def test_a_long_name_matches_no_model(stock):
    assert not stock.is_model_ready("twice" + "é" * 9999)
    with fails("NOT_FOUND", "twiceé"):
        stock.get_model_metadata("twice" + "é" * 9999)


def test_a_requests_names_count_as_its_callers_memory(start_web):
    daemon = start_web()
    many_names = b"\n\0" * 200_000 + request_of("counter", **ENDLESS).SerializeToString()
    with Http2(daemon) as client:
        client.send(client.open(), framed(many_names))
        wait_for_runs(daemon, 1)
        users = json.loads(daemon.ctl("stats", "--json", check=True).stdout)["users"]
    assert next(user for user in users if user["uid"] is None)["memory_bytes"] > 3 * MIB


def test_a_compressed_message_counts_once(start_web):
    request = request_of("absent", x=np.ones(16 * MIB, np.uint8)).SerializeToString()
    with Http2(start_web("--memory-limit=128M")) as client:
        outcome = client.call(framed(gzip.compress(request, 0), 1), headers={"grpc-encoding": "gzip"})
        assert outcome.fails("NOT_FOUND", "absent")


def test_a_message_may_fill_the_quota_and_health_is_still_told(start_web):
    with Http2(start_web("--memory-limit=128M")) as client:
        large = client.send(client.open(), b"\0" + (28 * MIB).to_bytes(4, "big") + bytes(MIB // 2), end=False)
        assert client.call(framed(b"\n\x05twice"), "ModelReady").data == framed(b"\x08\x01")
        assert not client.outcomes[large].headers


def test_a_full_queue_is_unavailable(start_web, connect, tmp_path):
    daemon = start_web(*config_flags(tmp_path, max_queue_requests=2))
    client, replies = connect(daemon), Replies()
    pending = [client.async_infer("counter", inputs_of(**ENDLESS), replies) for _ in range(3)]
    assert re.search("UNAVAILABLE.*Exceeds maximum queue size", str(replies.get()))
    for each in pending:
        each.cancel()


def test_open_calls_are_limited(start_web, tmp_path):
    daemon = start_web(*config_flags(tmp_path, user_defaults={"queue_requests": 2}))
    with Http2(daemon) as client:
        *idle, surplus = (client.open("ModelStreamInfer") for _ in range(8))
        assert client.outcome(surplus).fails("UNAVAILABLE", "limit of 8 open gRPC calls")
        assert client.outcome(client.send(idle[0], b"")).headers["grpc-status"] == "0"
        assert client.call(GOOD).output.tolist() == [2, 4]


def test_a_connection_past_the_limit_is_told_why(start_daemon, connect, tmp_path):
    daemon = start_daemon(*config_flags(tmp_path, max_connections=4), http=True)
    with ExitStack() as opened:
        for _ in range(4):
            opened.enter_context(Http2(daemon))
        with fails("UNAVAILABLE", "max_connections"):
            connect(daemon).is_server_live()


def test_messages_wait_for_memory_behind_a_closed_window(start_web):
    daemon = start_web("--memory-limit=128M")
    values = np.ones(9 * MIB // 4, np.float32)
    message = framed(request_of("twice", x=values))
    with Http2(daemon) as client:
        first = client.send(client.open(), message[:-1], end=False)
        second = client.open()
        rest = client.offer(second, message)
        client.settle()
        client.settle()
        assert (len(message) - len(rest), client.session.local_flow_control_window(second)) == (MIB, 0)
        assert client.call(GOOD).output.tolist() == [2, 4]
        client.send(first, message[-1:])
        client.send(second, rest)
        for stream in (first, second):
            np.testing.assert_array_equal(client.outcome(stream).output, 2 * values)


def test_a_burst_of_twice_the_memory_limit_is_served(start_web, connect):
    daemon = start_web("--memory-limit=128M")
    client, inputs = connect(daemon), inputs_of(x=np.ones(MIB, np.float32))
    replies = Replies()
    for _ in range(12):
        client.async_infer("float32", inputs, replies)
    assert [replies.get().as_numpy("y").size for _ in range(12)] == [MIB] * 12
    with streaming(client) as replies:
        for _ in range(52):
            client.async_stream_infer("float32", inputs)
        assert [replies.get().as_numpy("y").size for _ in range(52)] == [MIB] * 52
    with fails("RESOURCE_EXHAUSTED", "memory_limit"):
        client.infer("float32", inputs_of(x=np.ones(9 * MIB, np.float32)))


def test_a_stalled_client_gives_way_to_one_that_needs_its_memory(start_web, connect):
    daemon = start_web("--memory-limit=128M")
    with Http2(daemon) as staller:
        staller.send(staller.open(), b"\0" + (27 * MIB).to_bytes(4, "big") + bytes(MIB // 2), end=False)
        staller.settle()
        assert connect(daemon).is_server_live()
        assert (
            connect(daemon).infer("float32", inputs_of(x=np.ones(MIB, np.float32))).as_numpy("y").size == MIB
        )
        assert "stalled" in daemon.log()


def test_slow_clients_run_out_of_time(start_web, tmp_path):
    limits = {f"http_{part}_timeout": 0.3 for part in ("header", "body", "idle")}
    daemon = start_web(*config_flags(tmp_path, **limits))
    with Wire(daemon) as hesitant, Http2(daemon, reads=False) as client:
        hesitant.send(b"PR")
        unfinished = client.send(client.open(), GOOD[:-1], end=False)
        unread = client.send(client.open(), framed(request_of("twice", x=np.ones(MIB // 8, np.float32))))
        assert client.outcome(unfinished).fails("DEADLINE_EXCEEDED", "http_body_timeout")
        assert client.outcome(unread).was_reset
        client.wait_until(lambda: client.outcomes[unfinished].was_reset)
        client.wait_until(lambda: client.is_closed)
        with suppress(ConnectionResetError):
            assert hesitant.ends()


def test_a_preface_that_comes_in_pieces(web):
    client = Http2(web)
    for piece in (1, 2):
        client.wire.send(client.session.data_to_send(piece))
        time.sleep(0.03)
    with client:
        assert client.call(GOOD).output.tolist() == [2, 4]


def test_a_flood_of_resets_ends_its_connection(web):
    with Http2(web) as client:
        assert client.session.remote_settings.max_concurrent_streams == 1024
        for _ in range(1500):
            client.session.reset_stream(client.open())
        client.wait_until(lambda: client.is_closed)
        assert client.session.state_machine.state.name == "CLOSED"


def test_clients_that_break_off_anywhere_leave_nothing(start_web):
    daemon, chance = start_web("--memory-limit=128M"), random.Random(0)
    requests = [request_of("twice", x=np.ones(size, np.float32)) for size in (1, 2**15, 2**19)]
    messages = [
        *map(framed, requests),
        framed(request_of("counter", **ENDLESS)),
        framed(b"\n\x05twice"),
        b"\7" * 5,
    ]
    methods = ["ModelInfer", "ModelStreamInfer", "ModelStreamInfer", "ModelConfig", "RepositoryIndex"]
    for _ in range(25):
        with Http2(daemon, reads=chance.random() < 0.5) as client:
            for _ in range(12):
                deadline = chance.choice([{}, {"grpc-timeout": f"{chance.randrange(20)}m"}])
                stream = client.open(chance.choice(methods), deadline)
                data = b"".join(chance.choices(messages, k=chance.randrange(1, 4)))
                client.offer(stream, data[: chance.choice([len(data), chance.randrange(len(data))])])
                chance.choice([client.session.end_stream, client.session.reset_stream, int])(stream)
                if chance.random() < 0.3:
                    client.settle()
    wait_for_runs(daemon, 0)
    daemon.wait_until(lambda: not counter(daemon, "connections", protocol="grpc"), "no connections")
    assert counter(daemon, "memory_bytes", use="messages") < 2**16
    with Http2(daemon) as client:
        whole_quota = np.ones(27 * MIB, np.uint8)
        assert client.call(framed(request_of("absent", x=whole_quota))).fails("NOT_FOUND", "absent")


def test_draining_finishes_calls_and_ends_streams(start_web, connect):
    daemon = start_web("--drain-delay=60")
    client, unary = connect(daemon), Replies()
    with grpc.insecure_channel(address(daemon)) as channel, streaming(client) as replies:
        changes = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(changes) == SERVING
        daemon.process.terminate()
        assert next(changes) == NOT_SERVING
        assert not client.is_server_ready()
        assert GRPCInferenceServiceStub(channel).ModelInfer(request_of("twice", x=X)).outputs

        client.async_infer("counter", inputs_of(**ENDLESS), unary, timeout=1_000_000)
        client.async_stream_infer("counter", inputs_of(**ENDLESS), timeout=1_000_000)
        wait_for_runs(daemon, 2)
        daemon.process.terminate()
        assert "Request timeout expired" in unary.get().message()
        assert "Request timeout expired" in replies.get().message()
        assert re.search("UNAVAILABLE.*draining", str(replies.get()))
        with fails("UNAVAILABLE", "draining"):
            next(changes)
        assert daemon.wait_exit() == 0
    assert "cancelling" not in daemon.log()
