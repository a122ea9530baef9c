"""Records the Hessian of each layer's inputs, as GPTQ needs them."""

from .hessians import Hessians
from .recorder import HessianRecorder

__all__ = ["HessianRecorder", "Hessians"]
