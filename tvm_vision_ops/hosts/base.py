"""What the package needs from a graph compiler. `hosts.current()` gives Relay or Relax."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from ..core.inputs import Inputs
from ..core.interop import Array
from ..core.operands import Spec
from ..core.operator import Call
from ..core.patching import Patches
from ..ir.compat import Target
from . import taps
from .layers.report import Notes, Step
from .measuring.measurer import Measurer, Tracker

# (a function that adds a call and returns its results, inputs, outputs) -> the new outputs
type Finish = Callable[[Callable[[Call], list[Any]], list[Any], list[Any]], Sequence[Any]]


class Models(Protocol):
    """Whole IRModules, and the libraries that are built from them."""

    def bind(self, module: Any, params: Any) -> Any:
        """`module` with `params` as constants."""

    def inputs_of(self, module: Any) -> Inputs: ...

    def outputs_of(self, module: Any) -> list[Spec]: ...

    def preceded_by(self, module: Any, name: str, given: Spec, make: Callable[[Any], Call]) -> Any:
        """`module`, with a new input in place of its first, which is now a call's result.

        That result lacks the batch's axis.
        """

    def followed_by(self, module: Any, finish: Finish) -> Any: ...

    def lower(self, module: Any, target: Target) -> None:
        """Emits each of this package's kernels, and compiles none."""

    def build(
        self, module: Any, target: Target, *, fastest: bool = ..., instruments: Sequence[Any] = ...
    ) -> Any: ...

    def pristine(self, library: Any) -> Callable[[], Any]:
        """A way back to `library` as it is before it has run."""

    def function(self, library: Any, device: Any) -> Callable[..., Any]:
        """The model, as a function of TVM's tensors."""

    def runner(self, executable: Any, target: Target) -> Callable[[Sequence[Array]], Any]:
        """The model, as a function of NumPy's arrays."""


class Steps(Protocol):
    """The fused steps of a compiled model."""

    FINAL_PASS: str  # the pass before which `steps` can read them

    def steps(self, module: Any, notes: Notes) -> Iterator[Step]: ...

    def profile(
        self, library: Any, device: Any, tensors: Sequence[Any], runs: int
    ) -> list[dict[str, float]]:
        """For each run, the seconds of each kernel."""


class Host(Protocol):
    @property
    def models(self) -> Models: ...

    @property
    def steps(self) -> Steps: ...

    def take_over(self, patches: Patches) -> None:
        """Makes the changes of `enable()`."""

    def is_tuning(self) -> bool:
        """Whether one of the host's own tuners, or its records, can affect a build."""

    def convert_onnx(self, model: Any) -> Any:
        """An IRModule for a simplified ONNX model."""

    def tapped(self, module: Any, params: Any) -> taps.Model:
        """A model whose layers' inputs can be recorded."""

    def measurer(
        self, target: Target, tracker: Tracker | None, timeout: float, folder: str
    ) -> Measurer: ...
