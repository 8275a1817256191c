"""Makes the backend of a new group, in the form that this release of PyTorch takes."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as dist

from .._register import NAME
from ._collectives import Collectives
from ._connection import Connection
from ._entry import HAS_BACKEND
from ._group import ProcessGroup
from ._job_store import counted_as_connecting, replaces_elastic_rank
from ._options import params_of

if HAS_BACKEND:
    from ._backend import Backend, ReconfigurableBackend, ReconfigurableGroup


def create(options: Any, pg_options: object, backends: Mapping[str, str]) -> object:
    """`backends` names the group's backend for each type of device."""
    if isinstance(pg_options, Connection):  # An elastic loop has connected the ranks already.
        return Backend(pg_options) if HAS_BACKEND else ProcessGroup(pg_options)
    connection = Connection(options.store, options.group_rank, options.group_size, options.timeout, params_of(pg_options))
    if not HAS_BACKEND:
        _refuse_others(backends, f"PyTorch {torch.__version__}")
        return ProcessGroup(_connect(connection, options))
    if options.enable_reconfigure:
        _refuse_others(backends, "a group with enable_reconfigure")
        return ReconfigurableGroup(ReconfigurableBackend(connection), list(backends) or ["cpu"])
    return Backend(_connect(connection, options), options.global_ranks_in_group)


def _refuse_others(backends: Mapping[str, str], subject: str) -> None:
    for device, name in backends.items():
        if name != NAME:
            raise ValueError(f'goccl: {subject} cannot combine this backend with "{device}:{name}": make a group for each')


def _connect(connection: Connection, options: Any) -> Connection:
    """The default group has no list of global ranks."""
    global_ranks = options.global_ranks_in_group
    if not global_ranks:
        return _connect_default(connection)
    world = backend_of(dist.group.WORLD)
    if world is not None and global_ranks == list(range(world.connection.size)):
        return connection.connect_like(world.connection, options.group_id)
    return connection.connect()


def _connect_default(connection: Connection) -> Connection:
    """A replacement in an elastic job stays unconnected, because the survivors are not in this rendezvous."""
    with counted_as_connecting(connection.store):
        if replaces_elastic_rank(connection):
            connection.is_replacement = True
            connection.why_unconnected = "this process replaces a rank, and cannot communicate before its elastic loop"
        else:
            connection.connect().allow_copies()
    return connection


def backend_of(group: object) -> Collectives | None:
    """Return goccl's part of a group, if it has one."""
    if isinstance(group, dist.ProcessGroup):
        for device in group._device_types:
            backend = group._get_backend(device)
            backend = getattr(backend, "wrapped_pg", backend)  # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps it.
            if isinstance(backend, Collectives):
                return backend
    return None
