"""The keys that an elastic job keeps in PyTorch's store. Ranks have their original numbers here.

    job                          the id of the running job, which is the prefix of all other keys
    generation/G                 the ranks of generation G; it is written once
    requests/RANK                how often replacements of RANK have asked to join
    invitation/RANK/REQUEST      the answer to such a request
    left/RANK/REQUEST            the process has left the training loop; an original process has the request 0

No call here blocks in the store, because that would ignore Ctrl-C.
"""

import contextlib
import enum
import json
import os
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from torch._C._distributed_c10d import PrefixStore, Store

from .._library import Error
from .._spec import Code
from ._connection import Connection
from ._options import seconds

_JOB = "elastic/job"
_CONNECTING = "elastic/connecting"
_RESTART_COUNT = "GOCCL_RESTART_COUNT"
_CONNECT_TIMEOUT = "GOCCL_CONNECT_TIMEOUT"
_POLL_SECONDS = 0.01
# A replacement reads the status of the members only at every so many polls.
_POLLS_PER_STATUS = 20


class Invitation(NamedTuple):
    generation: int
    members: list[int]
    rendezvous: str
    """The prefix of the keys at which the members meet."""


class _Status(enum.Enum):
    TRAINING = enum.auto()
    LEFT = enum.auto()
    REPLACED = enum.auto()


class JobStore:
    def __init__(self, store: Store, job: str, rank: int) -> None:
        self._root = store
        self._store = PrefixStore(f"elastic/{job}", store)
        self._job = job
        self._rank = rank
        self._request = 0
        self._newest_generation = 0

    @classmethod
    def of_running_job(cls, store: Store, rank: int) -> "JobStore":
        return cls(store, store.get(_JOB).decode(), rank)

    def announce(self) -> None:
        """Tell replacements that the job is running. Generation 0 must have been claimed."""
        self._root.set(_JOB, self._job)

    def prefixed(self, prefix: str) -> Store:
        return PrefixStore(prefix, self._store)

    def claim(self, generation: int, members: list[int]) -> None:
        """Record the ranks of a generation. The first claim holds, so two sets of ranks cannot both go on."""
        recorded = json.loads(self._store.compare_set(f"generation/{generation}", "", json.dumps(members)))
        if recorded != members:
            message = f"goccl: elastic: rank {self._rank} was evicted, and the job has gone on with the ranks {recorded}"
            raise Error(f"{message} [rank-failed]", Code.RANK_FAILED, [self._rank])

    def newest_members(self) -> list[int]:
        while self._store.check([f"generation/{self._newest_generation + 1}"]):
            self._newest_generation += 1
        members: list[int] = json.loads(self._store.get(f"generation/{self._newest_generation}"))
        return members

    def open_request(self, rank: int) -> int:
        """Return the number of a rank's request that has no invitation yet, or 0 if there is none."""
        request = self._store.add(f"requests/{rank}", 0)
        if request == 0 or self._store.check([f"invitation/{rank}/{request}"]):
            return 0
        return request

    def invite(self, rank: int, request: int, invitation: Invitation) -> None:
        self._store.set(f"invitation/{rank}/{request}", json.dumps(invitation))

    def ask_to_join(self, timeout: timedelta) -> Invitation | None:
        """Wait for an invitation. Return None if the training has ended, and raise if no rank has its state any more."""
        self._request = self._store.add(f"requests/{self._rank}", 1)
        key = f"invitation/{self._rank}/{self._request}"
        for poll in _polls(timeout, "no rank of the running job took this replacement in"):
            if self._store.check([key]):
                break
            if poll % _POLLS_PER_STATUS == 0 and self._has_ended():
                return None
        return Invitation(*json.loads(self._store.get(key)))

    def record_leaving(self) -> None:
        self._store.set(f"left/{self._rank}/{self._request}", "")

    def _has_ended(self) -> bool:
        members = self.newest_members()
        statuses = set()
        for rank in members:
            status = self._status(rank)
            if status is _Status.TRAINING:
                return False
            statuses.add(status)
        if members != self.newest_members():
            return False
        if _Status.LEFT in statuses:
            return True
        message = "goccl: elastic: all ranks that had the training state have died: start the job again, from a checkpoint"
        raise Error(f"{message} [rank-failed]", Code.RANK_FAILED, members)

    def _status(self, rank: int) -> _Status:
        if self.open_request(rank):
            return _Status.REPLACED
        request = self._store.add(f"requests/{rank}", 0)
        return _Status.LEFT if self._store.check([f"left/{rank}/{request}"]) else _Status.TRAINING


@contextlib.contextmanager
def counted_as_connecting(store: Store) -> Iterator[None]:
    """Count this rank among those that are making the default group, if the launcher can replace a rank."""
    if _RESTART_COUNT not in os.environ:
        yield
        return
    store.add(_CONNECTING, 1)
    try:
        yield
    finally:
        with contextlib.suppress(RuntimeError):  # The store may have ended with rank 0.
            store.add(_CONNECTING, -1)


def replaces_elastic_rank(connection: Connection) -> bool:
    """Report whether this process replaces a rank of an elastic job. Call it inside `counted_as_connecting`.

    The survivors may not have reached their training loop yet. So a replacement waits until they have, or until all
    ranks are making the default group. Only the library can apply GOCCL_CONNECT_TIMEOUT, so with that it does not wait.
    """
    if os.environ.get(_RESTART_COUNT, "0") == "0":
        return False
    store = connection.store
    may_wait = not os.environ.get(_CONNECT_TIMEOUT) and _CONNECT_TIMEOUT not in connection.params
    for _ in _polls(connection.timeout, "the other ranks did not meet this replacement"):
        if store.check([_JOB]):
            return True
        if not may_wait or store.add(_CONNECTING, 0) >= connection.size:
            break
    return False


def _polls(timeout: timedelta, failure: str) -> Iterator[int]:
    """Count from 0 with a pause after each number, and raise when the timeout has run out."""
    limit = seconds(timeout) or float("inf")
    deadline = time.monotonic() + limit
    poll = 0
    while time.monotonic() < deadline:
        yield poll
        time.sleep(_POLL_SECONDS)
        poll += 1
    raise Error(f"goccl: init: {failure} within {limit:g}s, the process group's timeout= in PyTorch [timeout]", Code.TIMEOUT)
