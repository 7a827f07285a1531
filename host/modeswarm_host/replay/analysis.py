"""Offers the analysis of recordings to Python programs."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import pyarrow
from msgspec.structs import replace

from modeswarm_edge.config import Source
from modeswarm_edge.config import load as load_config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_host.counting.settings import CountSettings, Example
from modeswarm_host.history.periods import Grouping
from modeswarm_host.replay import frames, tables
from modeswarm_host.replay.checking import check
from modeswarm_host.replay.examples import COLUMNS, examples_of, read_examples
from modeswarm_host.replay.labels import Judged
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording, find_recordings
from modeswarm_host.replay.results import Job, Results, find_modes, read_knowledge
from modeswarm_host.scratch import scratch_folder


class Analysis:
    """Holds what `analyse` found. Each table has the fields of the commands' JSON, and docs/python.md lists them."""

    def __init__(self, results: Results, with_rows: Sequence[Judged]) -> None:
        self._results = results
        self._with_rows = with_rows

    @cached_property
    def modes(self) -> pyarrow.Table:
        """Return one row for each mode."""
        return tables.modes(self._results)

    @cached_property
    def rows(self) -> pyarrow.Table:
        """Return the mode of each input row, in the input's order."""
        return tables.rows(self._results, self._with_rows)

    @cached_property
    def stays(self) -> pyarrow.Table:
        """Return one row for each stretch of time that a device spent in one mode."""
        return tables.stays(self._results)

    @cached_property
    def alarms(self) -> pyarrow.Table:
        """Return one row for each alarm. Without a baseline there are none."""
        return tables.alarms(self._results)

    @cached_property
    def cycles(self) -> pyarrow.Table:
        """Return one row for each time that a device left rest, until it had settled there again."""
        return tables.cycles(self._results)

    @cached_property
    def incidents(self) -> pyarrow.Table:
        """Return the alarms, grouped by device and cause."""
        return tables.incidents(self._results)

    @cached_property
    def findings(self) -> pyarrow.Table:
        """Return the lasting changes and the devices that are unlike their peers, the most important first."""
        return tables.findings(self._results)

    @cached_property
    def programmes(self) -> pyarrow.Table:
        """Return one row for each kind of cycle."""
        return tables.programmes(self._results)

    def usage(self, by: Grouping | None = None) -> pyarrow.Table:
        """Return the time, starts and energy by device and mode. `by` is "hour", "day", "week", "month" or "shift"."""
        with _as_value_errors({}):
            return tables.usage(self._results, _checked(by))

    def running(self, by: Grouping | None = None) -> pyarrow.Table:
        """Return the running time, starts and energy by device. `by` is the same as for `usage`."""
        with _as_value_errors({}):
            return tables.running(self._results, _checked(by))


def _checked(by: Grouping | None) -> Grouping | None:
    if by not in (None, *get_args(Grouping)):
        raise ValueError(f"by is {by!r}; choose from {', '.join(get_args(Grouping))}")
    return by


