"""Lines that name their fields: JSON, Influx line protocol, and `name:value` or `name=value`."""

import json
import re
from collections.abc import Callable, Iterator

from modeswarm_edge.errors import Refusal

Record = dict[str, object]
Parser = Callable[[str], Record]

DEEPEST = 16
TAG = "\0"  # starts a value that is text, whatever it looks like
_STRING = r'"(?:[^"\\]|\\.)*+"'
_JSON_TOKEN = re.compile(rf"{_STRING}?|-?\b(?:nan|inf)\b|[\[\]{{}}]")
_INFLUX_NAME = r"(?:[^\\ ,=]|\\.)++"
_INFLUX_PAIR = re.compile(rf"({_INFLUX_NAME})=({_STRING}|{_INFLUX_NAME})")
_PAIR = rf"{_INFLUX_NAME}=(?:{_STRING}|{_INFLUX_NAME})"
_INFLUX = re.compile(rf"((?:[^\\ ,=:]|\\.)++)((?:,{_PAIR})*+) ({_PAIR}(?:,{_PAIR})*+)(?: -?\d+)?")
_ESP_BANNER = re.compile(r"\b(?:rst|load|clk_drv|SPIWP):0x|^mode:[DQ](?:IO|OUT)|rst cause:")
_NAMED = re.compile(
    r"(?<![\w.])([^\W\d][\w.()/%°-]{0,60}+(?: [^\W\d][\w.()/%°-]{0,60}+){0,3}?) ?[:=] *+"
    r"(?:([-+]?\.?\d[\d.]*+(?:[eE][-+]?\d+)?)(?: ?[*°]?[^\W\d][\w/²³^]{0,5}(?! ?[:=])| ?%)?(?=[\s,;|]|$)|([^\s,;|]*))"
)


def parse_json(line: str) -> Record:
    depth = 0

    def mend(token: re.Match[str]) -> str:
        nonlocal depth
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth > DEEPEST:
            raise Refusal(f"JSON nested deeper than {DEEPEST}")
        return "null" if token[0][-1] in "nf" and token[0][0] != '"' else token[0]  # Tasmota sends a bare nan

    try:
        value = json.loads(_JSON_TOKEN.sub(mend, line[line.index("{") :]))
    except ValueError as error:
        raise Refusal("not whole JSON") from error
    return dict(_flatten("", value))


def _flatten(path: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(f"{path}.{key}" if path else str(key), inner)
    else:
        yield path, value


def parse_influx(line: str) -> Record:
    if not (match := _INFLUX.fullmatch(line.strip())):
        raise Refusal("not line protocol")
    record: Record = {"measurement": TAG + _unescape(match[1])}
    record |= {_unescape(key): TAG + _unescape(value) for key, value in _INFLUX_PAIR.findall(match[2])}
    for key, value in _INFLUX_PAIR.findall(match[3]):
        plain = {"t": "true", "f": "false"}.get(value.lower(), re.sub(r"(?<=\d)[iu]$", "", value))
        record[_unescape(key)] = TAG + value[1:-1] if value.startswith('"') else plain
    return record


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


def parse_named(line: str) -> Record:
    if _ESP_BANNER.search(line):
        raise Refusal("boot text")
    if not (found := _NAMED.findall(line)):
        raise Refusal("no name:value pair")
    return {name: value or text for name, value, text in found}


PARSERS: dict[str, Parser] = {"JSON": parse_json, "line protocol": parse_influx, "name:value": parse_named}
