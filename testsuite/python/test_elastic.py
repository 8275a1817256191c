"""goccl.torch.Elastic: ranks die at chosen points, and are replaced as `goccl run` would replace them."""

import collections
import contextlib
import faulthandler
import json
import multiprocessing
import os
import signal
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch._dynamo  # Every optimizer imports this, which would take each rank seconds.
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from ranks import TIMEOUT, assert_same_weights, die, join, on_groups
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import goccl
from goccl._spec import ENDED_KEY
from goccl.torch import Elastic, _job_store, _membership, _progress, _replica, _transfer

SAMPLES = 48
EPOCHS = 2
KILLED = -signal.SIGKILL
INPUTS = torch.randn(SAMPLES, 4, generator=torch.Generator().manual_seed(0))
DATASET = TensorDataset(torch.arange(SAMPLES), INPUTS)


class Job:
    """Forked ranks that meet at a FileStore, which outlives them. A process is named by its rank and its restart count."""

    def __init__(self, folder):
        self.folder = folder
        self.store = dist.FileStore(f"{folder}/store", -1)

    def run(self, size, body, restarts=(), env=None):
        """Call body(process), and replace a rank that fails as often as it is in `restarts`. Return each rank's statuses."""
        assert goccl._library.load.cache_info().currsize == 0
        left = list(restarts)
        statuses = [[] for _ in range(size)]
        running = {}

        def main(rank, count):
            os.environ.pop("GOCCL_CONNECT_TIMEOUT", None)
            os.environ.update(env or {}, GOCCL_RESTART_COUNT=str(count))
            faulthandler.dump_traceback_later(TIMEOUT - 5, file=sys.__stderr__)
            (self.folder / f"started-{rank}-{count}").touch()
            try:
                join(rank, size, self.folder, timeout=2 * TIMEOUT)  # A wait for this timeout fails the test.
                body(Process(self.folder, rank, count))
            except goccl.Error as error:
                (self.folder / f"error-{rank}").write_text(str(error))
                raise
            os._exit(0)  # A FileStore that is freed may delete its file.

        def start(rank):
            process = multiprocessing.get_context("fork").Process(target=main, args=(rank, len(statuses[rank])))
            process.start()
            running[rank] = process

        try:
            for rank in range(size):
                start(rank)
            while running:
                # A join would also wait for a dead rank's DataLoader workers.
                until(lambda: not all(process.is_alive() for process in running.values()))
                rank = next(rank for rank, process in running.items() if not process.is_alive())
                process = running.pop(rank)
                statuses[rank].append(process.exitcode)
                if process.exitcode != 0 and rank in left:
                    left.remove(rank)
                    start(rank)
                else:
                    self.store.set(f"{ENDED_KEY}{rank}", str(process.exitcode))
        finally:
            for process in running.values():
                process.kill()
                process.join()
        return statuses

    def error(self, rank):
        return (self.folder / f"error-{rank}").read_text()

    def records(self):
        """Return a record of each backward pass that ended, on any process."""
        return [json.loads(line) for path in self.folder.glob("steps-*") for line in path.read_text().splitlines()]

    def check(self, finishers, repeats=0, seed=0):
        """Check that each epoch covered the samples, and that the finishers have the weights of one process with their batches.

        An epoch's last step may repeat up to `repeats` samples. `seed` is that of the weights with which the job began.
        """
        steps = collections.defaultdict(list)
        for record in self.records():
            steps[record["step"]].append(record)
        assert sorted(steps) == list(range(len(steps)))
        for epoch in range(EPOCHS):
            samples = [sample for record in self.records() if record["epoch"] == epoch for sample in record["samples"]]
            assert set(samples) == set(range(SAMPLES))
            assert len(samples) <= SAMPLES + repeats
        reference = network(seed)
        optimizer, scheduler = optimizer_of(reference)
        for step in sorted(steps):
            optimizer.zero_grad()
            torch.stack([reference(INPUTS[record["samples"]]).square().mean() for record in steps[step]]).mean().backward()
            optimizer.step()
            scheduler.step()
        for rank in finishers:
            final = torch.load(self.folder / f"final-{rank}")
            assert final["ranks"] == list(finishers)
            model = network(seed=0)
            model.load_state_dict(final["model"])
            assert_same_weights(model, reference)


