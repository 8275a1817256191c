"""Passes a unique id through PyTorch's store.

A store can outlive a group, as torchrun's does over restarts, so a fixed key might
hold an old id. Instead each rank draws a new ticket, and rank 0 answers tickets.

A request holds a new public key, and its answer holds the id encrypted to that key.
So the id's secret is never in the store, which may keep all that was ever set.

Rank 0 opens no port at first. Its answers then name a probe, which is an abstract socket
of its own. A rank that cannot reach the probe is on another host, and says so in a second
request. Rank 0 then opens a port, and answers with the id for all hosts and no probe.
"""

import contextlib
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator

from torch._C._distributed_c10d import Store

from .. import _comm
from .._handle import Handle, Params, c_params
from .._library import Error, check, load
from .._spec import Code
from . import _ids

_CONNECT_TIMEOUT = "GOCCL_CONNECT_TIMEOUT"
GROUP_TIMEOUT = "the process group's timeout= in PyTorch"


def _pauses() -> Iterator[float]:
    pause = 0.00005
    while True:
        yield pause
        pause = min(1.25 * pause, 0.2)


def _take(store: Store, key: str) -> tuple[bytes, str]:
    """Read and delete a request or an answer. Each is some bytes and the name of a probe, which may be empty."""
    data, _, probe = store.get(key).decode().partition(" ")
    with contextlib.suppress(RuntimeError):  # not every store can
        store.delete_key(key)
    return bytes.fromhex(data), probe


class _IdServer(threading.Thread):
    """Answers tickets while rank 0 is in init."""

    def __init__(self, store: Store, local_id: bytes, params: Params) -> None:
        super().__init__(name="goccl rendezvous", daemon=True)
        self._store, self._id, self._params = store, local_id, params
        self._probe = f"goccl/probe/{secrets.token_hex(16)}"  # empty once the port is open
        self._stopping = threading.Event()
        self._error: Error | None = None

    def run(self) -> None:
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
                probe.bind("\0" + self._probe)
                self._answer_all()
        except Error as error:
            self._error = error

    def stop(self) -> None:
        """End the thread. If it could open no port, raise that error, which is why init has failed."""
        self._stopping.set()
        self.join()
        if self._error is not None:
            raise self._error

    def _answer_all(self) -> None:
        seen = self._store.add("answered", 0)
        waiting: list[int] = []  # A rank may have died between drawing its ticket and writing its request.
        pauses = _pauses()
        while not self._stopping.wait(next(pauses)):
            drawn = self._store.add("tickets", 0)
            waiting += range(seen + 1, drawn + 1)
            seen = drawn
            for ticket in list(waiting):
                if self._store.check([f"request/{ticket}"]):
                    self._answer(ticket)
                    waiting.remove(ticket)
                    pauses = _pauses()

    def _answer(self, ticket: int) -> None:
        public_key, unreached = _take(self._store, f"request/{ticket}")
        if self._probe and unreached == self._probe:
            self._id = _ids.expose(self._id, self._params)
            self._probe = ""
        self._store.set(f"id/{ticket}", f"{_ids.seal(self._id, public_key).hex()} {self._probe}")
        self._store.set("answered", str(ticket))


def _reaches(probe: str) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as caller:
        return caller.connect_ex("\0" + probe) == 0


def _request_id(store: Store, seconds: float) -> bytes:
    private_key, public_key = _ids.new_key_pair()
    deadline, unreached = time.monotonic() + seconds, ""
    while True:
        ticket = store.add("tickets", 1)
        store.set(f"request/{ticket}", f"{public_key.hex()} {unreached}")
        for pause in _pauses():  # a blocking get would ignore Ctrl-C
            if store.check([f"id/{ticket}"]):
                break
            if time.monotonic() > deadline:
                raise Error(f"goccl: init: rank 0 did not come within {seconds:g}s, {GROUP_TIMEOUT}", Code.TIMEOUT, [0])
            time.sleep(pause)
        sealed, probe = _take(store, f"id/{ticket}")
        if not probe or _reaches(probe):
            return _ids.unseal(sealed, private_key)
        unreached = probe


def has_connect_timeout(params: Params) -> bool:
    """Report whether the user has set the library's own limit for init, which overrides the group's timeout."""
    return bool(os.environ.get(_CONNECT_TIMEOUT)) or _CONNECT_TIMEOUT in params


def connect_timeout(seconds: float, params: Params) -> Params:
    """Return the parameter that applies a group's timeout to init. There is none for 0, or if the user has set it."""
    if seconds <= 0 or has_connect_timeout(params):
        return {}
    return {_CONNECT_TIMEOUT: f"{max(1, round(1000 * seconds))}ms"}


def rendezvous(store: Store, rank: int, size: int, seconds: float, params: Params) -> Handle:
    """Join a group's ranks. A collective must follow before any of them uses this store for another rendezvous."""
    timeout = connect_timeout(seconds, params)
    if not timeout:
        return _join(store, rank, size, seconds, params)
    try:
        return _join(store, rank, size, seconds, {**timeout, **params})
    except Error as error:
        # The library names the parameter, but the user has set it through the group's timeout.
        error.args = (re.sub(rf"{_CONNECT_TIMEOUT} of (\S+) ran out", rf"{GROUP_TIMEOUT}, \1, ran out", str(error)),)
        raise


def _join(store: Store, rank: int, size: int, seconds: float, params: Params) -> Handle:
    if size == 1:
        return _comm.init_all(1, params=params)[0]._handle
    if rank != 0:
        check(load().pythonCheckParams(c_params(params)))  # If rank 0 has the same fault, it will never answer.
        return _comm.init_rank(size, _request_id(store, seconds or float("inf")), rank, params=params)._handle
    local_id = _ids.new_local_id(params)
    server = _IdServer(store, local_id, params)
    server.start()
    try:
        return _comm.init_rank(size, local_id, 0, params=params)._handle
    finally:
        server.stop()
