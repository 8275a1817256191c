"""What init exposes: its listening sockets, and what it writes to the store."""

import contextlib
import os
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pytest
import torch.distributed as dist
from ranks import join, run

import goccl


def sockets(pid, table, inode_column):
    """Return the rows of a table in /proc/net that belong to a process."""
    links = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):  # it has just been closed
            links.add(os.readlink(fd))
    rows = (line.split() for line in Path("/proc/net", table).read_text().splitlines())
    return [row for row in rows if f"socket:[{row[inode_column]}]" in links]


def give_up(rank, store):
    """Fail an init to which the other rank does not come."""
    with pytest.raises(goccl.Error):
        dist.init_process_group("goccl", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=0.05))
    dist.distributed_c10d._world.group_count = 0


def test_one_host_listens_on_no_tcp_port():
    def body(rank, folder):
        store = dist.FileStore(folder + "/store", -1)
        if rank == 1:  # its request stays in the store
            give_up(rank, store)
            store.set("given up", "")
        store.wait(["given up"])
        store.set(f"pid {rank}", str(os.getpid()))
        listening = []
        if rank == 2:
            pid = int(store.get("pid 0"))
            # The rendezvous has its listener, and a connection from each of the other two ranks.
            while sum("goccl/id/" in row[-1] for row in sockets(pid, "unix", 6)) < 3:
                time.sleep(0.01)
            listening = [row[1] for table in ("tcp", "tcp6") for row in sockets(pid, table, 9) if row[3] == "0A"]
        dist.init_process_group("goccl", store=store, rank=rank, world_size=3)
        assert listening == []

    run(3, body)


def test_the_secret_is_never_in_the_store():
    def body(rank, folder):
        with mock.patch("goccl._comm.init_rank", wraps=goccl._comm.init_rank) as init_rank:
            join(rank, 2, folder)
        unique_id, ever_set = init_rank.call_args.args[1], Path(folder, "store").read_bytes()
        dist.barrier()
        for piece in (unique_id[start : start + 8] for start in range(0, 40, 8)):
            assert piece not in ever_set and piece.hex().encode() not in ever_set

    run(2, body)
