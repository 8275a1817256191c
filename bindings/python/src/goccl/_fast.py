"""Gives a class the extension's fast paths, whose references are its own methods."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from . import _native

_Class = TypeVar("_Class", bound=type)


def accelerated(*names: str) -> Callable[[_Class], _Class]:
    """Replace the methods of those names. Each keeps its signature and its docstring for `help`."""

    def replace(owner: _Class) -> _Class:
        for name in names:
            reference = getattr(owner, name)
            doc = f"{name}{_text_signature(reference)}\n--\n\n{inspect.getdoc(reference)}"
            setattr(owner, name, _native.accelerate(owner, reference, name, doc))
        return owner

    return replace


def _text_signature(method: Callable[..., object]) -> str:
    """Return a signature as `inspect` reads it from C: without annotations, and with defaults that it can evaluate."""
    signature = inspect.signature(method)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return text.replace("(self", "($self").replace("<Op.SUM: 0>", "goccl.Op.SUM")
