"""The dashboard's files, and the same page with its data in one file."""

import base64
import json
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import msgspec

from modeswarm_host.views.alarms import AlarmsView
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.history import HistoryView
from modeswarm_host.views.prototypes import prototype_map

STATIC = Path(__file__).with_name("static")
_STYLE_LINK = '<link rel="stylesheet" href="static/style.css">'


def plotly_script() -> Path:
    """From the installed wheel, which is not imported: that is slow."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).with_name("package_data") / "plotly.min.js"


def report_page(
    group: GroupView, title: str, devices: list[DeviceView], history: HistoryView, alarms: AlarmsView | None
) -> str:
    """The page with its style, its scripts, and the answers that stand in for the API's."""
    fleet = replace(replace(group, devices={each.id: each for each in devices}).fleet(devices), group=title)
    answers = {"fleet": fleet, "map": prototype_map(group), "history": history, "alarms": alarms}
    page = (STATIC / "index.html").read_text("utf-8")
    style = (STATIC / "style.css").read_text("utf-8")
    markup, _, _ = page.replace(_STYLE_LINK, f"<style>{style}</style>").partition("<script")
    recorded = msgspec.json.encode(answers).decode().replace("<", "\\u003c")
    modules = {path.name: _as_data_url(path) for path in sorted(STATIC.glob("*.js"))}
    return f"""{markup}<script id="recorded" type="application/json">{recorded}</script>
<script type="importmap">{json.dumps({"imports": modules})}</script>
<script type="module">import "app.js";</script>
</body>
</html>
"""


def _as_data_url(module: Path) -> str:
    """A data URL has no folder, so its imports go by their bare names, through the import map."""
    source = module.read_bytes().replace(b'from "./', b'from "')
    return f"data:text/javascript;base64,{base64.b64encode(source).decode()}"
