"""The init method "goccl://", which starts torch.distributed under any launcher that goccl knows.

With torchrun's variables it is "env://". Without them, the ranks meet by `goccl.init`, and rank 0 serves
a TCPStore and broadcasts its address. Each rank then sets torchrun's variables, which frameworks read.
"""

import hashlib
import os
import socket
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import torch.distributed as dist
from torch._C._distributed_c10d import Store, TCPStore
from torch.distributed.rendezvous import rendezvous

from .. import Comm, init
from ._options import seconds
from ._rendezvous import connect_timeout

_LOOPBACK = "127.0.0.1"
# This has room for the longest host name and a port.
_ADDRESS_BYTES = 512

# These are the earlier values of the variables that were set here. None stands for a variable that was unset.
_replaced: dict[str, str | None] = {}


def handler(url: str, timeout: timedelta = dist.default_pg_timeout) -> Iterator[tuple[Store, int, int]]:
    """Yield the store, the rank and the size. PyTorch puts the caller's `rank` and `world_size` in the URL's query."""
    query = dict(parse_qsl(urlsplit(url).query))
    rank = int(query.get("rank", -1))
    size = int(query.get("world_size", -1))
    _restore_variables()  # The store that they name ended with the previous group.
    if _has_torchruns_variables():
        yield from rendezvous("env://", rank, size, timeout=timeout)
        return
    with init(params=connect_timeout(seconds(timeout) or 0, {})) as comm:
        if rank not in (-1, comm.rank) or size not in (-1, comm.size):
            raise ValueError(f"goccl: the launcher started rank {comm.rank} of {comm.size}, so pass no other rank or world_size")
        hosts = _gather_hosts(comm)
        store = _open_store(comm, one_host=len(set(hosts)) == 1, timeout=timeout)
        rank = comm.rank
    _set_variables(rank, hosts, store)
    yield store, rank, len(hosts)


def _has_torchruns_variables() -> bool:
    if not all(os.environ.get(name) for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")):
        return False
    # A container may set a size of 1, which all the ranks of an mpiexec inside it then inherit.
    return os.environ["WORLD_SIZE"] != "1" or dist.is_torchelastic_launched()


def _gather_hosts(comm: Comm) -> list[bytes]:
    """Return an id of each rank's host. Ranks with the same id reach each other on loopback."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    network = os.readlink("/proc/self/ns/net")
    own = hashlib.sha256(f"{socket.gethostname()} {boot} {network}".encode()).digest()
    ids = bytearray(comm.size * len(own))
    comm.all_gather(ids, own)
    return [bytes(ids[start : start + len(own)]) for start in range(0, len(ids), len(own))]


def _open_store(comm: Comm, one_host: bool, timeout: timedelta) -> TCPStore:
    if comm.rank != 0:
        host, port = _broadcast_address(comm)
        return TCPStore(host, port, comm.size, is_master=False, timeout=timeout)
    with _listen(one_host) as listener:
        host, port = _broadcast_address(comm, _LOOPBACK if one_host else _own_host(), listener.getsockname()[1])
        return TCPStore(host, port, comm.size, is_master=True, timeout=timeout, master_listen_fd=listener.detach())


def _listen(one_host: bool) -> socket.socket:
    """Open the store's port, which a TCPStore by itself would open on all interfaces."""
    port = int(os.environ.get("MASTER_PORT") or 0)
    if one_host:
        return socket.create_server((_LOOPBACK, port), backlog=socket.SOMAXCONN)
    dual_stack = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dual_stack else socket.AF_INET
    return socket.create_server(("", port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=dual_stack)


def _own_host() -> str:
    """Return the name by which the other hosts have reached rank 0 in `goccl.init`, or else its host name."""
    address = urlsplit("//" + os.environ.get("GOCCL_COMM_ID", ""))
    return address.hostname or os.environ.get("MASTER_ADDR") or socket.gethostname()


def _broadcast_address(comm: Comm, host: str = "", port: int = 0) -> tuple[str, int]:
    """Return the host and port that rank 0 has passed."""
    address = bytearray(f"{host} {port}".encode().ljust(_ADDRESS_BYTES))
    comm.broadcast(address, root=0)
    root_host, root_port = address.decode().split()
    return root_host, int(root_port)


def _set_variables(rank: int, hosts: list[bytes], store: TCPStore) -> None:
    own = hosts[rank]
    nodes = list(dict.fromkeys(hosts))
    variables = {
        "RANK": rank,
        "WORLD_SIZE": len(hosts),
        "LOCAL_RANK": hosts[:rank].count(own),
        "LOCAL_WORLD_SIZE": hosts.count(own),
        "GROUP_RANK": nodes.index(own),
        "GROUP_WORLD_SIZE": len(nodes),
        "MASTER_ADDR": store.host,
        "MASTER_PORT": store.port,
        # With this, Lightning reads the variables above. Otherwise it starts mpi4py, which may be built for another MPI.
        "TORCHELASTIC_RUN_ID": "none",
    }
    for name, value in variables.items():
        _replaced[name] = os.environ.get(name)
        os.environ[name] = str(value)


def _restore_variables() -> None:
    for name, value in _replaced.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    _replaced.clear()
