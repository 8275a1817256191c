"""One rank passes a bad argument, and the others fail at once with its number and its reason."""

import gc
import threading
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist
from ranks import meet, on_comms, on_groups
from torch.distributed import ReduceOp
from torch.distributed.tensor import DTensor

import goccl
from goccl import Code, Op

# A rank that is not told would fail with Code.TIMEOUT.
LIMIT = 20


def blames(rank, phrase, code=Code.INVALID_ARGUMENT):
    return pytest.raises(goccl.Error, match=phrase, check=lambda error: (error.code, error.ranks) == (code, [rank]))


@on_comms(2, env={"GOCCL_TIMEOUT": f"job={LIMIT}s"})
def test_arrays(world):
    x, released = np.ones(4, "f"), memoryview(bytearray(1))
    released.release()
    for kind, phrase, call in [
        (TypeError, "dst is a list", lambda c: c.all_reduce([1.0])),
        (TypeError, "dst holds float32, and the other buffer float64", lambda c: c.all_reduce(x, np.ones(4))),
        (TypeError, "Python objects", lambda c: c.broadcast(np.array([None]), root=0)),
        (TypeError, "Python objects", lambda c: c.broadcast(goccl.view(np.array([None]), goccl.Type.UINT8), root=0)),
        (TypeError, "Python objects", lambda c: c.broadcast(np.zeros(1, "M8[s],O"), root=0)),
        (TypeError, "other pointers", lambda c: c.broadcast(np.array(["text"], "T"), root=0)),
        (ValueError, "dst cannot be read: .*released", lambda c: c.all_reduce(released)),
        (TypeError, "integer", lambda c: c.broadcast(x, root=0.0)),
        (TypeError, "keyword-only argument: 'root'", lambda c: c.broadcast(x)),
        (TypeError, "positional argument", lambda c: c.barrier(1)),
        (ValueError, "read-only", lambda c: c.all_reduce(b"1234")),
        (ValueError, "not contiguous", lambda c: c.all_reduce(x[::2])),
        (ValueError, "not contiguous", lambda c: c.all_reduce(x.reshape(2, 2).T)),
        (ValueError, "dst has 4 elements, and the call needs 8", lambda c: c.all_gather(x, x)),
        (ValueError, "add up to 3", lambda c: c.all_gather(x, x[:1], counts=[1, 2])),
        (ValueError, "cannot share equally", lambda c: c.all_to_all(x[:3], x[:3])),
        (ValueError, "BITOR is not an op for float32", lambda c: c.all_reduce(x, op=Op.BITOR)),
        (ValueError, "SUM is not an op for >f4", lambda c: c.all_reduce(x.astype(">f"))),
        (ValueError, "root is 4294967296", lambda c: c.broadcast(x, root=2**32)),
        (ValueError, "the root needs dst", lambda c: c.gather(None, x, root=1)),
        (ValueError, "the root needs dst", lambda c: c.reduce(None, x, root=1)),
        (ValueError, "the root needs src", lambda c: c.scatter(x, None, root=1)),
        (ValueError, "src has 4 elements", lambda c: c.reduce_scatter(x, x)),
        (ValueError, "whole number", lambda c: c.all_reduce(goccl.view(bytearray(3), goccl.Type.FLOAT16))),
        (ValueError, "peer is 2", lambda c: c.send(x, 2)),
        (ValueError, "tag is -1", lambda c: c.recv(x, 0, tag=-1)),
        (TypeError, "buf is a list", lambda c: c.verify([])),
        (ValueError, "color is -2", lambda c: c.split(-2)),
        (ValueError, "read-only", lambda c: c.group(lambda g: g.all_reduce(b"1234"))),
        (ValueError, "read-only", lambda c: c.start(lambda g: g.all_reduce(b"1234"))),
        (TypeError, "not callable", lambda c: c.start(None)),
        (goccl.Error, "overlaps", lambda c: c.all_reduce(x[:2], x[1:3])),
    ]:
        with world.split(0) as comm:
            world.barrier()
            if comm.rank == 1:
                with pytest.raises(kind, match=phrase):
                    call(comm)
            else:
                with blames(1, phrase):
                    comm.all_reduce(x)
            world.barrier()
            with blames(1, phrase):
                comm.barrier()


@on_comms(2, env={"GOCCL_TIMEOUT": f"job={LIMIT}s"})
def test_a_record_function_that_raises(comm):
    if comm.rank == 1:
        with pytest.raises(ZeroDivisionError):
            comm.group(lambda g: (g.barrier(), 1 / 0))
    with blames(1, "ZeroDivisionError: division by zero", Code.ABORTED):
        comm.barrier()


