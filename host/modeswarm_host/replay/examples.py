"""Reads the stretches that the user has marked from a table, and turns them into rules."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from dateutil import parser

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.rows.zones import find_zone
from modeswarm_edge.sources.text import encoding_of
from modeswarm_host.counting.settings import Example, Knowledge, TaughtRule
from modeswarm_host.counting.teaching import taught_rules
from modeswarm_host.fleet.kept import filled
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.replay.samples import DeviceSamples

COLUMNS = "device", "mode", "from", "to"
_LARGEST_FILE = 1_000_000


def read_examples(path: Path, settings: config.Source) -> tuple[Example, ...]:
    with path.open("rb") as file:
        content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise Refusal(f"{path} has over {_LARGEST_FILE:,} bytes; a few stretches of each mode are enough")
    lines = content.decode(encoding_of(content), "replace").removeprefix("\ufeff").splitlines()
    for delimiter in ",;\t|":
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
        for number, row in enumerate(rows):
            if set(COLUMNS) <= set(names := [cell.casefold() for cell in row]):
                records = [dict(zip(names, cells, strict=False)) for cells in rows[number + 1 :] if any(cells)]
                return examples_of(records, settings, str(path))
    raise Refusal(f"{path} needs a header with the columns {', '.join(COLUMNS)}")


def examples_of(records: Sequence[Mapping[str, object]], settings: config.Source, name: str) -> tuple[Example, ...]:
    examples = []
    for number, record in enumerate(records, 1):
        cells = {key.casefold(): " ".join(str(value).split()) for key, value in record.items() if value is not None}
        try:
            if lacking := [column for column in COLUMNS if not cells.get(column)]:
                raise Refusal(f'it has no "{lacking[0]}"')
            start, end = (read_moment(cells[column], settings) for column in ("from", "to"))
            if end < start:
                raise Refusal("it ends before it begins")
        except Refusal as error:
            raise Refusal(f"{name}, example {number}: {error}") from error
        examples.append(Example(cells["device"], cells["mode"], start, end))
    if not examples:
        raise Refusal(f"{name} has no examples")
    return tuple(examples)


def read_moment(text: str, settings: config.Source) -> float:
    """Read a time, or a number of a row or of seconds. A time that names no zone is in that of the recordings."""
    with suppress(ValueError):
        if np.isfinite(number := float(text)):
            return number
    try:
        is_year_first = text.strip()[:4].isdigit()
        month_first, day_first = (parser.parse(text, dayfirst=each and not is_year_first) for each in (False, True))
    except (ValueError, OverflowError) as error:
        raise Refusal(f"{text[:40]!r} is no time; write one such as 2026-03-02 08:00, or a row's number") from error
    is_day_first = settings.date_order == "day-first" or (not settings.date_order and "." in text.split()[0])
    if month_first != day_first and not settings.date_order and not is_day_first:
        raise Refusal(f"{text!r} may have the day or the month first; write 2026-03-02, or give --date-order")
    moment = day_first if is_day_first else month_first
    return moment.replace(tzinfo=moment.tzinfo or find_zone(settings.timezone)).timestamp()


def with_examples(
    knowledge: Knowledge, examples: Sequence[Example], samples: Iterable[DeviceSamples], result: CountResult
) -> Knowledge:
    """Return the knowledge with the rules that these examples give, after the typed rules.

    Raises Refusal for a new example that holds no row. One whose readings have gone since stays, and teaches nothing.
    """
    found: list[list[np.ndarray]] = [[] for _ in examples]
    for device, _, (values, times, _), _ in samples:
        for rows, example in zip(found, examples, strict=True):
            if example.device.casefold() == device.casefold():
                own = values[(times >= example.start - 1e-4) & (times <= example.end + 1e-4)]
                rows.append(filled(own, result.count.pooled.physical_points) if np.isnan(own).any() else own)
    names = {example.mode.casefold(): example.mode for example in reversed(examples)}
    by_mode: dict[str, list[np.ndarray]] = {}
    for number, (rows, example) in enumerate(zip(found, examples, strict=True), 1):
        if not sum(map(len, rows)) and example in knowledge.examples:
            continue
        if not rows:
            raise Refusal(f'example {number} is of "{example.device}", but there are no readings of such a device')
        if not sum(map(len, rows)):
            raise Refusal(f'example {number} holds no row of "{example.device}"; check its times and the time zone')
        by_mode.setdefault(names[example.mode.casefold()], []).extend(rows)
    marked = {name: np.vstack(rows) for name, rows in by_mode.items()}
    taught = taught_rules(marked, result.channels, result.count) if marked else []
    typed = [rule for rule in knowledge.rules if not isinstance(rule, TaughtRule)]
    return replace(knowledge, rules=(*typed, *taught), examples=tuple(examples))
