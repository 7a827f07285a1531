"""Works out what a workbook's sheets are to each other: machines, sensors of one machine, or its months."""

from collections.abc import Mapping
from dataclasses import replace

from modeswarm_edge.protocol.channels import Channel, order_of
from modeswarm_edge.protocol.energy import is_export
from modeswarm_edge.rows.faults import are_alike
from modeswarm_edge.sources.wording import printable
from modeswarm_host.replay.archived import ArchivedFile
from modeswarm_host.replay.joining import goes_on

_SUMMARY_SHARE = 0.05  # of the largest sheet's rows, below which a sheet of the same time only sums it up


def arranged(sheets: Mapping[str, ArchivedFile]) -> tuple[list[ArchivedFile], str]:
    """Return the sheets that are used, and a sentence that says how if they are several. The largest comes first."""
    largest, *others = sheets.values()
    dated = [replace(sheet, name=name) for name, sheet in sheets.items() if sheet.is_dated]
    if not (others and largest.is_dated):
        return [largest], ""
    machines = [dated[0], *(sheet for sheet in dated[1:] if _is_like_machine(largest, sheet))]
    if len(machines) > 1 and any(each.streams[""].overlaps_mostly(largest.streams[""]) for each in machines[1:]):
        used = [replace(each, streams={each.name: each.streams[""]}) for each in machines]
        how = "have other readings of the same channels and time, so each is taken for a machine"
    else:
        used, how = dated[:1], "are joined on time"
        for sheet in dated[1:]:
            used += [sheet] if _adds_to(used, sheet) else []
    if len(used) == 1:
        return [largest], ""
    names = [sheet.name for sheet in used]
    unused = ", ".join(printable(name) for name in sheets if name not in names)
    rest = f" (not read: {unused})" if unused else ""
    return used, f"the sheets {', '.join(map(printable, names))} {how}{rest}; --sheet picks one"


def _is_like_machine(largest: ArchivedFile, sheet: ArchivedFile) -> bool:
    """Tell whether the sheet has the same channels at the same pace, and is no copy and no meter's export."""
    assert largest.origin and sheet.origin
    order = order_of(largest.origin.channels, sheet.origin.channels)
    paces = [each.streams[""].pace.usual_interval for each in (largest, sheet)]
    if not order or largest.is_nameless or max(paces) >= 2 * min(paces) or is_export(Channel(sheet.name)):
        return False
    ours, theirs = (next(each.blocks("")).rows for each in (largest, sheet))
    is_copy = are_alike(ours[: len(theirs)], theirs[: len(ours), order]).all(axis=1).mean() > 0.9
    return not (is_copy or _is_summary(sheet, largest))


def _adds_to(sheets: list[ArchivedFile], sheet: ArchivedFile) -> bool:
    """Tell whether the sheet adds other channels of the same time, or more time."""
    if goes_on([(each, "") for each in sheets], sheet, ""):
        return True
    same_time = [each for each in sheets if each.streams[""].overlaps(sheet.streams[""])]
    is_new = sheet.is_nameless or all(each.keys.isdisjoint(sheet.keys) for each in same_time)
    return bool(same_time) and is_new and not _is_summary(sheet, sheets[0])


def _is_summary(sheet: ArchivedFile, largest: ArchivedFile) -> bool:
    return sheet.streams[""].usable_rows < _SUMMARY_SHARE * largest.streams[""].usable_rows
