"""The one list of the operators. Every interface, and the tuner's examples, are derived from it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast, overload

if TYPE_CHECKING:
    from .operator import Call, Operator

type Example = Callable[..., dict[str, Any]]  # (shape, dtype) -> the arguments of a typical call


class Declaration(NamedTuple):
    describe: Callable[..., Call]  # carries the public signature, and pairs it with an `Operator`
    example: Example
    axes: str  # what the example's shape stands for, unless it is that of the first argument


class Function[**P](Protocol):
    """An operator's public function, as each interface has it."""

    describe: Callable[P, Call]

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, *args: Any, out: Any, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, *args: Any, target: Any, **kwargs: Any) -> Any: ...


KINDS: dict[str, type[Operator]] = {}  # each class that has a name of its own adds itself
PUBLIC: dict[str, Declaration] = {}


class public:
    """Declares a function that describes a call, and so gives it to every interface."""

    def __init__(self, example: Example, axes: str = "") -> None:
        self.example, self.axes = example, axes

    def __call__[**P](self, describe: Callable[P, Call]) -> Function[P]:
        PUBLIC[describe.__name__] = Declaration(describe, self.example, self.axes)
        function = cast("Function[P]", describe)
        function.describe = describe
        return function


def functions(wrap: Callable[[Callable[..., Call]], Callable[..., Any]]) -> dict[str, Any]:
    """An interface's functions by name, with their operators' signatures and docstrings."""
    return {name: functools.wraps(own.describe)(wrap(own.describe)) for name, own in PUBLIC.items()}
