"""What a replay prints: a JSON object, or a table."""

from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from modeswarm_edge.rows.zones import as_text, find_zone
from modeswarm_edge.sources.wording import counted, duration
from modeswarm_host.history.periods import Period
from modeswarm_host.replay.hours import axis_of
from modeswarm_host.replay.results import Results
from modeswarm_host.views.cuts import cut_views
from modeswarm_host.views.modes import ModeView

_OFFERED_CUTS = 3
_MOST_COLUMNS = 6  # modes side by side


def summary(results: Results, by: Period | None = None) -> dict[str, Any]:
    replay, view = results.replay, results.view
    assert view.count
    return {
        "modes": view.count.modes,
        "confidence": view.count.confidence,
        "unsure": view.count.unsure,
        "edited": view.count.edited,
        "plausible": view.count.plausible,
        "group": view.name,
        "devices": len(view.devices),
        "not_pooled": [device.id for device in view.devices.values() if not device.pooled],
        "samples": view.samples,
        "rejected": replay.refused_lines,
        "bytes_published": replay.bytes_published,
        "shares_of": "rows" if axis_of(results.devices) == "rows" else "time",
        "channels": view.channels,
        "channels_without_say": view.count.channels_without_say,
        "details": view.modes,
        "usage": results.usage(by),
        "by": by,
        "timezone": view.timezone,
        "cycles": results.cycles.cycles,
        "cycle_pause": results.cycles.pause,
        "resting_mode": results.cycles.resting_mode,
        "cuts": cut_views(view)[:_OFFERED_CUTS] if view.count.unsure else [],
        "energy": view.energy_account(cure='--energy "NAME" says which.'),
        "balance": results.balance,
        "unknown": [{"device": own.device, **each._asdict()} for own in results.devices for each in own.unknown],
    }


def show(result: dict[str, Any], console: Console) -> None:
    certainty = f"{'unsure, ' * result['unsure']}confidence {result['confidence']:.0%}"
    if others := [
        f"{modes} ({chance:.0%})" for modes, chance in result["plausible"].items() if modes != result["modes"]
    ]:
        certainty += f"; or {', '.join(others)}"
    if result["edited"]:
        chances = ", ".join(f"{modes} ({chance:.0%})" for modes, chance in result["plausible"].items())
        certainty = f"shaped by you; the data alone suggests {chances}"
    totals = [
        counted(result["devices"], "device"),
        counted(result["samples"], "sample"),
        f"{counted(result['rejected'], 'line')} refused",
        f"{counted(result['bytes_published'], 'byte')} published",
    ]
    console.print(f"[bold]{counted(result['modes'], 'mode')}[/] ({certainty})", highlight=False)
    console.print(", ".join(totals), highlight=False)
    if result["channels_without_say"]:
        console.print(
            plain(f"Steady, drifting or ignored, so not counted by: {', '.join(result['channels_without_say'])}")
        )
    if result["shares_of"] == "time":
        console.print(plain(result["energy"]))
    for sentence in result["balance"].sentences:
        console.print(plain(sentence))
    for cut in result["cuts"]:
        console.print(plain(f'You could also {cut.text}. For that, add --rule "NAME: {cut.when}"'))
    if result["cycles"]:
        resting = next(mode.name for mode in result["details"] if mode.id == result["resting_mode"])
        pause = duration(result["cycle_pause"]) if result["shares_of"] == "time" else f"{result['cycle_pause']:g} rows"
        cycles = counted(len(result["cycles"]), "cycle")
        console.print(plain(f"{cycles} out of {resting}, with pauses up to {pause} bridged; --pause sets that."))
    side_by_side = max(1, min(_MOST_COLUMNS, (console.width - 20) // 19))
    for start in range(0, result["modes"], side_by_side):
        modes: list[ModeView] = result["details"][start : start + side_by_side]
        table = Table("", *(Column(plain(mode.name)) for mode in modes), box=box.SIMPLE_HEAD)
        table.add_row(f"share of {result['shares_of']}", *(f"{mode.share:.1%}" for mode in modes))
        usages = [[each for each in result["usage"] if each.mode == mode.id] for mode in modes]
        if result["shares_of"] == "time":
            table.add_row("hours", *(f"{sum(each.seconds for each in own) / 3600:,.2f}" for own in usages))
        if any(each.energy_kwh is not None for each in result["usage"]):
            table.add_row("kWh", *(f"{sum(each.energy_kwh or 0 for each in own):,.2f}" for own in usages))
        if any(each.cost is not None for each in result["usage"]):
            table.add_row("cost", *(f"{sum(each.cost or 0 for each in own):,.2f}" for own in usages))
        table.add_row("starts", *(f"{sum(each.starts for each in own):,}" for own in usages))
        table.add_row("devices", *(str(mode.devices) for mode in modes))
        table.add_row("stands out by", *(plain(mode.description) for mode in modes), end_section=True)
        for channel in result["channels"]:
            cells = (_measured(mode.centre[channel.name], mode.spread[channel.name]) for mode in modes)
            table.add_row(plain(f"{channel.name} ({channel.unit})" if channel.unit else channel.name), *cells)
        console.print(table)
    if result["by"]:
        console.print(_table_by_period(result))


def _table_by_period(result: dict[str, Any]) -> Table:
    names, zone = {mode.id: mode.name for mode in result["details"]}, find_zone(result["timezone"])
    table = Table(
        f"{result['by']} ({result['timezone']})", "device", "mode", "hours", "kWh", "cost", box=box.SIMPLE_HEAD
    )
    digits = {"hour": 16, "month": 7}.get(result["by"], 10)
    for each in sorted(result["usage"], key=lambda each: (as_text(each.start, zone)[:digits], each.device)):
        figures = (
            "" if figure is None else f"{figure:,.2f}" for figure in (each.seconds / 3600, each.energy_kwh, each.cost)
        )
        table.add_row(
            as_text(each.start, zone)[:digits], plain(each.device), plain(names.get(each.mode, "none")), *figures
        )
    return table


def plain(text: str) -> Text:
    """Neither rich's markup nor a terminal's escapes."""
    return Text("".join(character if character.isprintable() else "?" for character in text))


def _measured(centre: float, spread: float) -> str:
    """As many digits as the spread warrants."""
    if spread <= 1e-7 * abs(centre):  # only the rounding of a constant, whose last digits are rounding too
        return f"{float(f'{centre:.5g}'):.12g}"
    digits = 1
    if centre:
        digits = int(np.clip(np.floor(np.log10(abs(centre))) - np.floor(np.log10(spread)) + 2, 2, 12))
    return f"{float(f'{centre:.{digits}g}'):.12g} ± {float(f'{spread:.2g}'):g}"
