"""PyTorch's own tests of a distributed backend, on 2 ranks or WORLD_SIZE. They need an empty folder in TEMP_DIR.

PyTorch selects tests by the backend's name when it imports them. So they are imported as Gloo's, and then run on goccl.
"""

import inspect
import multiprocessing
import os
import re
import sys
import time
import types
import unittest
from unittest import mock

import torch
import torch.distributed as dist

RANKS = int(os.environ.setdefault("WORLD_SIZE", "2"))
os.environ.update(BACKEND="gloo", INIT_METHOD=f"file://{os.environ['TEMP_DIR']}/store")
# The suite imports expecttest, and needs nothing of it.
sys.modules.setdefault("expecttest", types.SimpleNamespace(ACCEPT=False, TestCase=unittest.TestCase))

from torch.testing._internal import common_distributed, common_utils  # noqa: E402

# PyTorch asks for 8 ranks in the tests of a subgroup, which consists of ranks 1 and 2.
common_distributed.skip_if_small_worldsize = unittest.skipIf(RANKS < 3, "Test requires world size of 3")
# It runs the tests of all-to-all on CPU tensors only for MPI.
common_utils.skip_but_pass_in_sandcastle_if = lambda skip, why: unittest.skipIf(skip and "Only MPI" not in why, why)

from torch.testing._internal.distributed import distributed_test  # noqa: E402

distributed_test.BACKEND = os.environ["BACKEND"] = "goccl"

# These tests cannot apply to goccl. Each key is a pattern for their names, and its value is the reason.
INAPPLICABLE = {}
if torch.__version__ < "2.14":
    INAPPLICABLE["test_monitored_barrier_.*"] = "before 2.14, dist.monitored_barrier refuses every backend but Gloo"
else:
    INAPPLICABLE["test_ddp_logging_data_cpu"] = 'DDP logs the name "custom" for every Backend that is not built in'
    INAPPLICABLE["test_monitored_barrier_gloo_rank_0_timeout"] = "it expects rank 0 to blame itself, and not the late ranks"
    if RANKS > 2:
        INAPPLICABLE["test_monitored_barrier_(gloo|failure_order)"] = (
            "it expects the other ranks to blame rank 0, not the late one"
        )

# The suite's barrier polls files every 100 ms, which would be most of a test's time.
SHORT_SLEEPS = types.SimpleNamespace(time=time.time, sleep=lambda _: time.sleep(0.005))


class TestGoccl(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        for pattern, reason in INAPPLICABLE.items():
            if re.fullmatch(pattern, self._testMethodName):
                self.skipTest(f"does not apply to goccl: {reason}")
        # PyTorch would start the ranks before it skips these.
        source = inspect.getsource(getattr(type(self), self._testMethodName))
        if re.search(r"@skip_if_(no_gpu|lt_x_gpu)", source) and not torch.cuda.is_available():
            self.skipTest("CUDA is not available.")
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)

    def run_test(self, *args):
        assert dist.get_backend() == "goccl"
        super().run_test(*args)

    def _barrier(self, *args, **kwargs):
        with mock.patch.object(distributed_test, "time", SHORT_SLEEPS):
            super()._barrier(*args, **kwargs)

    def _test_accumulate_gradients_no_sync(self, *args, **kwargs):
        # It reads the backend's name once more, to choose between the CPU and a GPU.
        with mock.patch.object(distributed_test, "BACKEND", "gloo"):
            super()._test_accumulate_gradients_no_sync(*args, **kwargs)
