"""What a replay leaves: a JSON object, a table, and each row's mode."""

from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from modeswarm_edge.errors import Refusal
from modeswarm_edge.recognise import NO_MODE
from modeswarm_host import views
from modeswarm_host.replay.pipeline import Replay

_STRIPES = 400  # of a lane, which is as fine as a page can show
_COLUMNS = 6  # modes side by side


def summary(replay: Replay) -> dict[str, Any]:
    group, count = replay.group, views.count(replay.group)
    assert count
    return {
        "modes": count.modes,
        "confidence": count.confidence,
        "unsure": count.unsure,
        "plausible": count.plausible,
        "group": group.name,
        "devices": len(group.members),
        "not_pooled": [name for name in group.members if not group.matches(name)],
        "samples": sum(snapshot.samples for snapshot in group.snapshots.values()),
        "rejected": replay.rejected,
        "bytes_published": replay.bytes_published,
        "channels": views.channels(group),
        "details": views.modes(group),
    }


def show(result: dict[str, Any], console: Console) -> None:
    def plain(text: str) -> Text:
        return Text("".join(c if c.isprintable() else "?" for c in text))

    def counted(number: int, noun: str) -> str:
        return f"{number:,} {noun}{'s' * (number != 1)}"

    others = ", ".join(f"{k} ({chance:.0%})" for k, chance in result["plausible"].items() if k != result["modes"])
    sureness = f"{'unsure, ' * result['unsure']}confidence {result['confidence']:.0%}{others and '; or ' + others}"
    console.print(f"[bold]{counted(result['modes'], 'mode')}[/] ({sureness})", highlight=False)
    console.print(
        f"{counted(result['devices'], 'device')}, {counted(result['samples'], 'sample')}, "
        f"{counted(result['rejected'], 'line')} refused, {counted(result['bytes_published'], 'byte')} published",
        highlight=False,
    )
    step = max(1, min(_COLUMNS, (console.width - 20) // 19))
    for at in range(0, result["modes"], step):
        modes: list[views.ModeView] = result["details"][at : at + step]
        table = Table("", *(mode.name for mode in modes), box=box.SIMPLE_HEAD)
        table.add_row("share", *(f"{mode.share:.1%}" for mode in modes))
        table.add_row("devices", *(str(mode.devices) for mode in modes))
        table.add_row("stands out by", *(plain(mode.description) for mode in modes), end_section=True)
        for c in result["channels"]:
            cells = (_measured(mode.centre[c.name], mode.spread[c.name]) for mode in modes)
            table.add_row(plain(f"{c.name} ({c.unit})" if c.unit else c.name), *cells)
        console.print(table)


def _measured(centre: float, spread: float) -> str:
    """As many digits as the spread warrants."""
    digits = (
        int(np.clip(np.floor(np.log10(abs(centre))) - np.floor(np.log10(spread)) + 2, 2, 12))
        if centre and spread
        else 6
    )
    return f"{float(f'{centre:.{digits}g}'):.12g} ± {float(f'{spread:.2g}'):g}"


def prepare(labels: list[Path], report: Path | None) -> None:
    """Make the folders for the outputs. Only an earlier output may be overwritten: a slip must not cost a recording."""
    outputs = dict.fromkeys(labels, b"mode\n") | ({report: b"<!doctype html"} if report else {})
    for path, start in outputs.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                if file.read(len(start)).lower() != start:
                    raise Refusal(f"--assign or --report would overwrite {path}; name another place")


def write_labels(path: Path, labels: np.ndarray) -> None:
    with path.open("w") as file:
        file.write("mode\n")
        for part in np.array_split(labels, 1 + len(labels) // 100_000):
            file.write("".join(f"{mode}\n" for mode in part.tolist()))


def lane(device: str, labels: np.ndarray) -> views.Lane:
    """The commonest mode of each stretch of rows."""
    stripes = np.array_split(labels, min(_STRIPES, len(labels)))
    starts = np.cumsum([0, *map(len, stripes)])
    modes = np.array([np.bincount(stripe - NO_MODE).argmax() + NO_MODE for stripe in stripes])
    changes = np.flatnonzero(np.r_[True, np.diff(modes) != 0])
    return views.Lane(device, starts[changes].tolist(), modes[changes].tolist(), len(labels))
