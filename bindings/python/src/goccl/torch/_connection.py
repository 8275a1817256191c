"""The communicators behind a group."""

import os
import secrets
import time
import zlib
from array import array
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NoReturn, cast

import torch
from torch._C._distributed_c10d import Store

from .. import _work
from .._calls import Calls
from .._comm import Comm
from .._handle import Handle, Params
from .._library import INT_MAX, Error
from .._native import Call
from .._spec import Code, Op
from ._cuda import DeviceComm
from ._options import seconds
from ._rendezvous import GROUP_TIMEOUT, rendezvous
from ._tensors import Staging

_CALL_TIMEOUT = "the call's timeout= in PyTorch"


class Connection:
    """One rank's end of a group. Until `connect`, it has no communicators, and its calls raise `why_unconnected`."""

    collectives: Handle
    transfers: Handle
    """With a communicator of their own, sends and receives keep their timeout while a collective has another."""
    calls: Calls
    id = 0
    """It is the same on all ranks, and tells this group's keys from those that an earlier one has left in the store."""
    is_replacement = False
    """The process replaces a rank of an elastic job, and this is a default group that it never connects."""
    is_elastic = False
    """An elastic loop has made this the default group."""

    def __init__(self, store: Store, rank: int, size: int, timeout: timedelta, params: Params) -> None:
        self.store, self.rank, self.size, self.timeout, self.params = store, rank, size, timeout, params
        self.why_unconnected = "the group has not been connected"
        self.collectives = self.transfers = self.calls = cast(Any, _Unconnected(self))
        self._settings = (params, {key: value for key, value in os.environ.items() if key.startswith(("GOCCL_", "GLOO_"))})
        self._comms: list[Handle] = []
        self._device_comm: DeviceComm | None = None
        self._source_of_copies: Handle | None = None

    def connect(self) -> "Connection":
        """Meet the other ranks through the store."""
        return self.adopt(rendezvous(self.store, self.rank, self.size, seconds(self.timeout) or 0, self.params))

    def connect_like(self, other: "Connection", name: str) -> "Connection":
        """Connect the group of that name, whose ranks are those of `other`. A split is many times as fast as a rendezvous."""
        copy = other._copy(self, name)
        return self.connect() if copy is None else self.adopt(copy)

    def adopt(self, comm: Handle) -> "Connection":
        """Connect through a communicator of the group's ranks, which this then owns. It is a collective."""
        self.collectives = comm
        self.transfers, self.calls = _duplicate(self.collectives), self.collectives.calls
        self._comms = [self.collectives, self.transfers]
        drawn = array("q", [secrets.randbits(63)])
        Comm(self.transfers).all_reduce(drawn, op=Op.MAX)
        self.id = drawn[0]
        self.set_timeout(self.timeout)
        return self

    def allow_copies(self) -> None:
        """A collective. Copies come from a communicator of their own, so no failed call and no thread is in their way."""
        self._source_of_copies = _duplicate(self.collectives)

    def _copy(self, new: "Connection", name: str) -> Handle | None:
        """Return a communicator for a new group. All ranks get one, or all get None, since the split itself decides.

        A rank opts out if the new group has other settings. The color is a hash of the name, so that
        threads which make two groups in different orders on two ranks do not join one to the other.
        """
        source, limit, began = self._source_of_copies, seconds(new.timeout), time.monotonic()
        if source is None:
            return None
        color = zlib.crc32(name.encode()) & INT_MAX if new._settings == self._settings else None
        try:
            source.set_timeouts(GROUP_TIMEOUT, job=limit or 0)
            copy = source.split(color, self.rank)
        except Error as error:
            has_timed_out = limit is not None and time.monotonic() - began >= limit
            if has_timed_out or error.code is Code.RANK_FAILED:
                raise
            return None  # An earlier copy has timed out, or has been interrupted.
        if copy is not None and copy.size < self.size:
            copy.close()
            return None
        return copy

    def run(self, calls: Sequence[Call], staging: Staging, limit: float | None) -> None:
        comm = self._on_device(staging.device) if staging.on_device else self.collectives
        if limit is None:
            comm.run(calls)
        else:
            with (comm.handle if isinstance(comm, DeviceComm) else comm).job_timeout(limit, _CALL_TIMEOUT, GROUP_TIMEOUT):
                comm.run(calls)
        if staging.check_live:
            staging.check_live(self.collectives.live())
        staging.finish()

    def start(self, calls: Sequence[Call], staging: Staging) -> _work.Work:
        if staging.on_device:
            return self._on_device(staging.device).start(calls, staging)
        return staging.start(self.collectives, calls)

    def started(self) -> list[_work.Work]:
        """Return the started collectives whose results would not be in place after a barrier on the host."""
        on_device = _work.pending(self._device_comm.handle) if self._device_comm else []
        return on_device + [work for work in _work.pending(self.collectives) if work._finish is not None]

    def _on_device(self, device: torch.device | None) -> DeviceComm:
        """Return the device communicator. The first call makes it, which is a collective on the host."""
        assert device is not None
        if self._device_comm is None:
            with self.collectives._lock:
                if self._device_comm is None:
                    self._device_comm = DeviceComm(self.collectives, device)
                    self._comms.insert(0, self._device_comm.handle)
        if device != self._device_comm.device:
            raise ValueError(
                f"goccl: the tensor is on {device}, and this group has used {self._device_comm.device}: make a group for each"
            )
        return self._device_comm

    def set_timeout(self, timeout: timedelta) -> None:
        for comm in self._comms:
            comm.set_timeouts(GROUP_TIMEOUT, job=seconds(timeout) or 0)
        self.timeout = timeout

    def refuse(self, error: BaseException) -> None:
        for comm in self._comms:
            comm.refuse(error)

    def abort(self) -> None:
        for comm in self._comms:
            comm.abort()

    def close(self) -> None:
        """Wait for collectives and sends. As with Gloo, a receive that nobody answers holds nothing up."""
        for comm in self._comms:
            comm.close()
        if self._source_of_copies is not None:
            self._source_of_copies.close()

    def leave(self) -> None:
        """Close without waiting. It aborts only if calls are in progress, since a peer may still be in one that ended here."""
        if not all(comm.is_idle() for comm in self._comms):
            self.abort()
        self.close()


class _Unconnected:
    """It stands in for a communicator, and raises at any use."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __getattr__(self, name: str) -> NoReturn:
        raise Error(f"goccl: {self._connection.why_unconnected}", Code.INVALID_USAGE)


def _duplicate(comm: Handle) -> Handle:
    copy = comm.split(0, comm.rank)
    assert copy is not None
    return copy