class Process:
    def __init__(self, folder, rank, count):
        self.folder = folder
        self.rank = rank
        self.name = (rank, count)

    def prepare(self, workers=0, **ddp_options):
        """Each process starts with other weights, so a state that is not transferred shows."""
        self.model = DDP(network(seed=self.rank + 10 * self.name[1]), init_sync=False, **ddp_options)
        self.optimizer, self.scheduler = optimizer_of(self.model)
        self.loader = DataLoader(DATASET, 2, sampler=DistributedSampler(DATASET), num_workers=workers)
        self.elastic = Elastic(self.model, self.loader, self.optimizer, self.scheduler, epochs=EPOCHS)

    def train(self, before=lambda step: None, after=lambda step: None, **options):
        """`before` and `after` are called on either side of each backward pass."""
        self.prepare(**options)
        for step, (samples, inputs) in self.elastic:
            before(step)
            self.optimizer.zero_grad()
            self.model(inputs).square().mean().backward()
            self.record(step, samples)
            after(step)
            self.optimizer.step()
            self.scheduler.step()
        if not self.elastic.is_late:
            ranks = [None] * dist.get_world_size()
            dist.all_gather_object(ranks, self.rank)
            assert ranks[dist.get_rank()] == self.rank
            torch.save({"model": self.model.module.state_dict(), "ranks": ranks}, self.folder / f"final-{self.rank}")

    def record(self, step, samples):
        record = {"step": step, "epoch": self.elastic.epoch, "rank": self.rank, "count": self.name[1]}
        with open(self.folder / f"steps-{self.rank}", "a") as file:
            print(json.dumps({**record, "samples": samples.tolist()}), file=file)

    def die_if(self, condition, *names):
        if condition and self.name in names:
            die()

    def die_in(self, owner, function, *names, call=1):
        """Have the named processes die when they make a call of a function."""
        original = getattr(owner, function)
        calls = []

        def fatal(*args, **kwargs):
            calls.append(None)
            self.die_if(len(calls) == call, *names)
            return original(*args, **kwargs)

        setattr(owner, function, fatal)

    def await_request(self, *ranks):
        """Hold this step until replacements have asked to join, so that they are taken in after it."""
        membership = self.elastic._membership
        until(lambda: all(rank in membership.members or membership._store.open_request(rank) for rank in ranks))
        membership._next_look = 0


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def network(seed):
    """The buffer makes DDP broadcast at every step."""
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
    model.register_buffer("seed", torch.tensor(seed))
    return model


