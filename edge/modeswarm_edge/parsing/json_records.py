"""Turns JSON into flat records. It reads objects, arrays, SenML packs and whole documents."""

import json
import re
from collections.abc import Iterator
from typing import Any

from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.table import Record

DEEPEST = 16
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|-?\b(?:nan|inf)\b|[\[\]{}]')
_SENML_VALUES = ("v", "vb", "vs", "s")
_SENML_RELATIVE = 2**28  # a time under this is relative to now (RFC 8428)


def load(text: str) -> Any:
    depth = 0

    def mend(match: re.Match[str]) -> str:
        nonlocal depth
        token = match[0]
        depth += (token in "[{") - (token in "]}")
        if depth > DEEPEST:
            raise Refusal(f"JSON nested deeper than {DEEPEST}")
        return "null" if token.lstrip("-") in ("nan", "inf") else token  # Tasmota sends a bare nan

    try:
        return json.loads(_TOKEN.sub(mend, text))
    except ValueError as error:
        raise Refusal("not whole JSON") from error


def parse_json(line: str) -> list[Record]:
    """Return the records in a line of JSON. Text before an object, such as a logger's prefix, is passed over."""
    is_array = re.match(r'\s*\[\s*[-\d{\[".tfn].*\]\s*$', line)
    if not is_array and "{" not in line:
        raise Refusal("not whole JSON")
    value = load(line if is_array else line[line.index("{") :])
    return _of_array(value) if isinstance(value, list) else [_flat(value)]


def document_records(value: Any) -> list[Record]:
    """Return the longest series of readings in a document, wherever it lies."""
    return _series(value) or [_flat(value)]


def _series(value: Any) -> list[Record]:
    if isinstance(value, dict):
        candidates = [_by_column(value), *(_series(inner) for inner in value.values() if _is_nested(inner))]
        unit = next((cell for key, cell in value.items() if names.is_unit(key) and isinstance(cell, str)), None)
        longest = max(candidates, key=len)
        return [record | {"unit": record.get("unit", unit)} for record in longest] if unit else longest
    if not isinstance(value, list) or _is_senml(value) or not any(map(_is_nested, value)):
        return _senml(value) if _is_senml(value) else []
    # Each item may hold a series of its own, as one for each sensor; its other fields then say whose that is.
    inner = [_series(item) for item in value]
    if max(map(len, inner)) < max(len(value), 3):
        return _of_array(value)
    return [_labels(item) | record for item, records in zip(value, inner, strict=True) for record in records]


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


def _labels(item: Any) -> Record:
    fields = item.items() if isinstance(item, dict) else ()
    return _flat({key: value for key, value in fields if not isinstance(value, list)})


def _by_column(table: dict[str, Any]) -> list[Record]:
    """Read a table as databases and pandas write it: names beside rows, or an array or object for each column."""
    header = table.get("columns")
    rows = next((table[key] for key in ("data", "values", "rows") if isinstance(table.get(key), list)), None)
    if isinstance(header, list) and rows and all(isinstance(row, list) for row in rows):
        return [_flat(dict(zip(map(str, header), row, strict=False))) for row in rows]
    inner = [value for value in table.values() if isinstance(value, dict)]
    if len(inner) == len(table) > 0 and all(key[:1].isdigit() for key in table):
        return [{"index": key} | _flat(row) for key, row in table.items()]
    if len(inner) == len(table) > 0 and all(key[:1].isdigit() for key in inner[0]):
        return [_flat({"index": key} | {name: cells.get(key) for name, cells in table.items()}) for key in inner[0]]
    columns = {name: cells for name, cells in table.items() if isinstance(cells, list)}
    columns = {name: cells for name, cells in columns.items() if not any(map(_is_nested, cells))}
    length = max(map(len, columns.values()), default=0)
    columns = {name: cells for name, cells in columns.items() if len(cells) == length}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _of_array(items: list[Any]) -> list[Record]:
    if _is_senml(items):
        return _senml(items)
    rows = items if items and all(map(_is_nested, items)) else [items]
    return [_flat(row if isinstance(row, dict) else {f"ch{n}": cell for n, cell in enumerate(row, 1)}) for row in rows]


def _is_senml(items: Any) -> bool:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return False
    return any("bn" in item or "n" in item for item in items) and any("v" in item or "vb" in item for item in items)


def _senml(pack: list[dict[str, Any]]) -> list[Record]:
    """Return one record of a long table for each reading. A base field holds until the pack gives it again."""
    base: dict[str, Any] = {"bn": "", "bt": 0, "bv": 0}
    records = []
    for item in pack:
        base |= {key: item[key] for key in base if key in item}
        key = next((key for key in _SENML_VALUES if key in item), None)
        if key is None:
            continue
        try:
            time = base["bt"] + item.get("t", 0)
            record = {"name": item.get("n") or base["bn"], "value": item[key] + base["bv"] if key == "v" else item[key]}
            record |= {"time": time} if time >= _SENML_RELATIVE else {}
        except (TypeError, OverflowError) as error:
            raise Refusal("a SenML time or value is not a number") from error
        records.append(_flat(record | ({"device": base["bn"]} if item.get("n") and base["bn"] else {})))
    return records


def _flat(value: Any) -> Record:
    return dict(_leaves("", value))


def _leaves(path: str, value: Any) -> Iterator[tuple[str, object]]:
    if _is_nested(value):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{path}.{key}" if path else str(key), inner)
    else:
        yield path.encode(errors="replace").decode(), value  # JSON can spell half a character, which cannot be sent
