"""Which configs to try: each knob in turn, then all that helped together, until nothing helps.

The order depends only on the times, so a run that is given an earlier one's times retraces it.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence

from ..core.knobs import Config, Space

NOISE = 0.03  # a smaller gain is never believed
_STRAYS = 4  # configs that are tried together, once no single knob helps


def batches(space: Space, start: Config, cost: Callable[[Config], float]) -> Iterator[list[Config]]:
    """Each batch must be measured before the next is asked for. It may repeat earlier configs.

    They end once the whole space has been tried.
    """
    centre: Config = {name: start.get(name, values[0]) for name, values in space.items()}
    tried: list[Config] = []
    rng = random.Random(0)

    def note(batch: list[Config]) -> list[Config]:
        tried.extend(c for i, c in enumerate(batch) if c not in tried and c not in batch[:i])
        return batch

    while len(tried) < math.prod(map(len, space.values())):
        turns = {name: [{**centre, name: v} for v in values] for name, values in space.items()}
        yield note([centre, *_interleaved(list(turns.values()))])
        bar = cost(centre) * (1 - NOISE)
        winners = {name: min(configs, key=cost) for name, configs in turns.items()}
        yield note([{**centre, **{n: c[n] for n, c in winners.items() if cost(c) < bar}}])
        if cost(best := min(tried, key=cost)) < bar:
            centre = best
        else:
            yield note([_stray(rng, space, best, tried) for _ in range(_STRAYS)])


def _interleaved(lists: Sequence[Sequence[Config]]) -> list[Config]:
    """So that a short budget still reaches every knob."""
    places = range(max(map(len, lists), default=0))
    return [configs[i] for i in places for configs in lists if i < len(configs)]


def _stray(rng: random.Random, space: Space, start: Config, tried: list[Config]) -> Config:
    """The first new config on a random walk from `start`, if there is one."""
    config = dict(start)
    while config in tried and len(tried) < math.prod(map(len, space.values())):
        name = rng.choice(list(space))
        config[name] = rng.choice(space[name])
    return config