def optimizer_of(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    return optimizer, torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture
def short_rendezvous(monkeypatch):
    monkeypatch.setattr(_membership, "RENDEZVOUS_TIMEOUT", timedelta(seconds=2))


def test_without_a_loss_the_batches_are_the_loaders(job):
    def body(p):
        dist.barrier()
        excepthook = sys.excepthook
        p.train()
        assert sys.excepthook is excepthook
        assert goccl.torch._ours(None).connection.timeout == timedelta(seconds=2 * TIMEOUT)
        expected = []
        for epoch in range(EPOCHS):
            p.loader.sampler.set_epoch(epoch)
            expected += [samples.tolist() for samples, _ in p.loader]
        assert [json.loads(line)["samples"] for line in (p.folder / f"steps-{p.rank}").read_text().splitlines()] == expected

    assert job.run(3, body) == [[0]] * 3
    job.check([0, 1, 2])


@pytest.mark.parametrize(
    ("size", "victim", "options"),
    [
        (3, 0, {}),
        (3, 1, {"workers": 1, "gradient_as_bucket_view": True}),
        (2, 0, {"find_unused_parameters": True}),
        (2, 1, {"static_graph": True}),
    ],
)
def test_a_replacement_gets_the_state_and_its_rank(job, monkeypatch, size, victim, options):
    monkeypatch.setattr(_transfer, "_CHUNK_BYTES", 1000)

    def body(p):
        def before(step):
            p.die_if(step == 2, (victim, 0))
            if step == 3:
                p.await_request(victim)
            if step == 4:
                assert (dist.get_rank(), dist.get_world_size()) == (p.rank, size)

        dist.barrier()
        p.train(before, **options)

    assert job.run(size, body, [victim]) == [[KILLED, 0] if rank == victim else [0] for rank in range(size)]
    job.check(range(size), repeats=size - 1)
    assert min(record["step"] for record in job.records() if record["count"] == 1) in (3, 4)


# At step 0, DDP has yet to broadcast the order of its buckets. Step 15 is the last.
@pytest.mark.parametrize(("fatal_step", "moment"), [(0, "before"), (0, "after"), (7, "after"), (15, "before")])
def test_survivors_train_on_every_sample_once(job, fatal_step, moment):
    def body(p):
        p.train(**{moment: lambda step: p.die_if(step == fatal_step, (0, 0))})
        dcp.save({"model": p.model.state_dict()}, checkpoint_id=p.folder / "checkpoint")

    assert job.run(3, body) == [[KILLED], [0], [0]]
    records = job.records()
    job.check([1, 2])
    assert {record["step"] for record in records if record["rank"] == 1} == {record["step"] for record in records}
    assert (job.folder / "checkpoint" / ".metadata").exists()


def test_two_ranks_die_at_once(job):
    def body(p):
        def before(step):
            p.die_if(step == 2, (0, 0), (2, 0))
            if step == 3:
                p.await_request(0, 2)

        p.train(before)

    assert job.run(4, body, [0, 2]) == [[KILLED, 0], [0], [KILLED, 0], [0]]
    job.check([0, 1, 2, 3], repeats=3)


def test_a_rank_dies_before_the_loop(job):
    def body(p):
        p.die_if(True, (0, 0))
        if p.rank != 0:  # The replacement is in init_process_group before the survivors begin their loop.
            until((p.folder / "started-0-1").exists)
        p.train(lambda step: step == 0 and p.await_request(0))

    assert job.run(3, body, [0]) == [[KILLED, 0], [0], [0]]
    job.check([0, 1, 2], repeats=2, seed=1)


@pytest.mark.parametrize(
    ("owner", "function", "seed"),
    [(_membership.Membership, "_meet", 1), (_transfer, "send", 1), (_replica.Replica, "broadcast", 0)],
)
def test_rank_0_dies_as_the_loop_begins(job, short_rendezvous, owner, function, seed):
    def body(p):
        p.die_in(owner, function, (0, 0))
        p.train()

    assert job.run(3, body) == [[KILLED], [0], [0]]
    job.check([1, 2], seed=seed)


@pytest.mark.parametrize(
    ("owner", "function", "call"),
    [
        (_membership.Membership, "shrink", 1),
        (_membership.Membership, "_meet", 2),
        (goccl.Comm, "broadcast", 4),  # Rank 0 has sent the length of the state, but not the state.
    ],
)
def test_rank_0_dies_while_the_ranks_regroup(job, short_rendezvous, owner, function, call):
    def body(p):
        def before(step):
            p.die_if(step == 2, (2, 0))
            if step in (3, 4):
                p.await_request(2)

        p.die_in(owner, function, (0, 0), call=call)
        p.train(before)

    assert job.run(3, body, [2]) == [[KILLED], [0], [KILLED, 0]]
    job.check([1, 2], repeats=1)


@pytest.mark.parametrize(("owner", "function"), [(_membership.Membership, "_meet"), (_transfer, "receive")])
def test_the_replacement_dies(job, short_rendezvous, owner, function):
    def body(p):
        def before(step):
            p.die_if(step == 2, (0, 0))
            if step in (3, 4):
                p.await_request(0)

        p.die_in(owner, function, (0, 1))
        p.train(before)

    assert job.run(2, body, [0, 0]) == [[KILLED, KILLED, 0], [0]]
    job.check([0, 1], repeats=1)


def test_accumulated_batches_of_a_dead_rank_are_trained_on_again(job):
    def body(p):
        p.prepare()
        for step, (samples, inputs) in p.elastic:
            p.die_if(step == 3, (1, 0))
            if step % 4 == 3:
                p.model(inputs).sum().backward()
            else:
                with p.model.no_sync():
                    p.model(inputs).sum().backward()
            p.record(step, samples)

    assert job.run(2, body) == [[0], [KILLED]]
    samples = [sample for record in job.records() if (record["rank"], record["epoch"]) == (0, 0) for sample in record["samples"]]
    assert sorted(samples) == list(range(SAMPLES))


@pytest.mark.parametrize("options", [{}, {"gradient_as_bucket_view": True}])
def test_a_replacement_joins_after_an_accumulation_and_gets_the_gradients(job, options):
    def body(p):
        p.prepare(**options)
        bias = p.model.module[-1].bias
        for step, (_, inputs) in p.elastic:
            p.die_if(step == 1, (1, 0))
            if step in (2, 3):
                p.await_request(1)
            assert dist.get_world_size() == (1 if step in (2, 3) else 2)
            if step in (4, 8):
                assert bias.grad.tolist() == [2, 2]
                p.optimizer.zero_grad()
            if step == 8:
                break
            with contextlib.nullcontext() if step % 4 == 3 else p.model.no_sync():
                p.model(inputs).mean().backward()

    assert job.run(2, body, [1]) == [[0], [KILLED, 0]]


def test_a_checkpoint_counts_unreduced_samples_as_lost(job):
    def body(p):
        p.prepare()
        order = list(DistributedSampler(DATASET, 1, 0))
        for step, (_, inputs) in p.elastic:
            p.die_if(step == 2, (1, 0))
            with p.model.no_sync() if step == 0 else contextlib.nullcontext():
                p.model(inputs).sum().backward()
            assert sorted(p.elastic.state_dict()["lost"]) == sorted([order[:4], [], order[9:12:2]][step])
            if step == 2:
                break

    assert job.run(2, body) == [[0], [KILLED]]


@pytest.mark.parametrize(("options", "fatal_step"), [({}, 0), ({"static_graph": True}, 0), ({"static_graph": True}, 1)])
def test_a_step_may_have_several_backward_passes(job, options, fatal_step):
    def body(p):
        p.prepare(**options)
        for step, (_, inputs) in p.elastic:
            p.die_if(step == fatal_step, (0, 0))
            for _ in range(3):
                p.optimizer.zero_grad()
                (p.model(inputs).mean() * p.rank).backward()
                assert step < fatal_step or p.model.module[-1].bias.grad.tolist() == [0.75, 0.75]
        assert p.model._has_rebuilt_buckets

    assert job.run(3, body) == [[KILLED], [0], [0]]


def test_an_evicted_rank_gets_an_error_when_it_wakes(job):
    def body(p):
        def before(step):
            if step == 2 and p.rank == 2:
                (p.folder / "pid").write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGSTOP)
            if step == 4 and p.rank == 0:
                os.kill(int((p.folder / "pid").read_text()), signal.SIGCONT)

        if p.rank != 2:
            p.train(before)
            return
        p.record = lambda step, samples: step < 2 and Process.record(p, step, samples)
        with pytest.raises(RuntimeError, match=r"rank 2 .*\[rank-failed"):
            p.train(before)
        assert p.elastic.state_dict()["step"] == 3

    assert job.run(3, body, env={"GOCCL_TIMEOUT": "node=2s"}) == [[0]] * 3
    job.check([0, 1])


