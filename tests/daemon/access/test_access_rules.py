"""Who may do what, with real and distinct user ids."""

import os
import stat

import numpy as np
import pytest

import inferd
from inferd import _wire as wire
from support.observe import config_flags, refused, wait_for_stat
from support.users import ALICE, BOB, MEMBERS, connect, connect_raw
from support.web import samples
from support.workloads import FOREVER, Perceptron, adder, counter

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="changing the user id needs root")

ADMINS = 61101
X = {"x": np.zeros(1, np.float32)}


@pytest.fixture
def start(start_daemon, tmp_path):
    def start_with(**settings):
        flags = config_flags(tmp_path, socket_group=str(MEMBERS), admin_group=str(ADMINS), **settings)
        daemon = start_daemon(*flags)
        daemon.directory.chmod(0o755)
        return daemon

    return start_with


def test_the_socket_is_open_only_to_its_group(start):
    daemon = start()
    file = os.stat(daemon.socket)
    assert (stat.S_IMODE(file.st_mode), file.st_gid) == (0o660, MEMBERS)
    assert connect(daemon, ALICE).ready()
    with refused("permission_denied"):
        connect(daemon, ALICE, groups=())


def test_a_member_infers_but_changes_no_public_name(start, tmp_path):
    (tmp_path / "public.onnx").write_bytes(adder(1))
    daemon = start(models=[str(tmp_path)])
    alice, bob = connect(daemon, ALICE), connect(daemon, BOB)
    assert alice.infer("public", X)["y"] == 1
    with refused("permission_denied", str(ALICE)):
        alice.unload("public")
    with refused("permission_denied"):
        alice.load("public")

    assert alice.load("public", adder(2))["scope"] == "private"
    assert (alice.infer("public", X)["y"], bob.infer("public", X)["y"]) == (2, 1)
    alice.unload("public")
    assert alice.infer("public", X)["y"] == 1


def test_the_admin_group_changes_public_names(start):
    daemon = start()
    admin, bob = connect(daemon, ALICE, (MEMBERS, ADMINS)), connect(daemon, BOB)
    assert admin.load("shared", adder())["scope"] == "public"
    assert bob.infer("shared", X)["y"] == 1
    admin.unload("shared")


def test_a_member_sees_only_their_own_callers_and_private_models_share_a_series(start):
    daemon = start()
    alice, bob, admin = (
        connect(daemon, ALICE),
        connect(daemon, BOB),
        connect(daemon, 61003, (MEMBERS, ADMINS)),
    )
    alice.load("secret", adder(1))
    alice.infer("secret", X)
    assert [(user["uid"], user["requests"]) for user in alice.stats()["users"]] == [(ALICE, 1)]
    assert [(user["uid"], user["requests"]) for user in bob.stats()["users"]] == [(BOB, 0)]
    assert {user["uid"] for user in admin.stats()["users"]} >= {ALICE, BOB}
    series = samples(daemon)
    assert series['inferd_request_duration_seconds_count{model="(private)",version=""}'] == 1
    assert "secret" not in "".join(series)


def test_a_private_model_is_hidden_from_others_and_even_from_root(start):
    daemon = start()
    connect(daemon, ALICE).load("secret", adder())
    assert connect(daemon, ALICE).infer("secret", X)["y"] == 1
    for other in (connect(daemon, BOB), daemon.client()):
        assert other.models() == other.stats()["models"] == []
        for attempt in (other.info, other.unload, lambda name, other=other: other.infer(name, X)):
            with refused("not_found"):
                attempt("secret")
        with pytest.raises(inferd.Error) as caught:
            other.info("secreT")
        assert "secret" not in str(caught.value)


def test_a_private_name_that_hides_a_public_one_says_so(start):
    daemon = start()
    daemon.client().load("m", adder())
    with pytest.warns(UserWarning, match='"m": hides the public model'):
        assert "hides the public model" in connect(daemon, ALICE).load("m", adder())["warning"]
    assert [each["warning"] for each in connect(daemon, BOB).models()] == [""]


def test_users_share_a_sessions_weights_but_its_identity_alone_opens_nothing(start, tmp_path):
    daemon = start()
    (tmp_path / "model.onnx").write_bytes(Perceptron().file)
    with (
        connect_raw(daemon, ALICE) as alice,
        connect_raw(daemon, BOB) as bob,
        daemon.client() as root,
        (tmp_path / "model.onnx").open("rb") as file,
    ):
        opened = alice.call(wire.LOAD, descriptors=[file.fileno()])
        identity = wire.field(wire.TAG_IDENTITY, *opened.fields(wire.TAG_IDENTITY))
        assert alice.call(wire.LOAD, identity).code == "ok"
        assert bob.call(wire.LOAD, identity).code == "not_found"
        cache = root.stats()["weights_cache"]
        assert bob.call(wire.LOAD, identity, [file.fileno()]).code == "ok"
        alice.close()
        wait_for_stat(daemon, root, "connections", "open", 2)
        assert root.stats()["weights_cache"] == cache
        bob.close()
        wait_for_stat(daemon, root, "weights_cache", "entries", 0)


def test_one_users_limits_do_not_touch_another(start):
    daemon = start(users={str(ALICE): {"connections": 2, "models": 1, "queue_requests": 4}})
    alice, bob = connect(daemon, ALICE), connect(daemon, BOB)
    for client in (alice, bob):
        client.load("counter", counter())
    with refused("too_large", "1 models", str(ALICE)):
        alice.load("second", adder())
    bob.load("second", adder())

    with connect_raw(daemon, ALICE) as flooder, connect_raw(daemon, ALICE) as surplus:
        assert (surplus.hello.code, surplus.is_closed_by_daemon()) == ("overloaded", True)
        assert "2 connections" in surplus.hello.text
        for _ in range(3):
            flooder.submit("counter", FOREVER)
        assert flooder.receive().code == "overloaded"
        assert bob.infer("counter", {"x": np.array(3)})["y"] == 3


def test_a_priority_cap_keeps_a_user_from_going_first(start):
    daemon = start(threads=1, users={str(ALICE): {"priority_cap": 6}})
    with daemon.client() as root, connect_raw(daemon, ALICE) as alice:
        root.load("counter", counter())
        alice.submit("counter", FOREVER, wire.priority_field(1))
        wait_for_stat(daemon, root, "requests", "running", 1)
        result = connect(daemon, BOB).infer("counter", {"x": np.array(200_000)})
    # Uncapped, Alice would leave Bob one part in twenty.
    assert result.queue_time < 4 * result.compute_time
