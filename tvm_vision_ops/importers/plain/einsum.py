"""Einsum as matrix products, which the hosts build for any shape, and plan as layers."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from .tensors import Call, Rule, Tensor

_SPARE = "0123456789"  # letters for the axes of an ellipsis


class _Term(NamedTuple):
    tensor: Tensor
    letters: str

    def arranged(self, letters: str) -> Tensor:
        """Summed over the other letters."""
        gone = [axis for axis, letter in enumerate(self.letters) if letter not in letters]
        left = [letter for letter in self.letters if letter in letters]
        tensor = self.tensor.reduce("Sum", *gone) if gone else self.tensor
        order = list(map(left.index, letters))
        return tensor if order == sorted(order) else tensor.apply("Transpose", perm=order)


def _einsum(call: Call) -> list[Tensor] | None:
    """A diagonal, and an axis that broadcasts, are left to the host."""
    given, arrow, wanted = call.attributes["equation"].replace(" ", "").partition("->")
    terms, spread = [], ""
    for x, letters in zip(call.inputs, given.split(","), strict=True):
        own = _SPARE[: x.rank - len(letters) + 3][::-1] if "..." in letters else ""
        terms.append(_Term(x, letters.replace("...", own)))
        spread = max(spread, own, key=len)
    every = "".join(term.letters for term in terms)
    single = sorted(letter for letter in every if every.count(letter) == 1 and letter.isalpha())
    wanted = wanted.replace("...", spread) if arrow else spread + "".join(single)
    axes = [(letter, x, axis) for x, letters in terms for axis, letter in enumerate(letters)]
    ones = [letter for letter, x, axis in axes if x.shape and x.shape[axis] == 1]
    if any(len(set(letters)) < len(letters) for _, letters in terms) or any(
        ones.count(letter) < every.count(letter) for letter in ones
    ):
        return None
    extents = {letter: x.extent(axis) for letter, x, axis in axes}

    def size(letters: str) -> Tensor:
        return math.prod(map(extents.__getitem__, letters), start=call.constant(1, "int64"))

    def grouped(term: _Term, *groups: str) -> Tensor:
        return term.arranged("".join(groups)).reshape(list(map(size, groups)), allowzero=True)

    def contracted(a: _Term, place: int) -> _Term:
        b, later = terms[place], wanted + "".join(term.letters for term in terms[place + 1 :])
        batch = "".join(n for n in a.letters if n in b.letters and n in later)
        depth = "".join(n for n in a.letters if n in b.letters and n not in later)
        rows = "".join(n for n in a.letters if n not in b.letters and n in later)
        columns = "".join(n for n in b.letters if n not in a.letters and n in later)
        left, right = grouped(a, batch, rows, depth), grouped(b, batch, depth, columns)
        product, letters = left.apply("MatMul", right), batch + rows + columns
        shape = list(map(extents.__getitem__, letters))
        result = product.reshape(shape, allowzero=True) if shape else product.reshape([1]).take(0)
        return _Term(result, letters)

    return [functools.reduce(contracted, range(1, len(terms)), terms[0]).arranged(wanted)]


RULES: dict[str, Rule] = {"Einsum": _einsum}
