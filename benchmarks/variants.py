"""The array functions with one of their choices forced, to show what it is worth."""

import functools

from tvm_vision_ops_schedules.cpu.sparse_dot import chunks

import tvm_vision_ops as tvo

from .in_tvm import Arrays


class StaticByNonZeros:
    """Each thread takes an equal share at once."""

    def sparse_dot(self, a, b, transpose_a, transpose_b):
        chunks.MIN_CLAIMED_CHUNKS = 2**62
        is_gathering = hasattr(b, "indptr") == transpose_b and not transpose_a
        return Arrays().sparse_dot(a, b, transpose_a, transpose_b) if is_gathering else None


class StaticByRows(StaticByNonZeros):
    """As one of TVM's parallel loops shares them out."""

    def __init__(self):
        chunks.ROW_COST = 2**24


class Sorted:
    sort = True

    def gather(self, table, indices):
        return functools.partial(tvo.gather, table, indices, sort=self.sort), lambda rows: rows


class Unsorted(Sorted):
    sort = False
