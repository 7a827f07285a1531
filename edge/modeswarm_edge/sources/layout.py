"""Works out from a source's first lines how to read it, and which channels it has."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources import channels as channel_rules
from modeswarm_edge.sources.delimited import Table, find_table, is_blank
from modeswarm_edge.sources.keyed import PARSERS, TAG, Parser, Record
from modeswarm_edge.sources.numbers import number
from modeswarm_edge.values import Channel

MOST_FIELDS = 4096
_TRIED = 60
_JSON_ARRAY = re.compile(r"\s*\[\s*\{.*\}\s*,")
_IDENTITY = ("measurement", "model", "id", "device", "device_id", "sensor", "sensor_id")


class NoReadings(Refusal):
    """More lines may yet bring some."""


@dataclass(frozen=True)
class Layout:
    kind: str
    parse: Parser
    table: Table | None
    fields: list[str]  # the channels as the source names them
    channels: tuple[Channel, ...]
    ignored: dict[str, str]  # field: why
    where: dict[str, str] = field(default_factory=dict)
    sensor: dict[str, str] = field(default_factory=dict)  # who sent the first lines, if they say

    @property
    def decimal(self) -> str:
        return self.table.decimal if self.table else "."

    def reads(self, line: str) -> bool:
        records = _records(self.parse, [line])
        return any(number(record.get(name), self.decimal) is not None for record in records for name in self.fields)

    def is_foreign(self, record: Record) -> bool:
        return any(key in record and _plain(record[key]) != value for key, value in self.sensor.items())

    def wants(self, record: Record) -> bool:
        return all(_plain(record.get(key)).casefold() == value for key, value in self.where.items())


def _plain(value: object) -> str:
    return str(value).removeprefix(TAG)


def _records(parse: Parser, lines: Sequence[str]) -> list[Record]:
    records = []
    for line in lines:
        with suppress(Refusal):
            records.append(parse(line))
    return records


def _readings(parse: Parser, lines: Sequence[str], decimal: str = ".") -> int:
    return sum(any(number(v, decimal) is not None for v in record.values()) for record in _records(parse, lines))


def _choose_format(lines: list[str], settings: config.Source) -> Layout:
    filled = [line for line in lines if not is_blank(line)]
    if sum(line.strip() in ("{", "}", "},") for line in filled) >= 2 or _JSON_ARRAY.match("".join(filled[:2])):
        raise NoReadings("it is a JSON document, not one object a line; convert it, as with `jq -c '.[]'`")
    tried = filled[:: max(1, len(filled) // _TRIED)]
    scores = {kind: _readings(parse, tried) for kind, parse in PARSERS.items()}
    kind = next((k for k in scores if 2 * scores[k] > max(scores.values())), "JSON")  # the strictest that fits
    if 2 * scores[kind] <= len(tried):
        table = find_table(lines, settings.decimal)
        if table and _readings(table.parse, tried, table.decimal) >= scores[kind]:
            return Layout("delimited", table.parse, table, [], (), {})
    if not scores[kind]:
        raise NoReadings("no line holds a reading; lines may be delimited numbers, name:value, JSON or line protocol")
    return Layout(kind, PARSERS[kind], None, [], (), {})


def _sole_sensor(records: list[Record]) -> dict[str, str]:
    """Tags that vary within one kind of reading are fine; sensors that share a stream are not one device."""
    keys = [key for key in _IDENTITY if any(key in record for record in records)]
    keys = [key for key in keys if key == "measurement" or not any(str(r.get(key)).startswith(TAG) for r in records)]
    sensors = Counter(tuple((key, _plain(r[key])) for key in keys if key in r) for r in records)
    del sensors[()]
    if len(sensors) > 1 and (2 * len(sensors) <= len(records) or "model" in keys):
        picks = "".join(
            f"\n  {' '.join(f'--where {key}={value}' for key, value in sensor)}  ({count} lines)"
            for sensor, count in sensors.most_common(12)
        )
        raise Refusal(f"{len(sensors)} sensors are mixed in this stream; pick one:{picks}")
    return dict(*sensors) if len(sensors) == 1 and sensors.total() > 1 else {}


def find_layout(lines: list[str], settings: config.Source, known: Sequence[Channel] = (), live: bool = False) -> Layout:
    """`known` are the channels of what was learned before: a poor first few lines must not unseat them."""
    layout = _choose_format(lines, settings)
    table = layout.table
    records = _records(layout.parse, [line for line in lines[table.start if table else 0 :] if not is_blank(line)])
    seen = Counter(name for record in records for name in record)
    if len(seen) > MOST_FIELDS:
        raise Refusal(f"the source has {len(seen)} fields, and the limit is {MOST_FIELDS}; send fewer")
    spelling = {name.casefold(): name for name in seen}

    def spelt(name: str, expected: bool = False) -> str:
        if name.casefold() not in spelling and not expected and not (live and known and not table):
            raise Refusal(f'there is no field "{name}"; the fields are {", ".join(list(seen)[:40])}')
        return spelling.get(name.casefold(), name)

    layout = replace(layout, where={spelt(key): str(value).casefold() for key, value in settings.where.items()})
    records = [record for record in records if layout.wants(record)]
    if not records:
        raise NoReadings(f"no line has {' and '.join(f'{k}={v}' for k, v in settings.where.items())}; check --where")
    if not table and not settings.where:
        layout = replace(layout, sensor=_sole_sensor(records))

    fields: dict[str, list[object]] = {}
    for record in records:
        for name, cell in record.items():
            fields.setdefault(name, []).append(None if number(cell, layout.decimal) in settings.missing else cell)
    reasons = channel_rules.judge(fields, layout.decimal)
    if layout.kind == "name:value":  # boot text has pairs too, but not again and again
        reasons |= {n: channel_rules.SELDOM for n, cells in fields.items() if len(cells) == 1 and len(records) >= 5}
    renamed = {spelt(old): new for old, new in settings.rename.items()}
    learned = {name for name in fields if renamed.get(name, name).casefold() in {c.key for c in known}}
    if learned and not table:
        reasons |= {name: channel_rules.SELDOM for name, cells in fields.items() if 2 * len(cells) < len(records)}
    reasons |= dict.fromkeys(learned, "")
    if settings.channels:
        picked = [spelt(name, expected=settings.period is not None) for name in settings.channels]
        reasons = dict.fromkeys(reasons, "was not picked") | dict.fromkeys(picked, "")
    reasons |= {spelt(name): "was dropped" for name in settings.drop}
    reasons |= {name: "is the label" for name in reasons if name.casefold() == "label"}
    heard = {name for name, why in reasons.items() if not why}
    if live and not table and not settings.channels and heard and heard <= learned:
        sent_as = {new.casefold(): old for old, new in renamed.items()}
        for channel in known:  # some come late
            reasons.setdefault(spelt(sent_as.get(channel.key, channel.name)), "")

    kept = [name for name, why in reasons.items() if not why]
    if not kept:
        why = ", ".join(f"{name} {why}" for name, why in list(reasons.items())[:12])
        raise NoReadings(f"no field is a channel ({why}); name some with --channel")
    names = [renamed.get(name, name)[:100] for name in kept]
    if table and not table.named and not renamed and len(known) == len(kept):
        names = [channel.name for channel in known]  # a port opened in mid-stream has missed the header
    units = {name.casefold(): unit for name, unit in settings.units.items()}
    channels = tuple(Channel(name, units.get(name.casefold(), "")) for name in names)
    if len({channel.key for channel in channels}) < len(channels):
        raise Refusal(f"two of the channels {', '.join(names)} share a name; rename or drop one")
    if strays := set(units) - {channel.key for channel in channels}:
        raise Refusal(f'units names "{strays.pop()}", which is no channel; the channels are {", ".join(names)}')
    return replace(layout, fields=kept, channels=channels, ignored={n: why for n, why in reasons.items() if why})
