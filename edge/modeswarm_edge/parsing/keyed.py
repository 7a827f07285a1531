"""Splits lines that name their fields into a table: JSON, Influx line protocol, SHDR, and `name:value`."""

import re
from collections.abc import Callable, Collection

from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.json_records import parse_json
from modeswarm_edge.parsing.numbers import is_number
from modeswarm_edge.parsing.table import (
    LONGEST_LINE,
    Lines,
    Record,
    RefusedLine,
    Table,
    Tag,
    is_blank,
    is_comment,
    table_of,
)

_STRING = r'"(?:[^"\\]|\\.)*+"'
_INFLUX_NAME = r"(?:[^\\ ,=]|\\.)++"
_INFLUX_PAIR = re.compile(rf"({_INFLUX_NAME})=({_STRING}|{_INFLUX_NAME})")
_PAIR = rf"{_INFLUX_NAME}=(?:{_STRING}|{_INFLUX_NAME})"
_INFLUX = re.compile(
    rf"(?P<measurement>(?:[^\\ ,=:]|\\.)++)(?P<tags>(?:,{_PAIR})*+) "
    rf"(?P<fields>{_PAIR}(?:,{_PAIR})*+)(?: (?P<time>-?\d+))?"
)
_ESP_BANNER = re.compile(r"\b(?:rst|load|clk_drv|SPIWP):0x|^mode:[DQ](?:IO|OUT)|rst cause:")
_NAME = r"[^\W\d][\w.()/%°-]{0,60}+"
_NAMED = re.compile(
    rf"""(?<![\w.]) ({_NAME} (?:\ {_NAME}){{0,3}}?)  # up to four words
    \ ?[:=]\ *+
    ( [-+]?\.?\d[\d.]*+ (?:[eE][-+]?\d+)?
      (?: \ ?[*°]?[^\W\d][\w/²³^]{{0,5}} (?!\ ?[:=]) | \ ?% )? (?=[\s,;|]|$)  # a unit, but not the next name
    | [^\s,;|]* )""",
    re.VERBOSE,
)
_LEADING_NUMBER = re.compile(r"[-+]?\.?\d[\d.]*+(?:[eE][-+]?\d+)?(?= ?[*°%]| ?[^\W\d][\w/²³^]{0,5}$)")
_LEADING_TIME = re.compile(r"\[?((?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.:Z+-]*)")
_SHDR_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z?")
_ONE_WORD = re.compile(r"[^\W\d][\w-]*")


def parse_influx(line: str) -> list[Record]:
    if not (match := _INFLUX.fullmatch(line.strip())):
        raise Refusal("not line protocol")
    record: Record = {"measurement": Tag(_unescape(match["measurement"]))}
    record |= {_unescape(key): Tag(_unescape(value)) for key, value in _INFLUX_PAIR.findall(match["tags"])}
    for key, value in _INFLUX_PAIR.findall(match["fields"]):
        plain = {"t": "true", "f": "false"}.get(value.lower(), re.sub(r"(?<=\d)[iu]$", "", value))
        record[_unescape(key)] = value[1:-1] if value.startswith('"') else plain
    return [record | ({"time": match["time"]} if match["time"] else {})]


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


def parse_shdr(line: str) -> list[Record]:
    """Parse a line of an MTConnect adapter, which has a time and then pairs of a name and a value."""
    time, *cells = line.strip().split("|")
    pairs = list(zip(cells[::2], cells[1::2], strict=False))
    if not _SHDR_TIME.fullmatch(time) or not pairs or not all(_ONE_WORD.fullmatch(name) for name, _ in pairs):
        raise Refusal("not a time with pairs of a name and a value")
    return [{"time": time, "name": name, "value": value} for name, value in pairs]


def parse_named(line: str) -> list[Record]:
    if _ESP_BANNER.search(line):
        raise Refusal("boot text")
    record: Record = {}
    if time := _LEADING_TIME.match(line):  # as a serial monitor or a logger puts it
        record["time"] = time[1]
    if not (pairs := _NAMED.findall(line, time.end() if time else 0)):
        raise Refusal("no name:value pair")
    for name, value in pairs:
        with_unknown_unit = not is_number(value) and _LEADING_NUMBER.match(value)
        record[name] = with_unknown_unit[0] if with_unknown_unit else value
    return [record]


# The strictest first. Each takes a line to its records, or raises Refusal.
LINE_PARSERS: dict[str, Callable[[str], list[Record]]] = {
    "JSON": parse_json,
    "line protocol": parse_influx,
    "SHDR": parse_shdr,
    "name:value": parse_named,
}


class KeyedParser:
    """Parses lines in which each value has its name, and keeps only the `wanted` fields."""

    def __init__(self, format_name: str, wanted: Collection[str] | None = None) -> None:
        self._parse_line = LINE_PARSERS[format_name]
        self._wanted = wanted

    def parse(self, lines: Lines) -> Table:
        records: list[Record] = []
        numbers: list[int] = []
        refused = []
        for number, text in enumerate(lines.texts, lines.start):
            if is_blank(text) or is_comment(text):
                continue
            try:
                found = self._records(text, lines)
            except Refusal as error:
                refused.append(RefusedLine(len(records), str(error), text))
                found = [{}]
            records += found
            numbers += [number] * len(found)
        return table_of(records, numbers, refused, self._wanted)

    def _records(self, text: str, lines: Lines) -> list[Record]:
        if len(text) > LONGEST_LINE:
            raise Refusal(f"longer than {LONGEST_LINE} characters")
        if lines.topic and (_ONE_WORD.fullmatch(text) or ("," not in text and is_number(text))):
            return [{lines.topic: text}]
        records = self._parse_line(text)
        if lines.prefix and self._parse_line is parse_json:
            return [{lines.prefix + name: cell for name, cell in record.items()} for record in records]
        return records
