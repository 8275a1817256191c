"""Checks and replaces PyTorch's default process group for an elastic job."""

import sys

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore

from .._register import NAME
from ._connection import Connection
from ._create import backend_of


def unused_connection() -> Connection:
    """Return the default group's connection. Raise if the program has done anything that a replacement could not repeat."""
    backend = backend_of(dist.group.WORLD)
    if backend is None or any(part.split(":")[-1] != NAME for part in dist.get_backend_config().split(",")):
        raise ValueError('goccl: Elastic needs dist.init_process_group("goccl"), with no other backend')
    if backend.connection.is_elastic:
        raise RuntimeError("goccl: a program can have only one elastic loop, since a replacement would join the first")
    if backend.sequence > backend.barriers:
        raise RuntimeError(
            "goccl: this program communicates before its elastic loop, which a replacement could not do: give "
            "DistributedDataParallel init_sync=False, and move all other calls but barriers into the loop or after it"
        )
    if len(dist.distributed_c10d._world.pg_map) > 1:
        raise RuntimeError(
            "goccl: this program makes another process group before its elastic loop, which a replacement could not do: "
            "use the default group"
        )
    return backend.connection


def replace(connection: Connection) -> None:
    """Destroy all process groups, and make a default group of `connection`. It makes no collective."""
    # Each init wraps this hook in another, which would add one more prefix to every line of a traceback.
    excepthook = sys.excepthook
    connection.is_elastic = True
    dist.destroy_process_group()
    dist.init_process_group(
        NAME,
        store=PrefixStore("default_pg", connection.store),
        rank=connection.rank,
        world_size=connection.size,
        timeout=connection.timeout,
        pg_options=connection,
    )
    sys.excepthook = excepthook
