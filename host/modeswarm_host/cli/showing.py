"""Prints the summary of a replay as sentences and tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from modeswarm_edge.parsing.time_faults import EARLIEST_LOG
from modeswarm_edge.protocol.energy import as_kwh
from modeswarm_edge.rows.zones import as_text, find_zone
from modeswarm_edge.sources.wording import counted, duration
from modeswarm_host.views.modes import ModeView

_SHOWN_QUESTIONS = 3
_SHOWN_FINDINGS = 10
_MOST_COLUMNS = 6  # modes side by side


def show(result: dict[str, Any]) -> None:
    console = Console()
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
            plain(f"Steady, drifting or ignored, so left out of the modes: {', '.join(result['channels_without_say'])}")
        )
    if result["shares_of"] == "time":
        console.print(plain(result["energy"]))
    for sentence in result["balance"].sentences:
        console.print(plain(sentence))
    for sentence in (*_running(result), *_cycles(result), *_findings(result), *_questions(result)):
        console.print(plain(sentence))
    side_by_side = max(1, min(_MOST_COLUMNS, (console.width - 20) // 19))
    for start in range(0, result["modes"], side_by_side):
        modes: list[ModeView] = result["details"][start : start + side_by_side]
        table = Table("", *(Column(plain(mode.name)) for mode in modes), box=box.SIMPLE_HEAD)
        table.add_row("the machine", *("rests" if mode.resting else "runs" for mode in modes))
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
        console.print(_table_by_shift(result) if result["by"] == "shift" else _table_by_period(result))


def _length(seconds: float, result: dict[str, Any]) -> str:
    return duration(seconds) if result["shares_of"] == "time" else counted(round(seconds), "row")


def _running(result: dict[str, Any]) -> Iterator[str]:
    rows = result["running"]
    seconds, at_rest = sum(each.seconds for each in rows), sum(each.resting_energy_kwh or 0 for each in rows)
    length = f"{seconds / 3600:,.2f} h" if result["shares_of"] == "time" else _length(seconds, result)
    used = f" At rest it used {as_kwh(at_rest)}." if at_rest else ""
    yield f"It ran for {length}, with {counted(sum(each.starts for each in rows), 'start')}.{used}"
    yield f"{result['runs_where']} --resting NAME overrules that."


def _cycles(result: dict[str, Any]) -> Iterator[str]:
    if result["cycles"]:
        pause = _length(result["cycle_pause"], result)
        yield f"{counted(len(result['cycles']), 'cycle')}, with pauses up to {pause} bridged; --pause sets that."
    if result["rests_in_gaps"]:
        yield "It seems to be logged only while it runs, so its gaps count as rests for the starts and the cycles."
    for each in result["programmes"] if len(result["programmes"]) > 1 else ():
        energy = "" if each.energy_kwh is None else f" and {as_kwh(each.energy_kwh)}"
        yield f"  {each.name}: {counted(each.cycles, 'cycle')} of about {_length(each.seconds, result)}{energy}"


def _findings(result: dict[str, Any]) -> Iterator[str]:
    if findings := result["findings"]:
        yield f"{counted(len(findings), 'finding')}, the most important first:"
    for each in findings[:_SHOWN_FINDINGS]:
        more = "more" if (each.extra_kwh or 0) > 0 else "less"
        money = f", which is worth {abs(each.extra_cost):,.2f}" if each.extra_cost else ""
        yield f"  {each.summary}" + (f" That is {as_kwh(abs(each.extra_kwh))} {more}{money}." if each.extra_kwh else "")


def _questions(result: dict[str, Any]) -> Iterator[str]:
    if result["questions"] and result["unsure"]:
        yield "To settle the modes, say what the machine was doing at these times, in a file for --examples:"
        for each in result["questions"][:_SHOWN_QUESTIONS]:
            zone = find_zone(result["timezone"])
            start, end = (as_text(at, zone) if at > EARLIEST_LOG else f"{at:.10g}" for at in (each.start, each.end))
            yield f"  {each.device}, from {start} to {end}"


def _table_by_shift(result: dict[str, Any]) -> Table:
    table = Table("shift", "device", "ran, hours", "of the planned time", "starts", "kWh", "cost", box=box.SIMPLE_HEAD)
    for each in result["shifts"]:
        hours, *amounts = ("" if x is None else f"{x:,.2f}" for x in (each.seconds / 3600, each.energy_kwh, each.cost))
        planned = "" if each.planned_share is None else f"{each.planned_share:.1%}"
        table.add_row(plain(each.shift or "no shift"), plain(each.device), hours, planned, f"{each.starts:,}", *amounts)
    return table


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
    """Return the text in a form that neither rich nor a terminal takes for markup."""
    return Text("".join(character if character.isprintable() else "?" for character in text))


def _measured(centre: float, spread: float) -> str:
    """Return as many digits as the spread warrants."""
    if spread <= 1e-7 * abs(centre):  # only the rounding of a constant, whose last digits are rounding too
        return f"{float(f'{centre:.5g}'):.12g}"
    digits = 1
    if centre:
        digits = int(np.clip(np.floor(np.log10(abs(centre))) - np.floor(np.log10(spread)) + 2, 2, 12))
    return f"{float(f'{centre:.{digits}g}'):.12g} ± {float(f'{spread:.2g}'):g}"
