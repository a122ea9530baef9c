"""The operators on CUDA arrays. Memory and streams are those of the first argument's library."""

from .libraries import device_of
from .runner import run

__all__ = ["device_of", "run"]
