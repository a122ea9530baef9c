"""Elementwise formulas, such as the epilogue that a layer applies to its result before storing it.

A formula is a list of instructions, each a name and its arguments, of which the last gives its
value. `("tensor", i)` reads the layer's i-th tensor, `("result",)` is what the layer itself has
computed, and `("constant", x)` is a number. The arguments of the others are earlier instructions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

type Formula = Sequence[Sequence[Any]]

IDENTITY: Formula = (("result",),)

# The definition of each function. Schedules have vector versions under the same names.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "where_positive": lambda x, a, b: np.where(x > 0, a, b),
}


def tensors_of(formula: Formula) -> list[int]:
    return [args[0] for name, *args in formula if name == "tensor"]


def evaluate[Number](
    formula: Formula,
    leaves: Mapping[str, Callable[..., Number]],
    functions: Mapping[str, Callable[..., Number]],
) -> Number:
    """`leaves` has a function for "tensor", "result" and "constant"."""
    values: list[Number] = []
    for name, *args in formula:
        is_leaf = name in leaves
        values.append(
            leaves[name](*args) if is_leaf else functions[name](*(values[i] for i in args))
        )
    return values[-1]
