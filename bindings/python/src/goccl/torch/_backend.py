"""The Backend of PyTorch 2.14 and later, whose calls pass through the dispatcher."""

import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

from .._library import Error
from .._register import NAME
from .._spec import Code
from . import _patches
from ._connection import Connection
from ._eager import eager
from ._fast_paths import FastPaths
from ._options import c10d, seconds
from ._work import Work, work_of

_patches.apply()

# TORCH_DISTRIBUTED_DEBUG=DETAIL wraps a backend in another, which keeps only its C++ half alive.
_wrapped: list["Backend"] = []


@eager
class Backend(FastPaths, c10d.Backend):  # type: ignore[misc]
    # PyTorch recurses until it crashes if it reads one of these that the class has left out.
    supports_splitting = supports_shrinking = True
    supports_coalescing = supports_time_estimate = supports_reconfigure = supports_window = False

    def __init__(self, connection: Connection, global_ranks: Sequence[int] = ()) -> None:
        c10d.Backend.__init__(self, connection.rank, connection.size)
        self.connection, self._global_ranks, self._group_name = connection, list(global_ranks), ""
        self._failed_shrinks = 0
        if c10d.get_debug_level() == c10d.DebugLevel.DETAIL:
            _wrapped.append(self)

    @property
    def options(self) -> Any:
        """They are a copy, since PyTorch changes those that it passes to `split`."""
        options = c10d.Backend.Options(NAME, self.connection.timeout)
        options.global_ranks_in_group, options.group_name = self._global_ranks, self._group_name
        options.enable_reconfigure = self.supports_reconfigure
        return options

    def _set_group_uid(self, name: str) -> None:
        self._group_name = name
        c10d.Backend._set_group_uid(self, name)

    def get_error(self) -> Any:
        """As with Gloo, each call raises its own error."""
        return c10d.ErrorType.SUCCESS

    def _wait_for_pending_works(self) -> None:
        """Only completion hooks need this, and the backend has none."""

    def perform_nocolor_split(self, device: torch.device) -> None:
        """PyTorch calls this on the ranks outside a new group, which have nothing to do."""

    def _subgroup(self, store: Store, ranks: list[int], timeout: timedelta) -> "Backend":
        old = self.connection
        new = Connection(store, ranks.index(old.rank), len(ranks), timeout, old.params).connect()
        return Backend(new, [self._global_ranks[rank] for rank in ranks] if self._global_ranks else ranks)

    def split(self, store: Store, ranks: list[int], options: Any) -> "Backend":
        if any(rank not in range(self.connection.size) for rank in ranks):
            raise ValueError(f"goccl: the ranks of a split are {ranks}, and the group has {self.connection.size}")
        if self.connection.rank not in ranks:
            # PyTorch crashes on None, which is what Gloo returns. So the patched split_group gives None for a rank of -1.
            return Backend(Connection(store, -1, len(ranks), options._timeout, self.connection.params))
        return self._subgroup(PrefixStore(f"split {ranks}", store), ranks, options._timeout)

    def merge(self, store: Store, options: Any, rank: int, size: int) -> "Backend":
        return Backend(Connection(store, rank, size, options._timeout, self.connection.params).connect())

    def shrink(self, ranks_to_exclude: list[int], shrink_flags: int = 0, opts_override: Any = None) -> "Backend":
        """The excluded ranks may be dead or alive. This backend is closed afterwards, but can retry a shrink that fails."""
        old = self.connection
        ranks = [rank for rank in range(old.size) if rank not in ranks_to_exclude]
        store = PrefixStore(f"shrink {old.id} {self._failed_shrinks}", old.store)
        if (first := _first_proposal(store, str(ranks))) != str(ranks):
            raise Error(f"goccl: shrink: this rank keeps the ranks {ranks}, and another has kept {first}", Code.MISMATCH)
        if shrink_flags == dist.distributed_c10d.SHRINK_ABORT:
            old.leave()
        else:
            old.close()
        try:
            return self._subgroup(store, ranks, old.timeout if opts_override is None else opts_override._timeout)
        except Error:
            self._failed_shrinks += 1
            raise


@eager
class ReconfigurableBackend(Backend):
    """It connects at each `reconfigure`. The ranks meet through the store of init_process_group, which they must share."""

    supports_reconfigure = True

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        connection.why_unconnected = "a group with enable_reconfigure connects at its first reconfigure: call that first"
        self._store, self._handle = connection.store, f"{NAME}:{connection.rank}:{secrets.token_hex(8)}"
        self._uuids: set[int] = set()

    def rank(self) -> int:
        return self.connection.rank

    def size(self) -> int:
        return self.connection.size

    def get_reconfigure_handle(self) -> str:
        return self._handle

    def reconfigure(self, opts: Any) -> Work:
        """A list of handles is in the order of the new ranks. A set is sorted."""
        handles = opts.handles if isinstance(opts.handles, list) else sorted(opts.handles)
        if self._handle not in handles or len(set(handles)) < len(handles):
            raise Error("goccl: reconfigure: the handles must differ, and one must be this rank's", Code.INVALID_ARGUMENT)
        store, members = PrefixStore(f"reconfigure {opts.uuid}", self._store), " ".join(handles)
        if opts.uuid in self._uuids or _first_proposal(store, members) != members:
            raise Error(f"goccl: reconfigure: the uuid {opts.uuid} was already used, or has other handles", Code.INVALID_ARGUMENT)
        self._uuids.add(opts.uuid)
        old = self.connection
        old.leave()
        limit = opts.timeout if seconds(opts.timeout) else old.timeout
        self.connection = new = Connection(store, handles.index(self._handle), len(handles), limit, old.params)
        new.why_unconnected = "the last reconfigure has failed: call it again, with a new uuid"
        try:
            new.connect()
        finally:
            new.set_timeout(old.timeout)
        self.sequence = 0
        return work_of((), [])


@eager
class ReconfigurableGroup(dist.ProcessGroup):
    """PyTorch's own group reads its rank and size from fields of the backend that Python cannot change."""

    def __init__(self, backend: ReconfigurableBackend, devices: Sequence[str]) -> None:
        super().__init__(backend.connection.store, backend.rank(), backend.size())
        self._backend, kind = backend, dist.ProcessGroup.BackendType.CUSTOM
        for device in devices:
            self._register_backend(torch.device(device), kind, backend)
        self._set_default_backend(kind)

    def getRank(self) -> int:
        return self._backend.rank()

    def getSize(self) -> int:
        return self._backend.size()


def _first_proposal(store: Store, proposal: str) -> str:
    """Return what the first rank to call this has proposed. So ranks that disagree cannot go on as two groups."""
    return store.compare_set("members", "", proposal).decode()
