"""PyTorch's own tests of a distributed backend, on 2 ranks or WORLD_SIZE. They need an empty folder in TEMP_DIR."""

import multiprocessing
import os
import sys
import types
import unittest

os.environ.update(BACKEND="goccl", WORLD_SIZE=os.environ.get("WORLD_SIZE", "2"))
# The suite imports expecttest, and needs nothing of it.
sys.modules.setdefault("expecttest", types.SimpleNamespace(ACCEPT=False, TestCase=unittest.TestCase))

from torch.testing._internal import common_distributed  # noqa: E402

for feature in ("ddp", "subgroup", "plugin"):
    common_distributed.DistTestCases.backend_feature[feature].add("goccl")

from torch.testing._internal.distributed import distributed_test  # noqa: E402


class TestGoccl(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)