def test_only_the_first_claim_of_a_generation_holds():
    store = dist.HashStore()
    _job_store.JobStore(store, "job", 0).claim(1, [0, 1])
    with pytest.raises(goccl.Error, match=r"rank 2 was evicted, and the job has gone on with the ranks \[0, 1\]"):
        _job_store.JobStore(store, "job", 2).claim(1, [2])


@pytest.mark.parametrize("last_step", [5, None])
def test_a_late_replacement_takes_no_step_and_is_not_rank_0(job, last_step):
    def body(p):
        if p.name == (0, 1):
            until((p.folder / "ended").exists)
        p.prepare()
        steps = 0
        for step, (_, inputs) in p.elastic:
            steps += 1
            p.die_if(step == 2, (0, 0))
            p.model(inputs).sum().backward()
            if step == last_step:
                break
        (p.folder / "ended").touch()
        dist.barrier()
        assert (p.elastic.is_late, steps == 0, dist.get_rank()) == ((True, True, 1) if p.rank == 0 else (False, False, 0))
        if p.elastic.is_late:
            with pytest.raises(goccl.Error, match="came after the training had ended"):
                dist.all_reduce(torch.ones(1))
        dist.destroy_process_group()

    assert job.run(2, body, [0]) == [[KILLED, 0], [0]]


