"""The entry point that `import torch` runs. An error here would fail that import, so it does little."""

import contextlib
import sys
from typing import Any

NAME = "goccl"
OLDEST = (2, 8)


def release() -> tuple[int, int]:
    """Return PyTorch's major and minor version."""
    import torch

    major, minor = torch.__version__.split(".")[:2]
    return int(major), int(minor)


def _create(options: Any, params: object) -> Any:
    import torch

    if release() < OLDEST:
        raise RuntimeError(f"goccl: PyTorch {torch.__version__} is too old: the backend needs {OLDEST[0]}.{OLDEST[1]} or later")
    from .torch._create import create

    # PyTorch tells a backend nothing of the others in its group, and drops them if it is given a ProcessGroup.
    config = sys._getframe(1).f_locals.get("backend_config")
    return create(options, params, {} if config is None else config.get_device_backend_map())


def _rendezvous(url: str, **options: Any) -> object:
    from .torch._launch import handler

    return handler(url, **options)


def register() -> None:
    import torch.distributed as dist

    if dist.is_available():
        from torch.distributed.rendezvous import register_rendezvous_handler

        dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu", "cuda"])
        with contextlib.suppress(RuntimeError):  # PyTorch refuses a second registration, as by `import goccl.torch`.
            register_rendezvous_handler(NAME, _rendezvous)
