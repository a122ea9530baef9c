"""What the operators that sample images share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core.operator import Regular


class Sampling(Regular):
    """Its first operand and its result are images, both in `layout`."""

    layout: str

    def channels_last(self, at: Sequence[Any]) -> tuple[Any, ...]:
        """The reverse of `in_layout`."""
        return (at[0], at[2], at[3], at[1]) if self.layout == "NCHW" else tuple(at)

    def in_layout(self, image: Any, row: Any, column: Any, channel: Any) -> tuple[Any, ...]:
        is_planar = self.layout == "NCHW"
        return (image, channel, row, column) if is_planar else (image, row, column, channel)