def analyse(
    data: Any,
    *,
    baseline: Any = None,
    examples: Any = None,
    rules: Mapping[str, str] | None = None,
    modes: int | None = None,
    channels: Sequence[str] | None = None,
    time: str | None = None,
    timezone: str | None = None,
    window: int | None = None,
    device_by: str | None = None,
    one_device: bool = False,
    context_file: str | os.PathLike | None = None,
    energy: str | None = None,
    price: float | None = None,
    shifts: Sequence[str] = (),
    resting: Sequence[str] = (),
    config: str | os.PathLike | None = None,
) -> Analysis:
    """Find the modes of recordings, label their rows, and sum up their hours. Raises ValueError for bad input.

    data: a file or a folder, a list of those, a pandas, Polars or Arrow table, or a dict of tables or files by device.
    baseline: good recordings, given in the same way. The modes are then theirs, and `data` is judged by them.
    examples: stretches whose modes you know: a CSV file, a table or a list of dicts, with device, mode, from and to.
    rules: conditions by the name of their mode, as {"Off": "kW < 5"}. The first that holds wins.
    modes: a fixed number of modes.
    The rest are the flags of `modeswarm replay` that have the same names.
    """
    if modes is not None and modes < 1:
        raise ValueError(f"modes is {modes}; it must be 1 or more")
    names: dict[Path, str] = {}  # of the tables, by their temporary files
    with scratch_folder() as scratch, _as_value_errors(names):
        settings = load_config(
            Path(config) if config else None,
            count__rules=[{"name": name, "when": when} for name, when in (rules or {}).items()],
            count__energy=energy,
            count__price=price,
            count__shifts=[shifts] if isinstance(shifts, str) else list(shifts),
            count__resting_mode=resting if isinstance(resting, str) else list(resting),
            learner__window=window,
            source__channels=[channels] if isinstance(channels, str) else list(channels or []),
            source__device_by=device_by,
            source__follow=False,
            source__time=time,
            source__timezone=timezone,
        )
        finder = _Finder(scratch, one_device, names)
        recordings, good = finder.find(data), None if baseline is None else finder.find(baseline)
        if not settings.source.timezone and finder.timezone:
            settings = replace(settings, source=replace(settings.source, timezone=finder.timezone))
        knowledge = read_knowledge(settings)
        if examples is not None:
            knowledge = dataclasses.replace(knowledge, examples=_examples(examples, settings.source))
        with_rows: list[Judged] = []
        with RecordingReader(settings.source, _paths(context_file) if context_file else []) as reader:
            job = Job(reader, settings, CountSettings(modes=modes, knowledge=knowledge), with_rows.append)
            results = check(job, good, recordings) if good else find_modes(job, recordings)
            if unread := [refusal for path, refusal in reader.refusals.items() if path in names]:
                raise unread[0]  # a folder may hold a stray file, but each table was meant
        return Analysis(results, with_rows)


class _Finder:
    def __init__(self, scratch: Path, one_device: bool, names: dict[Path, str]) -> None:
        self.timezone: str | None = None  # of the first table that names one
        self._scratch = scratch
        self._one_device = one_device
        self._names = names

    def find(self, data: Any) -> list[Recording]:
        if frames.is_table(data):
            data = {"data": data}
        if isinstance(data, Mapping) and data:
            return [Recording(str(device), self._files(str(device), own)) for device, own in data.items()]
        return find_recordings(_paths(data), self._one_device)

    def _files(self, device: str, data: Any) -> tuple[Path, ...]:
        topics.level(device)  # refuses a name that no device can have
        if not frames.is_table(data):
            return tuple(file for each in find_recordings(_paths(data), one_device=True) for file in each.files)
        path = self._scratch / f"table-{len(self._names)}.parquet"
        self._names[path] = f'the table "{device}"'
        zone = frames.write_table(data, path)
        self.timezone = self.timezone or zone
        return (path,)


def _examples(given: Any, settings: Source) -> tuple[Example, ...]:
    if isinstance(given, str | os.PathLike):
        return read_examples(Path(given), settings)
    records = frames.as_table(given).to_pylist() if frames.is_table(given) else list(given)
    records = [each if isinstance(each, Mapping) else dict(zip(COLUMNS, each, strict=False)) for each in records]
    return examples_of(records, settings, "examples")


def _paths(data: Any) -> list[Path]:
    given = list(data) if isinstance(data, list | tuple) else [data]
    if not given or not all(isinstance(each, str | os.PathLike) for each in given):
        kinds = "a path, a pandas, Polars or Arrow table, or a dict of those by device"
        raise Refusal(f"a {type(data).__name__} such as this holds no recording; give {kinds}")
    return [Path(each) for each in given]


@contextmanager
def _as_value_errors(names: Mapping[Path, str]) -> Iterator[None]:
    try:
        yield
    except Refusal as error:
        message = str(error)
        for path, name in names.items():
            message = message.replace(str(path), name)
        raise ValueError(message) from None
