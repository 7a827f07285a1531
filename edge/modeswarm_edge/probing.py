"""`probe` and `record`: reading a source without learning from it."""

import csv
import io
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.reader import Block, Reader


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r") else text


def _until(reader: Reader, seconds: float | None, stop: threading.Event) -> Iterator[Block]:
    began = time.monotonic()
    for block in reader:
        yield block
        if stop.is_set() or (seconds and time.monotonic() - began > seconds):
            reader.end()


def _require_rows(reader: Reader) -> None:
    if not reader.layout:
        seen = "".join(f"; the first was {line!r}" for line in reader.examples.values())
        raise Refusal(
            f"{reader.address} gave no readings, and {reader.rejected} other lines{seen}. "
            "Check the address and --baud, or wait longer with --seconds"
        )


def probe(reader: Reader, seconds: float | None, stop: threading.Event) -> dict[str, Any]:
    for _ in _until(reader, seconds, stop):
        pass
    _require_rows(reader)
    assert reader.layout
    means = reader.means.tolist()
    return {
        "format": reader.layout.kind,
        "rows": reader.rows,
        "rejected": reader.rejected,
        "channels": [{"name": c.name, "unit": c.unit, "mean": m} for c, m in zip(reader.channels, means, strict=True)],
        "ignored": [{"name": name, "why": why} for name, why in reader.layout.ignored.items()],
        "rejections": [{"why": w, "lines": n, "example": reader.examples.get(w)} for w, n in reader.rejections.items()],
    }


def describe(report: dict[str, Any]) -> str:
    def shown(name: str) -> str:
        return name if name.isprintable() else repr(name)

    width = max(len(channel["name"]) for channel in report["channels"])
    lines = [f"{report['rows']} usable rows ({report['format']}), {report['rejected']} refused", "", "Channels:"]
    lines += [f"  {shown(c['name']):<{width}}  mean {c['mean']:.6g} {c['unit']}".rstrip() for c in report["channels"]]
    lines += ["", "Not channels:"] * bool(report["ignored"])
    lines += [f"  {shown(field['name'])} {field['why']}" for field in report["ignored"]]
    lines += ["", "Refused lines:"] * bool(report["rejections"])
    for reason in report["rejections"]:
        example = f", such as {reason['example']!r}" if reason["example"] else ""
        lines.append(f"  {reason['lines']} × {reason['why']}{example}")
    return "\n".join(lines)


def record(reader: Reader, path: Path, most_bytes: int, seconds: float | None, stop: threading.Event) -> int:
    """Write whole rows as CSV until the source ends or a limit is reached; return how many."""
    if path.exists() or path.suffix.lower() == ".gz":
        raise Refusal(f"{path} {'exists' if path.exists() else 'would not be compressed'}; name a new .csv file")
    rows = size = 0
    with path.open("xb") as file:
        for block in _until(reader, seconds, stop):
            if len(block.rows) and not size:
                header = io.StringIO()
                csv.writer(header, lineterminator="\n").writerow(spreadsheet_text(c.name) for c in reader.channels)
                size = file.write(header.getvalue().encode())
            for row in block.rows.tolist():
                line = (",".join(map(repr, row)) + "\n").encode()
                if size + len(line) > most_bytes:
                    return rows
                size, rows = size + file.write(line), rows + 1
            file.flush()
    if not rows:
        path.unlink()
        _require_rows(reader)
    return rows
