"""The operators on CUDA arrays. Memory and streams are those of the first argument's library."""

from .libraries import library_of
from .runner import run

__all__ = ["library_of", "run"]
