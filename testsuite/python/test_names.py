"""The public names. They stay for good, and `make compat` does not see them."""

import pkgutil
import traceback

import pytest

import goccl
import goccl.torch

CALLS = "all_gather all_reduce all_to_all barrier broadcast gather recv reduce reduce_scatter scatter send"
CALLS += " exclusive_scan gather_v scan scatter_v"
CALLS += " probe recv_up_to send_recv"
MEMBERS = {
    goccl.Comm: CALLS
    + " abort alloc check close group grow grow_by_id live rank recv_array set_timeouts shrink size split start try_probe verify",
    goccl.Group: CALLS,
    goccl.Status: "count nbytes rank tag type",
    goccl.Work: "add_done_callback cancel done live wait",
    goccl.Envelope: "rank tag",
    goccl.torch.Elastic: "epoch is_late load_state_dict state_dict stop",
}


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_modules():
    assert public(module.name for module in pkgutil.iter_modules(goccl.__path__)) == {"torch"}
    assert public(module.name for module in pkgutil.iter_modules(goccl.torch.__path__)) == set()


def test_exports():
    classes = {"Code", "Comm", "Envelope", "Error", "Group", "Op", "Status", "Type", "View", "Work"}
    assert set(goccl.__all__) == classes | {"NO_PEER", "__version__", "init", "init_all", "init_rank", "new_unique_id", "view"}
    assert set(goccl.torch.__all__) == {"Elastic", "alloc", "average_hook", "live"}


@pytest.mark.parametrize("kind", MEMBERS)
def test_members(kind):
    assert public(dir(kind)) == set(MEMBERS[kind].split())


def test_a_traceback_has_the_errors_public_name():
    assert traceback.format_exception_only(goccl.Error("late", goccl.Code.TIMEOUT)) == ["goccl.Error: late\n"]