@on_groups(2)
def test_tensors(rank, size):
    x, freed = torch.ones(4), torch.ones(9000)
    tail, gaps = freed[5000:], freed[5000::2]
    freed.untyped_storage().resize_(0)
    mesh = dist.init_device_mesh("cpu", (size,))
    cases = [
        ("freed", lambda g: dist.all_reduce(freed, group=g)),
        ("freed", lambda g: dist.all_reduce(tail, group=g, async_op=True)),
        ("freed", lambda g: dist.broadcast(gaps, 0, g)),
        ("BITAND is not an op for float32", lambda g: dist.all_reduce(x, ReduceOp.BAND, g)),
        ("AVG is not an op for bool", lambda g: dist.reduce(x.bool(), 0, ReduceOp.AVG, g)),
        ("PREMUL_SUM is not an op for int32", lambda g: dist.all_reduce(x.int(), dist._make_nccl_premul_sum(2.0), g)),
        ("MAX is not an op for a sparse", lambda g: dist.all_reduce(x.to_sparse(), ReduceOp.MAX, g)),
        ("root is 5", lambda g: g.broadcast(x, 5)),
        ("3 tensors for 2 ranks", lambda g: dist.all_gather([x, x, x], x, g)),
        ("3 tensors for 2 ranks", lambda g: dist.reduce_scatter(x, [x, x, x], group=g)),
        ("3 tensors for 2 ranks", lambda g: dist.all_to_all([x, x, x], [x, x], g)),
        ("must have one size", lambda g: dist.gather(x, [x, x[:1]], 1, g)),
        ("must have one size", lambda g: dist.scatter(x, [x, x[:1]], 1, g)),
        ("4 elements in the input, and 1 in the output", lambda g: dist.all_gather([x[:1], x[1:2]], x.clone(), g)),
        ("the call needs 8", lambda g: dist.all_gather_into_tensor(torch.ones(6), x, g)),
        ("the call needs 8", lambda g: dist.reduce_scatter_tensor(x, torch.ones(6), group=g)),
        ("for each rank, a list", lambda g: g.allgather_coalesced([[x]], [x])),
        ("add up to 3", lambda g: dist.all_to_all_single(x.clone(), x, [2, 2], [1, 2], g)),
        ("cannot share 3 rows", lambda g: dist.all_to_all_single(torch.ones(3, 2), torch.ones(3, 2), group=g)),
        ("tag is -1", lambda g: dist.send(x, 0, g, tag=-1)),
        ("freed", lambda g: dist.irecv(freed, 0, g)),
    ]
    if torch.__version__ < "2.14":  # From then on, the dispatcher deals with these.
        cases += [
            ("on meta", lambda g: dist.all_reduce(torch.ones(1, device="meta"), group=g)),
            ("on meta", lambda g: g.allreduce_coalesced([x, x.to("meta")])),
            ("DTensor has no memory", lambda g: dist.all_reduce(DTensor.from_local(x, mesh), group=g)),
            ("only all_reduce takes sparse", lambda g: dist.broadcast(x.to_sparse(), 0, g)),
            ("incompatible", lambda g: g.monitored_barrier("soon")),
        ]
    for phrase, call in cases:
        group = dist.new_group(timeout=timedelta(seconds=LIMIT))
        dist.barrier()
        if rank == 1:
            with pytest.raises((TypeError, ValueError), match=phrase):
                call(group)
        with blames(1, phrase):
            dist.barrier(group)
        with blames(1, phrase):
            dist.recv(x, 1 - rank, group)
        dist.barrier()
        dist.destroy_process_group(group)


@on_groups(2)
def test_another_thread_is_in_a_collective(rank, size):
    def wait_in_barrier():
        with pytest.raises(goccl.Error, check=lambda error: error.ranks == [1]) as caught:
            dist.barrier()
        errors.append(caught.value)

    errors = []
    meet("joined", rank, size)
    if rank == 1:
        waiter = threading.Thread(target=wait_in_barrier)
        waiter.start()
        waiter.join(0.1)
        with pytest.raises(ValueError, match="tag is -1"):
            dist.send(torch.ones(1), 0, tag=-1)
        waiter.join()
        assert errors
    else:
        with blames(1, "tag is -1"):
            dist.recv(torch.ones(1), 1)
    meet("told", rank, size)


@on_comms(2)
def test_finalizer_leaves_the_error_alone(world):
    class Garbage:
        """Each collection finds one of these, whose finalizer makes a call that fails."""

        def __init__(self):
            self.cycle = self

        def __del__(self):
            if collecting:
                with pytest.raises(goccl.Error, match="GOCCL_BUFFSIZE"):
                    goccl.init_all(1, params={"GOCCL_BUFFSIZE": "lots"})
                Garbage()

    if world.rank == 1:
        world.abort()
    collecting = True
    Garbage()
    gc.set_threshold(1)
    for _ in range(20):
        with blames(1, "rank 1 aborted", Code.ABORTED):
            world.barrier()
    collecting = False
