"""Records that apply by default, a file for each processor. `make tuned` writes this machine's."""

from pathlib import Path

from tvm_vision_ops.core import records

records.shipped.extend(sorted(Path(__file__).parent.glob("*.log")))
