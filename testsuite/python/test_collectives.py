"""torch.distributed's calls, each against values worked out in one process.

cuda_cases.py runs most of these bodies again, with a GPU as the default device.
"""

import functools
import itertools
import threading

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import on_groups
from torch.distributed import ReduceOp

import goccl.torch

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FOLDS = {ReduceOp.SUM: torch.add, ReduceOp.PRODUCT: torch.mul, ReduceOp.MIN: torch.minimum, ReduceOp.MAX: torch.maximum}
BITWISE = {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or, ReduceOp.BXOR: torch.bitwise_xor}


def same(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)


def values(seed, *shape, dtype=torch.float32):
    def draw():
        return torch.randint(4, shape, generator=generator, device="cpu")

    generator = torch.Generator().manual_seed(seed)
    return (draw() + 1j * draw() if dtype.is_complex else draw()).to(torch.get_default_device(), dtype)


def strided(tensor):
    """Return a copy with gaps between its elements, and its dimensions in reverse order in memory."""
    room = torch.zeros(*reversed(tensor.shape), 2, dtype=tensor.dtype)[..., 0]
    return room.permute(tuple(reversed(range(tensor.dim())))).copy_(tensor)


def started(function, *args, **kwargs):
    function(*args, **kwargs, async_op=True).wait()


def blocking(function, *args, **kwargs):
    assert function(*args, **kwargs) is None


def manners():
    return itertools.product([blocking, started], [torch.clone, strided], [torch.float32, torch.bool, torch.complex64])


@on_groups(1, 3)
def test_all_reduce(rank, size):
    """Contiguous real tensors take the fast path, and all the others its reference."""
    cases = [(dtype, op, fold) for dtype in [*FLOATS, *INTEGERS, torch.bool] for op, fold in FOLDS.items()]
    cases += [(dtype, op, fold) for dtype in [*INTEGERS, torch.bool] for op, fold in BITWISE.items()]
    cases += [(dtype, ReduceOp.SUM, torch.add) for dtype in (torch.complex64, torch.complex128)]
    for (dtype, op, fold), shape in itertools.product(cases, [(), (0, 3), (5, 7)]):
        everyone = [values(other, *shape, dtype=dtype) for other in range(size)]
        for call, form in itertools.product([blocking, started], [torch.clone, strided]):
            call(dist.all_reduce, tensor := form(everyone[rank]), op)
            same(tensor, functools.reduce(fold, everyone))
    for dtype in FLOATS:
        dist.all_reduce(mean := torch.full((9,), 2.0 * rank, dtype=dtype), ReduceOp.AVG)
        assert mean.tolist() == [size - 1] * 9


@on_groups(2)
def test_unusual_tensors(rank, size):
    negated = torch.tensor([1j * (rank + 1)]).conj().imag if rank else torch.tensor([-1.0])
    dist.all_reduce(negated)
    assert negated == -3
    dist.group.WORLD.allreduce([conjugate := torch.tensor([1j]).conj() if rank else torch.tensor([2j])]).wait()
    assert conjugate == 1j

    weight = torch.nn.Parameter(strided(torch.ones(2, 3)))
    with torch.inference_mode():
        frozen = strided(torch.ones(2, 3))
    version = weight._version
    for tensor in (weight, frozen):
        dist.all_reduce(tensor, async_op=True).get_future().wait()
        assert tensor.sum() == 12
    assert weight._version == version

    dist.broadcast(odd := torch.full((2,), rank).to(torch.float8_e4m3fnuz), 1)
    dist.all_reduce(pending := functional.all_reduce(torch.ones(2), "sum", dist.group.WORLD))
    assert odd.float().tolist() == [1, 1] and pending.tolist() == [4, 4]


@on_groups(2, 3)
def test_even_collectives(rank, size):
    for call, form, dtype in manners():
        everyone, root = values(0, size, size, 2, 3, dtype=dtype), size - 1
        total = functools.reduce(torch.add, everyone)

        def blank(*shape, form=form, dtype=dtype):
            return form(torch.zeros(*shape, 2, 3, dtype=dtype))

        def blocks():
            return [blank() for _ in range(size)]

        mine, parts = form(everyone[rank]), [form(part) for part in everyone[rank]]
        call(dist.broadcast, out := form(mine), root)
        same(out, everyone[root])
        call(dist.reduce, out := form(mine), root)
        same(out, total if rank == root else mine)
        call(dist.all_gather, outs := blocks(), parts[0])
        same(torch.stack(outs), everyone[:, 0])
        call(dist.all_gather_into_tensor, out := blank(size), parts[0])
        same(out, everyone[:, 0])
        call(dist.gather, parts[1], outs := blocks() if rank == root else None, root)
        assert rank != root or torch.equal(torch.stack(outs), everyone[:, 1])
        call(dist.scatter, out := blank(), parts if rank == root else None, root)
        same(out, everyone[root, rank])
        call(dist.reduce_scatter, out := blank(), parts)
        same(out, total[rank])
        call(dist.reduce_scatter_tensor, out := blank(), mine)
        same(out, total[rank])
        call(dist.all_to_all, outs := blocks(), parts)
        same(torch.stack(outs), everyone[:, rank])
        call(dist.all_to_all_single, out := blank(size), mine)
        same(out, everyone[:, rank])
        call(dist.barrier)
        same(mine, everyone[rank])


