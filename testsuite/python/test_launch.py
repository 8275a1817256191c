"""The init method "goccl://". The tests in frameworks_test.go run it under real launchers."""

import os
import socket
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import run

import goccl


def join(size, **kwargs):
    dist.init_process_group("goccl", "goccl://", **kwargs)
    total = torch.ones(1)
    dist.all_reduce(total)
    assert total.item() == size


def listening_addresses(port):
    """Return the addresses on which a port is open, in the kernel's hexadecimal."""
    addresses = []
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table) as rows:
            sockets = [row.split() for row in rows]
        addresses += [s[1].split(":")[0] for s in sockets if s[1].endswith(f":{port:04X}") and s[3] == "0A"]
    return addresses


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@pytest.mark.parametrize("size", [1, 3])
def test_each_init_sets_torchruns_variables_and_listens_on_loopback(size):
    def body(rank, folder):
        for _ in range(2):
            join(size)
            want = {"RANK": rank, "WORLD_SIZE": size, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": size, "GROUP_RANK": 0}
            assert {name: int(os.environ[name]) for name in want} == want
            assert os.environ["MASTER_ADDR"] == "127.0.0.1"
            assert listening_addresses(int(os.environ["MASTER_PORT"])) == ["0100007F"]
            dist.barrier()
            dist.destroy_process_group()

    run(size, body)


def test_torchruns_variables_come_first():
    def body(rank, folder):
        os.environ["RANK"] = str(1 - rank)
        join(2)
        assert dist.get_rank() == 1 - rank

    run(2, body, env={"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()})


def test_an_inherited_size_of_one_does_not_split_the_job():
    port = free_port()

    def body(rank, folder):
        join(2)
        assert os.environ["MASTER_PORT"] == port

    run(2, body, env={"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port})


def test_rank_and_size_must_be_the_launchers():
    def body(rank, folder):
        with pytest.raises(ValueError, match="the launcher started rank 0 of 1"):
            join(2, rank=0, world_size=2)
        join(1, rank=0, world_size=1)

    run(1, body)


def test_the_timeout_limits_the_wait_for_a_missing_rank():
    def body(rank, folder):
        if rank == 0:
            with pytest.raises(goccl.Error) as raised:
                join(2, timeout=timedelta(seconds=0.3))
            assert raised.value.code == goccl.Code.TIMEOUT
            assert "300ms" in str(raised.value)

    run(2, body, env={"GOCCL_CONNECT_TIMEOUT": ""})
