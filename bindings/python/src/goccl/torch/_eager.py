"""Keeps torch.compile out of the backend, whose frames it would fail to trace.

torch.compiler.disable would do the same, but imports the compiler and adds to every call.
"""

import contextlib
from types import FunctionType
from typing import Any, TypeVar

import torch

_T = TypeVar("_T")


def eager(target: _T) -> _T:
    """Have a function, or each method of a class, run as it is written, with all that it calls."""
    members = vars(target).values() if isinstance(target, type) else [target]
    for member in members:
        function: Any = member.fget if isinstance(member, property) else member
        if isinstance(function, FunctionType):
            vars(function)["_torchdynamo_disable"] = True
            with contextlib.suppress(AttributeError):  # an older PyTorch
                frames = torch._C._dynamo.eval_frame
                skip = frames._FrameAction.SKIP
                frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return target