@on_groups(3)
def test_uneven_collectives(rank, size):
    for call, form, dtype in manners():
        # Rank i has i * j rows for rank j.
        sent = [[values(3 * i + j, i * j, 2, dtype=dtype) for j in range(size)] for i in range(size)]
        mine, due, rows = [form(t) for t in sent[rank]], [row[rank] for row in sent], [rank * j for j in range(size)]
        call(dist.all_to_all, outs := [form(torch.zeros_like(t)) for t in due], mine)
        same(outs, due)
        call(dist.all_to_all_single, out := form(torch.zeros_like(torch.cat(due))), form(torch.cat(mine)), rows, rows)
        same(out, torch.cat(due))
        call(dist.all_gather, outs := [form(torch.zeros_like(row[1])) for row in sent], mine[1])
        same(outs, [row[1] for row in sent])
        call(dist.reduce_scatter, out := form(torch.zeros_like(sent[1][rank])), [form(t) for t in sent[1]])
        same(out, functools.reduce(torch.add, [sent[1][rank]] * size))


@on_groups(2)
def test_overlapping_tensors(rank, size):
    for start in (0, 1, 2):
        data = torch.arange(4.0) + 10 * rank
        dist.all_gather_into_tensor(data, data[start : start + 2])
        assert data.tolist() == [start, start + 1, start + 10, start + 11]
        dist.reduce_scatter_tensor(data[start : start + 2], data)
        assert data[start] == 2 * (start + 10 * rank)
    data = torch.arange(2.0) + 10 * rank
    dist.all_to_all_single(data, data)
    assert data.tolist() == [rank, 10 + rank]


@on_groups(2, 3)
def test_coalesced_collectives(rank, size):
    def inputs(of=rank):
        return [values(of, 3), strided(values(of + 9, 2, 4)), values(of, 70_000)]

    everyone = [inputs(other) for other in range(size)]
    totals = [sum(column) for column in zip(*everyone, strict=True)]
    same(dist.all_reduce_coalesced(inputs(), async_op=True).wait(), totals)
    dist.all_gather_coalesced(outs := [[torch.zeros_like(t) for t in inputs()] for _ in range(size)], inputs())
    same(outs, everyone)
    for device in (None, torch.get_default_device()):
        with dist._coalescing_manager(device=device, async_ops=True) as manager:
            for tensor in (outs := inputs()):
                dist.all_reduce(tensor)
        manager.wait()
        same(outs, totals)
    # PyTorch 2.10 itself refuses strided tensors here.
    dense = inputs() if torch.__version__ >= "2.13" else [t.contiguous() for t in inputs()]
    gathered = functional.all_gather_into_tensor_coalesced(dense, dist.group.WORLD)
    same([t + 0 for t in gathered], [torch.cat(column) for column in zip(*everyone, strict=True)])
    scattered = functional.reduce_scatter_tensor_coalesced([t + 0 for t in gathered], "avg", [0] * 3, dist.group.WORLD)
    same([t + 0 for t in scattered], inputs())
    same(functional.all_to_all_single(torch.full((size,), rank), None, None, dist.group.WORLD) + 0, torch.arange(size))
    same(functional.broadcast(torch.full((2,), rank), 1, dist.group.WORLD) + 0, torch.tensor([1, 1]))


@on_groups(3)
def test_sparse_all_reduce(rank, size):
    for call, dims, op in itertools.product([dist.all_reduce, functools.partial(started, dist.all_reduce)], [1, 2], "+/"):
        everyone = [values(other, 6, 4) * (values(other + 5, 6, 1) > 1) * other for other in range(size)]
        call(tensor := everyone[rank].to_sparse(dims), ReduceOp.SUM if op == "+" else ReduceOp.AVG)
        same(tensor.to_dense(), sum(everyone) / (1 if op == "+" else size))


