"""The `modeswarm` command. The web stack is imported only by the commands that use it, since it is slow to load."""

import logging
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.console import Console
from rich.progress import track

from modeswarm_edge import commandline as flags
from modeswarm_edge import config, topics
from modeswarm_edge.errors import Refusal
from modeswarm_host import views
from modeswarm_host.counting.count import Wish
from modeswarm_host.overview import overview
from modeswarm_host.replay import output, pipeline, recordings
from modeswarm_host.web.page import report as report_page

log = logging.getLogger(__name__)
app = flags.new_app("Count a fleet's operating modes. To read a sensor, use modeswarm-edge.", "modeswarm demo")

_COUNTING = "Steering the count"
Port = Annotated[int, typer.Option(min=0, max=65535, help="The dashboard's; 0 picks a free one.")]


@app.command(epilog="Example: modeswarm demo --port 8000 --no-browser")
def demo(
    port: Port = 8765,
    browser: Annotated[bool, typer.Option(help="Open the dashboard.")] = True,
    fault_after: Annotated[float, typer.Option(min=0, help="Seconds of normal running before a pump fails.")] = 45,
) -> None:
    """Run a simulated pump fleet with a broker, a host and the dashboard. Ctrl-C stops everything."""
    stop = flags.stop_on_signals()
    from modeswarm_host.demo import MODES, PUMPS, run_fleet
    from modeswarm_host.serving import running

    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        running(config.Broker(), "0", "127.0.0.1", port, Path(folder)) as up,
    ):
        print(f"{PUMPS} simulated pumps with {len(MODES)} modes. Dashboard: {up.dashboard} (Ctrl-C stops)", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=(up.dashboard,), daemon=True).start()
        run_fleet(up.host, up.broker, Path(folder), fault_after, stop)


@app.command(epilog="Example: modeswarm serve --broker mqtt://broker:1883 --state /var/lib/modeswarm")
def serve(
    broker: flags.BrokerUrl = None,
    port: Port = 8765,
    state: Annotated[Path | None, typer.Option(help="The folder for the database.")] = None,
    listen: Annotated[str | None, typer.Option(help="The embedded broker's address; 127.0.0.1:1883.")] = None,
    bind: Annotated[
        str, typer.Option(help="The dashboard's address. Off loopback, set MODESWARM_TOKEN.")
    ] = "127.0.0.1",
    group: Annotated[list[str] | None, typer.Option(help="Serve only this group; repeatable.")] = None,
    config_file: flags.ConfigFile = None,
) -> None:
    """Pool the devices' snapshots, count, and serve the dashboard. With no broker named, start one."""
    stop = flags.stop_on_signals()
    from modeswarm_host.serving import running

    login = config.load(config_file, broker__url=broker).broker
    named = broker or login.url != config.Broker().url or (config_file and not listen)
    if named and listen:
        raise Refusal("--listen is for the embedded broker, but another is named; leave one of them out")
    listen = None if named else listen or "127.0.0.1:1883"
    with running(login, listen, bind, port, state or config.state_home() / "host", group or []) as up:
        print(f"Dashboard: {up.dashboard}\nBroker: {up.broker}{' (embedded)' * bool(listen)}", flush=True)
        stop.wait()


@app.command(epilog="Example: modeswarm replay recordings/ --window 1000 --report modes.html")
def replay(
    paths: Annotated[list[Path], typer.Argument(help="A file is a device; a folder is a fleet.")],
    as_json: flags.AsJson = False,
    window: flags.Window = None,
    features: flags.Features = None,
    assign: Annotated[Path | None, typer.Option(help="Write each row's mode to DEVICE.csv in this folder.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write the dashboard as one HTML file.")] = None,
    broker: flags.BrokerUrl = None,
    group: flags.Group = None,
    config_file: flags.ConfigFile = None,
    level: Annotated[int, typer.Option(help="Steps finer; coarser if negative.", rich_help_panel=_COUNTING)] = 0,
    modes: Annotated[int | None, typer.Option(min=1, help="A fixed count.", rich_help_panel=_COUNTING)] = None,
    min_share: Annotated[
        float | None, typer.Option(min=0, max=1, help="The smallest share of a mode.", rich_help_panel=_COUNTING)
    ] = None,
    channel: flags.Channels = None,
    drop: flags.Drop = None,
    missing: flags.Missing = None,
    where: flags.Where = None,
    decimal: flags.Decimal = None,
) -> None:
    """Take recordings through the whole pipeline, and print their modes."""
    given = flags.source_flags(channel, drop, missing, where, decimal) | flags.window_flags(window, features)
    settings = config.load(config_file, group=group or topics.passing_group(), broker__url=broker, **given)
    files = recordings.find(paths)
    output.prepare([assign / f"{name}.csv" for name in files if assign], report)

    progress = Console(stderr=True)
    learning = track(files.items(), "Learning", console=progress, transient=True, disable=not progress.is_terminal)
    result = pipeline.replay(learning, settings, Wish(level, modes, min_share), by_broker=bool(broker))
    fleet, model, lanes = overview(result.group, views.select(result.group)), result.group.model(), []
    assert model
    if modes and modes != len(fleet.modes):
        log.warning("no level of the merge tree has %d modes; the nearest has %d", modes, len(fleet.modes))
    for concern in fleet.attention:
        if concern.kind == "mismatch":
            log.warning("%r %s", concern.device, concern.text)
    for device in fleet.devices if assign or report else []:
        labels = recordings.label(files[device.id], settings, model)
        lanes.append(output.lane(device.id, labels))
        if assign:
            output.write_labels(assign / f"{device.id}.csv", labels)
    if report:
        fleet.group = group or ", ".join(path.resolve().name for path in paths[:3])
        answers = {"fleet": fleet, "map": views.prototype_map(result.group), "timeline": views.TimelineView(lanes, [])}
        report.write_text(report_page(answers), "utf-8")
    if as_json:
        print(msgspec.json.encode(output.summary(result)).decode())
    else:
        output.show(output.summary(result), Console())
