"""Decides which ranks are in an elastic job, and connects them.

A *member* is named by its original rank. A *generation* is a set of members with a dense communicator, on which recovery
is on. Each change is decided by a *poll*: an all-reduce on the current communicator, whose result all survivors share.

    after a loss       poll, claim the next generation in the store, split the communicator
    after a request    poll, invite through the store, rendezvous, agree on the old communicator, claim

The old communicator stays open until the new one is agreed on, so the library's failure detector covers every wait but the
rendezvous, which has a short timeout. A generation is claimed before the old one is closed. So a rank that was voted out,
and finds its peers gone when it wakes, also finds the claim.
"""

import contextlib
import enum
import logging
import secrets
import time
from array import array
from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

from .._comm import Comm
from .._library import Error
from .._spec import Code, Op
from ._connection import Connection
from ._job_store import Invitation, JobStore

log = logging.getLogger("goccl.torch")

# All ranks enter a rendezvous together. So this runs out only if one of them has just died.
RENDEZVOUS_TIMEOUT = timedelta(seconds=10)
# While a rank is missing, the first member looks for requests at most this often.
_REQUEST_SECONDS = 0.05


class State(enum.IntEnum):
    """The training state that a member has."""

    NONE = 1
    """The member is a replacement, and its own state must never be used."""
    INITIAL = 2
    """The member has what the program has made or loaded, which may differ between ranks."""
    CURRENT = 3


class Poll(NamedTuple):
    states: dict[int, int]
    """The State of each live member, in the order of ranks."""
    reduced: list[int]
    """The members whose gradients have been all-reduced since the last poll."""
    requests: dict[int, int]
    """The number of the open request of each rank that waits to join."""
    stops: bool
    """A member has asked to end the loop."""


class Membership:
    """One process's part in the job. After `start` or `accept`, `connection` is that of the current generation."""

    _store: JobStore

    def __init__(self, default: Connection) -> None:
        self.rank = default.rank
        self.connection = default
        self.generation = -1
        self.members: list[int] = []
        """The members as of the last poll or change. Some may have died since."""
        self._default = default
        self._params = {**default.params, "GOCCL_RECOVERY_ENABLE": True}
        self._next_look = 0.0

    def start(self) -> None:
        """Make generation 0 of the ranks that are alive. The default group may have recovery off, so a loss needs a shrink."""
        comm = Comm(self._default.collectives)
        job = secrets.randbits(62)
        while True:
            found = array("q", [0] * self._default.size + [job])
            found[self.rank] = 1
            try:
                comm.all_reduce(found, op=Op.MAX)
            except Error as error:
                if error.code is not Code.RANK_FAILED:
                    raise
                comm = comm.shrink()
                continue
            job = found.pop()
            members = [rank for rank, is_alive in enumerate(found) if is_alive]
            self._store = JobStore(self._default.store, f"{job:x}", self.rank)
            try:
                connection = self._meet(Invitation(0, members, f"start {members}"))
                break
            except Error:  # A death during a rendezvous can show as almost any error.
                comm = comm.shrink()
                if comm.size == len(members):
                    raise
        self._store.claim(0, members)
        self._store.announce()
        self._enter(0, members, connection)

    def ask_to_join(self) -> Invitation | None:
        """Wait for the running job to invite this replacement. If its training has ended, return None and set `members`."""
        self.connection.leave()
        self._store = JobStore.of_running_job(self._default.store, self.rank)
        invitation = self._store.ask_to_join(self._default.timeout)
        if invitation is None:
            self.members = self._store.newest_members()
        return invitation

    def accept(self, invitation: Invitation) -> None:
        """Connect to the members. They may yet keep their old generation, and the next poll then lacks them."""
        self._enter(invitation.generation, invitation.members, self._meet(invitation))

    def poll(self, state: State, reduced: Collection[int], *, may_admit: bool, stops: bool) -> Poll:
        """Tell all members of this one's state, of the members whose gradients it has seen all-reduced, and whether to stop."""
        size = self._default.size
        rows = array("i", [0]) * (3 * size)
        rows[self.rank] = state
        for rank in reduced:
            rows[size + rank] = 1
        if may_admit:
            for rank, request in self._open_requests().items():
                rows[2 * size + rank] = request
        rows.append(stops)
        Comm(self.connection.collectives).all_reduce(rows, op=Op.MAX)
        stops = bool(rows.pop())
        return Poll(_nonzero(rows[:size]), list(_nonzero(rows[size : 2 * size])), _nonzero(rows[2 * size :]), stops)

    def has_lost_a_member(self, poll: Poll) -> bool:
        return len(poll.states) < len(self.members)

    def shrink(self, poll: Poll) -> None:
        """Make the next generation of the poll's members. If another dies meanwhile, the next poll lacks it."""
        members = list(poll.states)
        self._store.claim(self.generation + 1, members)
        comm = self.connection.collectives.split(0, self.rank)
        assert comm is not None
        store = self._store.prefixed(f"shrink {self.generation + 1}")
        connection = Connection(store, comm.rank, comm.size, self._default.timeout, self._params).adopt(comm)
        if comm.rank == 0:
            log.warning("goccl: elastic: lost the ranks %s; going on with %s", sorted({*self.members} - {*members}), members)
        self._enter(self.generation + 1, members, connection)

    def admit(self, poll: Poll) -> None:
        """Make the next generation with the ranks that have asked. If that fails on any member, all keep the current one."""
        members = sorted([*self.members, *poll.requests])
        invitation = Invitation(self.generation + 1, members, f"admit {poll.requests}")
        for rank, request in poll.requests.items():
            self._store.invite(rank, request, invitation)
        connection = None
        try:
            connection = self._meet(invitation)
        except Error as error:
            if self.connection.rank == 0:
                log.warning("goccl: elastic: going on without the replacements of the ranks %s: %s", list(poll.requests), error)
        failures = array("i", [connection is None])
        Comm(self.connection.collectives).all_reduce(failures, op=Op.MAX)
        if connection is None:
            return
        if failures[0]:
            connection.leave()
            return
        self._store.claim(invitation.generation, members)
        if self.connection.rank == 0:
            log.warning("goccl: elastic: took in the replacements of the ranks %s", list(poll.requests))
        self._enter(invitation.generation, members, connection)

    def record_leaving(self, has_finished: bool) -> None:
        """Tell replacements not to wait for this process."""
        with contextlib.suppress(RuntimeError):  # The store may have ended with the rank that served it.
            self._store.record_leaving(has_finished)

    def _open_requests(self) -> dict[int, int]:
        """Only the first member reads the store, and only while a rank is missing."""
        if len(self.members) == self._default.size or self.connection.rank != 0 or time.monotonic() < self._next_look:
            return {}
        self._next_look = time.monotonic() + _REQUEST_SECONDS
        missing = set(range(self._default.size)) - set(self.members)
        return {rank: self._store.open_request(rank) for rank in missing}

    def _meet(self, invitation: Invitation) -> Connection:
        store = self._store.prefixed(invitation.rendezvous)
        rank = invitation.members.index(self.rank)
        connection = Connection(store, rank, len(invitation.members), RENDEZVOUS_TIMEOUT, self._params).connect()
        connection.set_timeout(self._default.timeout)
        return connection

    def _enter(self, generation: int, members: list[int], connection: Connection) -> None:
        self.connection.close()
        self.generation = generation
        self.members = members
        self.connection = connection


def _nonzero(row: "array[int]") -> dict[int, int]:
    return {rank: value for rank, value in enumerate(row) if value}