def test_replacements_fail_if_no_rank_has_the_state(job):
    def body(p):
        with pytest.raises(goccl.Error, match="all ranks that had the training state have died"):
            p.train(lambda step: p.die_if(step == 2, (0, 0), (1, 0)))

    assert job.run(2, body, [0, 1]) == [[KILLED, 0]] * 2


@pytest.mark.parametrize("moment", ["break", "after"])
def test_a_replacement_fails_if_nobody_has_taken_over_from_its_rank(job, moment):
    def body(p):
        p.prepare()
        for _, (_, inputs) in p.elastic:
            p.die_if(moment == "break", (0, 0))
            p.model(inputs).sum().backward()
            if moment == "break":
                break
        p.die_if(True, (0, 0))

    assert job.run(2, body, [0]) == [[KILLED, 1], [0]]
    assert "none took over its work" in job.error(0)


def test_stop_on_one_rank_ends_the_loop_with_a_rank_0(job):
    def body(p):
        def before(step):
            assert step <= 2
            p.die_if(step == 2, (0, 0))
            if step == 2 and p.rank == 2:
                p.elastic.stop()

        p.train(before)
        assert dist.get_rank() == p.rank - 1

    assert job.run(3, body) == [[KILLED], [0], [0]]


@pytest.mark.parametrize(("fail", "status"), [(die, KILLED), (lambda: 1 / 0, 1)])
def test_a_replacement_fails_if_the_last_member_fails_for_good(job, fail, status):
    def body(p):
        def before(step):
            p.die_if(step == 1, (0, 0))
            if step == 2:
                p.await_request(0)
                fail()

        if p.name == (1, 0):  # It never takes the replacement in.
            _membership.Membership._open_requests = lambda self: {}
        p.train(before)

    assert job.run(2, body, [0]) == [[KILLED, 1], [status]]
    assert "all ranks that had the training state have died" in job.error(0)


@pytest.mark.parametrize("status", [0, 3])
def test_a_replacement_does_not_wait_in_init_for_a_rank_that_has_ended(job, status):
    def body(p):
        p.die_if(True, (1, 0))
        with contextlib.suppress(goccl.Error):
            dist.barrier()
        os._exit(status)

    assert job.run(2, body, [1]) == [[status], [KILLED, 1]]
    assert f"rank 0 has ended with status {status}" in job.error(1)


def test_the_loss_of_the_store_is_reported(job):
    def body(p):
        def claim(*args):
            raise dist.DistNetworkError("Failed to recv")

        def before(step):
            _job_store.JobStore.claim = claim
            p.die_if(True, (0, 0))

        p.train(before)

    assert job.run(2, body) == [[KILLED], [1]]
    assert "store is gone" in job.error(1)


def test_a_replacement_in_another_program_meets_the_survivors(job):
    def body(p):
        p.die_if(True, (0, 0))
        if p.rank == 1:
            store = dist.FileStore(f"{p.folder}/store", -1)
            with pytest.raises(goccl.Error, match="rank 0"):
                dist.barrier()
            dist.destroy_process_group()
            dist.init_process_group("goccl", store=dist.PrefixStore("default_pg", store), rank=1, world_size=2)
        dist.all_reduce(total := torch.ones(1))
        assert total == 2

    assert job.run(2, body, [0]) == [[KILLED, 0], [0]]


