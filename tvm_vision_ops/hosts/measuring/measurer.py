"""Where candidates are built and run: in other processes, so that a bad one takes nothing along."""

from __future__ import annotations

import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tvm import rpc

from ...core.errors import last_line
from ...core.knobs import Config
from ...core.workload import Workload
from ...ir.compat import Target
from .timing import PairedTiming, Timing

MAX_BUILD_SECONDS = 300


class Tracker(NamedTuple):
    """TVM's RPC tracker, and the key of the devices to ask it for."""

    host: str
    port: int
    key: str

    def count_servers(self) -> int:
        try:
            socket.create_connection((self.host, self.port), timeout=10).close()
        except OSError as error:
            raise ConnectionError(f"no tracker at {self.host}:{self.port}: {error}") from None
        servers = rpc.connect_tracker(self.host, self.port).summary()["server_info"]
        if not (count := sum(server["key"] == f"server:{self.key}" for server in servers)):
            raise ConnectionError(f"the tracker has no device with the key {self.key!r}")
        return int(count)


class Failure(NamedTuple):
    reason: str

    @classmethod
    def of(cls, error: object) -> Failure:
        return cls(last_line(error))


@dataclass
class Measurer:
    """Each TVM has a subclass."""

    target: Target
    tracker: Tracker | None
    timeout: float  # of one pairing
    folder: str

    def build(self, workload: Workload, configs: Sequence[Config]) -> list[str | Failure]:
        """The path of each library."""
        raise NotImplementedError

    def run(self, pairings: Sequence[PairedTiming]) -> Iterator[list[Timing] | Failure]:
        """The timings in order, each as soon as it is known."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