@on_groups(3)
def test_sparse_shapes_that_differ(rank, size):
    with pytest.raises(ValueError, match=r"rank 2 has the sparse dimensions and shape \[1, 4\]") as caught:
        dist.all_reduce(torch.ones(3 + rank // 2).to_sparse())
    assert caught.value.ranks == [2]
    dist.barrier()


@on_groups(3)
def test_point_to_point(rank, size):
    after, before, large = (rank + 1) % size, (rank - 1) % size, 1 << 21
    got = strided(torch.zeros(large))
    ops = [dist.P2POp(dist.isend, torch.full((large,), float(rank)), after), dist.P2POp(dist.irecv, got, before)]
    for work in dist.batch_isend_irecv(ops):
        work.wait()
    assert got.min() == got.max() == before

    for tag in (1, 2):
        dist.isend(torch.tensor([tag]), after, tag=tag)  # nothing else holds the tensor
    for tag in (2, 1):
        assert dist.recv(got := torch.zeros(1, dtype=torch.long), tag=tag) == before and got == tag
    dist.barrier()
    dist.irecv(torch.zeros(1), before, tag=99)  # it is never answered, and must not hold up the end


@on_groups(2)
def test_a_send_passes_another_threads_collective(rank, size):
    if rank == 0:
        sender = threading.Timer(0.1, dist.send, (torch.ones(1), 1))
        sender.start()
    else:
        assert dist.recv(torch.zeros(1), 0) == 0
    dist.barrier()
    if rank == 0:
        sender.join()


@on_groups(2)
def test_work_and_futures(rank, size):
    tensor = strided(torch.ones(3, 3))
    if rank == 1:
        dist.recv(torch.zeros(1), 0)
    work = dist.all_reduce(tensor, async_op=True)
    # A callback may wait for a further collective, as PowerSGD's hook does.
    chained = work.get_future().then(lambda f: dist.all_reduce(f.value()[0] + 1, async_op=True).get_future().wait()[0])
    if rank == 0:
        assert not work.is_completed() and not chained.done()
        dist.send(torch.zeros(1), 1)
    assert chained.wait().sum() == 54 and tensor.sum() == 18
    assert work.is_completed() and work.is_success() and work.exception() is None and work.result()[0] is tensor


@on_groups(2)
def test_a_future_is_done_once_its_work_is(rank, size):
    for turn in range(1000):
        work = dist.all_reduce(torch.ones(1), async_op=True)
        future = work.get_future()
        while not (work.wait() if turn % 10 else work.is_completed()):
            pass
        assert future.value()[0] == 2


@on_groups(2)
def test_the_groups_short_forms(rank, size):
    group, tensor, outs = dist.group.WORLD, torch.tensor([rank + 2]), [torch.tensor([0]), torch.tensor([0])]
    group.allgather(outs, tensor).wait()
    group.allreduce(tensor, op=ReduceOp.PRODUCT).wait()
    group.reduce(tensor, 1, ReduceOp.SUM).wait()
    group.broadcast(tensor, root=1).wait()
    group.barrier().wait()
    assert (
        outs == [2, 3]
        and tensor == 12
        and (group._get_backend(torch.device("cpu")).name(), dist.get_backend(), group.group_name) == ("goccl", "goccl", "0")
    )


@on_groups(2, 3)
def test_objects_and_subgroups(rank, size):
    dist.all_gather_object(got := [None] * size, {"rank": rank, "text": "x" * rank})
    assert got == [{"rank": other, "text": "x" * other} for other in range(size)]
    dist.broadcast_object_list(got := [rank, [rank]], 1)
    assert got == [1, [1]]
    dist.gather_object(str(rank), got := [None] * size if rank == 0 else None)
    assert rank > 0 or got == list("0123"[:size])
    dist.scatter_object_list(got := [None], list("abcd"[:size]), 1)
    assert got == ["abcd"[rank]]
    (dist.recv_object_list if rank else dist.send_object_list)(got := [rank], *([0] if rank else [1])) if rank < 2 else None
    assert rank >= 2 or got == [0]

    for members in ([0], [0, size - 1], list(range(1, size))):
        group = dist.new_group(members)
        if rank in members:
            dist.all_reduce(total := torch.tensor(2**rank), group=group)
            dist.broadcast(last := torch.tensor(rank), members[-1], group)
            assert total == sum(2**member for member in members) and last == members[-1]
            dist.destroy_process_group(group)
    dist.monitored_barrier(dist.new_group(backend="gloo"))


@on_groups(2)
def test_allocated_tensors(rank, size):
    tensor = goccl.torch.alloc((512, 1024), torch.bfloat16)
    assert tensor.shape == (512, 1024) and not tensor.any()
    dist.all_reduce(tensor.add_(rank + 1))
    assert tensor.min() == tensor.max() == 3
    assert goccl.torch.alloc(0).shape == (0,) and goccl.torch.alloc(()).dtype == torch.float32
