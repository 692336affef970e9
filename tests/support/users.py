"""Connections of other users. Changing the user id needs root."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import inferd
from support.daemon_process import Daemon
from support.raw_client import RawClient

ALICE, BOB, MEMBERS = 61001, 61002, 61100


@contextmanager
def acting_as(uid: int, groups: Sequence[int] = (MEMBERS,)) -> Iterator[None]:
    """The kernel notes a peer's credentials when it connects."""
    own_gid, own_groups = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)


def connect(daemon: Daemon, uid: int, groups: Sequence[int] = (MEMBERS,)) -> inferd.Client:
    with acting_as(uid, groups):
        return inferd.Client(socket=daemon.socket)


def connect_raw(daemon: Daemon, uid: int) -> RawClient:
    with acting_as(uid):
        return RawClient(daemon.socket)
