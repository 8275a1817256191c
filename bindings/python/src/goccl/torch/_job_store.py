"""The keys that an elastic job keeps in PyTorch's store. Ranks have their original numbers here.

    job                          the id of the running job, which is the prefix of all other keys
    generation/G                 the ranks of generation G; it is written once
    requests/RANK                how often replacements of RANK have asked to join
    invitation/RANK/REQUEST      the answer to such a request
    finished/RANK/REQUEST        the process has run its loop to the end; an original process has the request 0
    left/RANK/REQUEST            the process has left its loop early, by a break or by an exception

The launcher adds the exit status of each rank that has ended and will not be replaced, at ENDED_KEY.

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
from torch.distributed import DistNetworkError

from .._library import Error
from .._spec import ENDED_KEY, RESTART_COUNT, Code
from ._connection import Connection
from ._options import seconds
from ._rendezvous import GROUP_TIMEOUT, has_connect_timeout

_JOB = "elastic/job"
_CONNECTING = "elastic/connecting"
_POLL_SECONDS = 0.01
# A replacement reads the status of the members only at every so many polls.
_POLLS_PER_STATUS = 20


class Invitation(NamedTuple):
    generation: int
    members: list[int]
    rendezvous: str
    """The prefix of the keys at which the members meet."""


class _Status(enum.IntEnum):
    """What has become of a member. The job has the highest status of its members."""

    DIED = enum.auto()
    LEFT = enum.auto()
    """A loop cannot tell a break from an exception, so only the end of the process tells whether it has finished."""
    FINISHED = enum.auto()
    TRAINING = enum.auto()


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
        """Wait for an invitation. Return None if the training has ended well without this rank, and raise if it has not."""
        self._request = self._store.add(f"requests/{self._rank}", 1)
        key = f"invitation/{self._rank}/{self._request}"
        try:
            for poll in _polls(timeout, "no rank of the running job took this replacement in"):
                if self._store.check([key]):
                    break
                if poll % _POLLS_PER_STATUS == 0 and self._has_ended(_Status.FINISHED):
                    return None
        except Error as error:
            # A process that outlives its loop by so long has not left it by an uncaught exception.
            if error.code is Code.TIMEOUT and self._has_ended(_Status.LEFT):
                return None
            raise
        return Invitation(*json.loads(self._store.get(key)))

    def record_leaving(self, has_finished: bool) -> None:
        kind = "finished" if has_finished else "left"
        self._store.set(f"{kind}/{self._rank}/{self._request}", "")

    def _has_ended(self, enough: _Status) -> bool:
        """Report whether the training has ended with at least that status. Raise if the job has failed."""
        members = self.newest_members()
        status = _Status.DIED
        for rank in members:
            status = max(status, self._status(rank))
            if status is _Status.TRAINING:
                return False
        if members != self.newest_members():
            return False
        if status is _Status.DIED:
            message = "goccl: elastic: all ranks that had the training state have died: start the job again, from a checkpoint"
            raise Error(f"{message} [rank-failed]", Code.RANK_FAILED, members)
        if self._rank in members:
            message = (
                f"goccl: elastic: rank {self._rank} failed as the others left the loop, or later, so none took over its work"
            )
            raise Error(f"{message} [rank-failed]", Code.RANK_FAILED, [self._rank])
        return status >= enough

    def _status(self, rank: int) -> _Status:
        if self.open_request(rank):
            return _Status.DIED
        exit_status = _exit_status(self._root, rank)
        request = self._store.add(f"requests/{rank}", 0)
        if exit_status == 0 or self._store.check([f"finished/{rank}/{request}"]):
            return _Status.FINISHED
        if exit_status is not None:
            return _Status.DIED
        return _Status.LEFT if self._store.check([f"left/{rank}/{request}"]) else _Status.TRAINING


@contextlib.contextmanager
def reporting_a_lost_store() -> Iterator[None]:
    try:
        yield
    except DistNetworkError as error:
        message = "goccl: the job's store is gone, which under goccl run means that the launcher of --node-rank 0 has ended"
        raise Error(f"{message}: start the job again, from a checkpoint [remote]", Code.REMOTE) from error


@contextlib.contextmanager
def counted_as_connecting(store: Store) -> Iterator[None]:
    """Count this rank among those that are making the default group, if the launcher can replace a rank."""
    if RESTART_COUNT not in os.environ:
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
    if os.environ.get(RESTART_COUNT, "0") == "0":
        return False
    store = connection.store
    may_wait = not has_connect_timeout(connection.params)
    with reporting_a_lost_store():
        for poll in _polls(connection.timeout, "the other ranks did not meet this replacement"):
            # This is read first, because a rank announces the job before it ends.
            ended = _ended_ranks(connection) if poll % _POLLS_PER_STATUS == 0 else {}
            if store.check([_JOB]):
                return True
            is_decided = not may_wait or store.add(_CONNECTING, 0) + len(ended) >= connection.size
            # After a failure the others may yet begin an elastic loop, but a rank that has finished shows that there is none.
            if ended and (is_decided or 0 in ended.values()):
                ranks = " and ".join(f"rank {rank} has ended with status {status}" for rank, status in ended.items())
                message = f"goccl: init: the replacement of rank {connection.rank} has no job to join, since {ranks}"
                raise Error(f"{message} [rank-failed]", Code.RANK_FAILED, ended)
            if is_decided:
                break
    return False


def _ended_ranks(connection: Connection) -> dict[int, int]:
    """Return the exit status of each rank of a default group that has ended and will not be replaced."""
    if os.environ.get("WORLD_SIZE", str(connection.size)) != str(connection.size):
        return {}  # The program has numbered its ranks in another way than the launcher.
    statuses = {rank: _exit_status(connection.store, rank) for rank in range(connection.size)}
    return {rank: status for rank, status in statuses.items() if status is not None}


def _exit_status(store: Store, rank: int) -> int | None:
    """Return the launcher's record of a rank, or None if the rank is running or will be replaced."""
    while isinstance(store, PrefixStore):
        store = store.underlying_store
    key = f"{ENDED_KEY}{rank}"
    return int(store.get(key)) if store.check([key]) else None


def _polls(timeout: timedelta, failure: str) -> Iterator[int]:
    """Count from 0 with a pause after each number, and raise when the timeout has run out."""
    limit = seconds(timeout) or float("inf")
    deadline = time.monotonic() + limit
    poll = 0
    while time.monotonic() < deadline:
        yield poll
        time.sleep(_POLL_SECONDS)
        poll += 1
    raise Error(f"goccl: init: {failure} within {limit:g}s, {GROUP_TIMEOUT} [timeout]", Code.TIMEOUT)
