"""Provides the dashboard's files, and the same page with its data in one file."""

import base64
import gzip
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from modeswarm_host.views.alarms import AlarmsView
from modeswarm_host.views.cycles import CyclesView
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.findings import Finding
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.history import HistoryView
from modeswarm_host.views.incidents import IncidentsView
from modeswarm_host.views.prototypes import prototype_map
from modeswarm_host.views.readings import TrendView

STATIC = Path(__file__).with_name("static")
_REPORTED_CYCLES = 200
_STYLE_LINK = '<link rel="stylesheet" href="static/style.css">'


@cache
def packed_plotly() -> bytes:
    """Return the chart library, gzipped. It is read from its wheel, which is slow to import."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return gzip.compress((Path(spec.origin).with_name("package_data") / "plotly.min.js").read_bytes(), 6, mtime=0)


def report_page(
    group: GroupView,
    title: str,
    devices: list[DeviceView],
    history: HistoryView,
    alarms: AlarmsView | None = None,
    incidents: IncidentsView | None = None,
    trends: Sequence[TrendView] = (),
    rank: int | None = None,
    findings: Sequence[Finding] | None = None,
    cycles: CyclesView | None = None,
) -> str:
    """Return the page with its style, its scripts, and the answers that stand in for the API's."""
    group = _with_shares_of(history, group, devices)
    fleet = replace(group.fleet(list(group.devices.values())), group=title)
    answers: dict[str, object] = {"fleet": fleet, "map": prototype_map(group), "history": history, "alarms": alarms}
    answers |= {
        "incidents": incidents,
        "trends": {"trends": trends},
        "ranking": {"mode": rank},
        "findings": None if findings is None else {"findings": findings},
        "cycles": cycles and replace(cycles, cycles=cycles.cycles[-_REPORTED_CYCLES:]),
    }
    page = (STATIC / "index.html").read_text("utf-8")
    style = (STATIC / "style.css").read_text("utf-8")
    markup, _, _ = page.replace(_STYLE_LINK, f"<style>{style}</style>").partition("<script")
    recorded = msgspec.json.encode(answers).decode().replace("<", "\\u003c")
    modules = {path.name: _as_data_url(path) for path in sorted(STATIC.glob("*.js"))}
    return f"""{markup}<script id="recorded" type="application/json">{recorded}</script>
<script id="plotly" type="text/plain">{base64.b64encode(packed_plotly()).decode()}</script>
<script type="importmap">{json.dumps({"imports": modules})}</script>
<script type="module">import "app.js";</script>
</body>
</html>
"""


def _with_shares_of(history: HistoryView, group: GroupView, devices: list[DeviceView]) -> GroupView:
    """Return the group with the modes' shares of the report's own time."""
    shares = {own.device: {each.mode: each.share for each in own.usage if each.mode >= 0} for own in history.devices}
    seconds = {each.mode: each.seconds for each in history.modes}
    known = sum(seconds.values())
    return replace(
        group,
        devices={each.id: replace(each, shares=shares.get(each.id, each.shares)) for each in devices},
        modes=[replace(mode, share=seconds.get(mode.id, 0) / known) if known else mode for mode in group.modes],
    )


def _as_data_url(module: Path) -> str:
    """Pack a script as a data URL.

    A data URL has no folder, so its imports go by their bare names, through the import map.
    """
    source = module.read_bytes().replace(b'from "./', b'from "')
    return f"data:text/javascript;base64,{base64.b64encode(source).decode()}"
