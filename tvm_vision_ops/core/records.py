"""Tuning records: their file, and which of them serves a kernel.

The file is an AutoTVM log on either TVM, with a line of JSON for each record. The trials that led
to a record are comments in it, which AutoTVM passes over.
"""

from __future__ import annotations

import codecs
import functools
import json
import os
import statistics
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from . import knobs, strategy
from .knobs import Config
from .nodes import PREFIX
from .workload import Extents, Workload, clear_caches

FORMAT = 1
_TRIAL, _RECORD = b"# trial ", b'{"input"'


class Entry(NamedTuple):
    """A line. `notes` are what `tune` adds to it, and are empty in a line from AutoTVM's tuners."""

    workload: Workload
    config: Config
    seconds: float | None  # None if it failed
    notes: dict[str, Any]
    is_trial: bool = False

    def encode(self) -> bytes:
        workload, has_failed = self.workload, self.seconds is None
        entity = [[name, "ot", value] for name, value in self.config.items()]
        line = {
            "input": [workload.target, workload.name, workload.task_args, {}],
            "config": {"index": 0, "code_hash": None, "entity": entity},
            "result": [[self.seconds or 1e9], int(has_failed), 0, 0],
            "version": 0.2,
            "tvo": {"format": FORMAT} | self.notes,
        }
        return _TRIAL * self.is_trial + json.dumps(line).encode() + b"\n"


def _decode(line: bytes) -> Entry | None:
    """None for a line that is someone else's. Raises if it is of no use."""
    if not line.strip() or (line.startswith(b"#") and not _TRIAL.startswith(line[: len(_TRIAL)])):
        return None
    fields = json.loads(line.removeprefix(_TRIAL))
    _, name, task_args, _ = fields["input"]
    if not name.startswith(PREFIX):
        return None
    workload, notes = Workload.from_task(name, task_args), fields.get("tvo", {})
    config = {knob: value for knob, _, value in fields["config"]["entity"]}
    if notes.get("format", FORMAT) > FORMAT or not knobs.is_current(config) or not workload.family:
        raise ValueError("not for this release")
    costs, error = fields["result"][:2]
    seconds = None if error else statistics.fmean(costs)
    return Entry(workload, knobs.changes(config), seconds, notes, line.startswith(_TRIAL))


def read(path: Path) -> list[Entry]:
    """All lines that can be used, with one warning for the rest."""
    strategy.load_packs()
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
    texts = [line.strip() for line in lines if line.strip()]
    has_record = any(line.removeprefix(_TRIAL).startswith(_RECORD) for line in texts)
    if not (has_record or all(line.startswith(b"#") or _RECORD.startswith(line) for line in texts)):
        raise ValueError(f"{path} is not a file of tuning records")
    entries, useless = [], []
    for number, line in enumerate(lines, 1):
        try:
            entries.append(_decode(line))
        except (ValueError, LookupError, TypeError, AttributeError):
            useless.append(number)
    if useless:
        warnings.warn(
            f"{path}: passed over {len(useless)} of its lines, from line {useless[0]} on, which "
            "are cut short, or are for knobs that this release does not have",
            stacklevel=2,
        )
    return [entry for entry in entries if entry]


def prepare_to_append(path: Path) -> list[Entry]:
    """Creates or reads the file. A last line that a killed run left unfinished is removed."""
    with path.open("a+b") as file:
        entries = read(path)
        file.seek(0)
        tail = file.read().removeprefix(codecs.BOM_UTF8).rpartition(b"\n")[2]
        if _is_cut_short(tail):
            file.truncate(file.tell() - len(tail))
        elif tail:
            file.write(b"\n")
    return entries


def _is_cut_short(line: bytes) -> bool:
    """Whether it is the start of a record or of a trial, and not the whole."""
    text = line.removeprefix(_TRIAL)
    try:
        json.loads(text)
    except ValueError:
        return _TRIAL.startswith(line) or _RECORD.startswith(text[: len(_RECORD)])
    return False


def append(path: Path, entry: Entry) -> None:
    with path.open("ab") as file:
        file.write(entry.encode())


# For each family, the config for each pattern of extents.
Records = dict[str, dict[Extents, Config]]


def _load(path: Path) -> Records:
    """Of one workload's records, the last that `tune` wrote counts, or else AutoTVM's fastest."""
    usable = [entry for entry in read(path) if entry.seconds and not entry.is_trial]
    measured = sorted((e for e in usable[::-1] if not e.notes), key=lambda e: -(e.seconds or 0))
    records: Records = {}
    for workload, config, *_ in measured + [entry for entry in usable if entry.notes]:
        records.setdefault(workload.family, {})[workload.extents] = config
    return records


shipped: list[Path] = []  # packs of schedules add theirs
_applied: dict[object, Records] = {}


@functools.cache
def _shipped() -> list[Records]:
    strategy.load_packs()
    return [_load(path) for path in shipped]


def _of_family(family: str, *, applied: bool = True) -> list[dict[Extents, Config]]:
    sources = [*reversed(_applied.values())] * applied + _shipped()
    return [records[family] for records in sources if family in records]


def find(family: str, extents: Extents, *, applied: bool = True) -> Config:
    """An unknown extent in a record stands for any. The record with the fewest of those serves."""
    for configs in _of_family(family, applied=applied):
        fits = (p for p in configs if all(n in (None, m) for n, m in zip(p, extents, strict=True)))
        if (best := min(fits, key=lambda p: p.count(None), default=None)) is not None:
            return configs[best]
    return {}


def config_for(workload: Workload) -> Config:
    return find(workload.family, workload.extents)


def default_config(workload: Workload) -> Config:
    """What a kernel gets from the package itself."""
    return find(workload.family, workload.extents, applied=False)


def if_current(config: Config, workload: Workload) -> Config | None:
    """Checks a config from one of TVM's own stores against the installed knobs."""
    if knobs.is_current(config):
        return config
    warnings.warn(f"passed over a record for {workload}: its knobs have changed", stacklevel=2)
    return None


def tell_sizes_apart(family: str) -> bool:
    return any(set(pattern) != {None} for configs in _of_family(family) for pattern in configs)


def in_force() -> list[Records]:
    """Those that `apply_records` has added to the default ones."""
    return list(_applied.values())


@contextmanager
def apply_records(path: str | os.PathLike[str]) -> Iterator[None]:
    """Inside, kernels that are built or called anywhere in this process use the file's records."""
    _applied[token := object()] = _load(Path(path))
    clear_caches()
    try:
        yield
    finally:
        del _applied[token]
        clear_caches()