@pytest.mark.parametrize("by_step", [False, True])
def test_resuming(job, by_step):
    def body(p):
        p.prepare()
        batches = []
        for epoch in range(EPOCHS):
            p.loader.sampler.set_epoch(epoch)
            batches += [samples.tolist() for samples, _ in p.loader]
        elastic = Elastic(p.model, p.loader, epochs=EPOCHS, step=15 if by_step else 0)
        saved = {"step": 15, "epoch": 1, "position": 12, "lost": []}
        if not by_step:
            elastic.load_state_dict(saved)
        assert elastic.state_dict() == saved
        assert [(step, samples.tolist()) for step, (samples, _) in elastic] == list(enumerate(batches))[15:]

    assert job.run(2, body) == [[0]] * 2


@pytest.mark.parametrize(
    ("samples", "sampler_drops", "loader_drops", "batches"),
    [
        (7, False, False, [[[0, 3], [6]], [[1, 4], [6]], [[2, 5], [6]]]),
        (10, False, False, [[[0, 3], [6, 9]], [[1, 4], [7]], [[2, 5], [8]]]),
        (10, True, False, [[[0, 3], [6]], [[1, 4], [7]], [[2, 5], [8]]]),
        (9, False, True, [[[0, 3]], [[1, 4]], [[2, 5]]]),
        (10, False, True, [[[0, 3], [6, 9]], [[1, 4], [7, 0]], [[2, 5], [8, 1]]]),
        (10, True, True, [[[0, 3]], [[1, 4]], [[2, 5]]]),
    ],
)
def test_the_last_step_of_an_epoch(samples, sampler_drops, loader_drops, batches):
    sampler = DistributedSampler(range(samples), 3, 0, shuffle=False, drop_last=sampler_drops)
    loader = DataLoader(range(samples), 2, sampler=sampler, drop_last=loader_drops)
    assert len(loader) == len(batches[0])
    progress = _progress.Progress(loader, step=0)
    assert [[batch.tolist() for batch in progress.load_batches(rank, 3)] for rank in range(3)] == batches
    for _ in batches[0]:
        assert progress.has_step(3)
        progress.begin_step([0, 1, 2])
    assert not progress.has_step(3)


def test_the_programs_own_hook_is_kept(job):
    def body(p):
        def hook(group, bucket):
            sizes.add(dist.get_world_size(group))
            return goccl.torch.average_hook(group, bucket)

        sizes = set()
        p.prepare()
        p.model.register_comm_hook(dist.group.WORLD, hook)
        for step, (_, inputs) in p.elastic:
            p.die_if(step == 2, (0, 0))
            p.model(inputs).sum().backward()
        assert sizes == {2, 1}
        with pytest.raises(RuntimeError, match="only one elastic loop"):
            next(iter(p.elastic))

    assert job.run(2, body) == [[KILLED], [0]]


@on_groups(2)
def test_misuse_is_refused_at_the_first_start(rank, size):
    model = DDP(network(0), init_sync=False)
    loader = DataLoader(DATASET, 2, sampler=DistributedSampler(DATASET))
    for arguments, message in [
        ((network(0), loader), "needs DistributedDataParallel"),
        ((model, [1, 2]), "needs a DataLoader, not a list"),
        ((model, DataLoader(DATASET, 2, shuffle=True)), "cannot share out the samples of a RandomSampler"),
        ((model, DataLoader(DATASET, None, sampler=loader.sampler)), "has a batch_size"),
        ((model, loader, 3), "needs state_dict and load_state_dict"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            Elastic(*arguments)
    group = dist.new_group()
    with pytest.raises(ValueError, match="on the default process group"):
        Elastic(DDP(network(0), process_group=group, init_sync=False), loader)
    with pytest.raises(RuntimeError, match="makes another process group"):
        next(iter(Elastic(model, loader)))
    with pytest.raises(RuntimeError, match="give DistributedDataParallel init_sync=False"):
        next(iter(Elastic(DDP(network(0)), loader)))
