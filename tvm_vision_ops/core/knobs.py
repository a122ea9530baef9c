"""The choices in a schedule that change its speed, and never its answer.

A schedule declares each knob once, beside the code that it steers, and calls it for its value. A
kernel's space is the knobs that its code reads, so it has none that the shapes make irrelevant.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from ..ir import FALSE, Value, builder

type Config = Mapping[str, int]  # a knob that is left out has its default
type Space = dict[str, tuple[int, ...]]  # each knob's values, with the default first

DECLARED: Space = {}
_in_force: ContextVar[tuple[Config, Space]] = ContextVar("knobs")


class Knob:
    """Tuning records hold the name and a value, so neither should change lightly."""

    def __init__(self, name: str, default: int, *others: int) -> None:
        self.name, self.values = name, (default, *others)
        DECLARED[name] = self.values

    def __call__(self) -> int:
        config, read = _in_force.get()
        if builder.is_reachable.get():
            read[self.name] = self.values
        return config.get(self.name, self.values[0])

    def allows(self, suits: Value) -> Value:
        """Whether to use the design that this knob switches. If it never suits, it is no choice."""
        return suits if suits.static == 0 or self() else FALSE


@contextmanager
def applied(config: Config) -> Iterator[Space]:
    """Applies `config` to the kernels emitted inside. Yields the knobs that they read."""
    read: Space = {}
    token = _in_force.set((config, read))
    try:
        yield read
    finally:
        _in_force.reset(token)


def is_current(config: Config) -> bool:
    """Whether the installed schedules have all of these knobs and values."""
    return all(value in DECLARED.get(name, ()) for name, value in config.items())


def changes(config: Config) -> dict[str, int]:
    """`config` without its defaults, so that equal choices compare equal."""
    return {name: value for name, value in sorted(config.items()) if value != DECLARED[name][0]}
