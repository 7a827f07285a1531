"""Defines the commands of `modeswarm`. Each imports its own parts, since those are slow to load."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modeswarm_edge import config
from modeswarm_edge.cli import flags
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.replay.recordings import Recording, find_recordings

if TYPE_CHECKING:
    from modeswarm_host.replay.reading import RecordingReader

app = flags.new_app(
    "Find your machines' operating modes, hours, energy and faults. To read a live sensor, use modeswarm-edge.",
    "modeswarm demo",
)

_COUNTING = "Correcting the modes"
_ALARM_STATUS = 3
_KEPT_BYTES = 30_000_000
OneDevice = Annotated[bool, typer.Option("--one-device", help="Take the files in each folder for one machine's.")]
ContextFiles = Annotated[
    list[Path] | None,
    typer.Option("--context-file", help="A file of conditions that all machines share, such as the weather."),
]
Examples = Annotated[
    Path | None,
    typer.Option(
        help="A CSV file of times at which you know the mode: device,mode,from,to.", rich_help_panel=_COUNTING
    ),
]
Rules = Annotated[
    list[str] | None,
    typer.Option("--rule", help='A mode of your own, as "Off: kW < 5"; repeatable.', rich_help_panel=_COUNTING),
]
Tables = Annotated[Path | None, typer.Option("--csv", help="Write hours, stays, cycles and alarms to this folder.")]
State = Annotated[Path | None, typer.Option(help="The folder that keeps the host's database and uploads.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The dashboard's port; 0 picks a free one.")]


def _title(paths: list[Path]) -> str:
    return ", ".join(path.resolve().name for path in paths[:3])


@contextmanager
def _reading_ahead(
    recordings: list[Recording], settings: config.Config, context_files: list[Path] | None
) -> Iterator["RecordingReader"]:
    """Start to read the files, so that this goes on while the learner and the counting are imported."""
    from modeswarm_host.replay.reading import RecordingReader

    # Once glibc has seen so large a block freed, it keeps the memory of smaller ones, and need not fault it in again.
    bytes(_KEPT_BYTES)
    with RecordingReader(settings.source, context_files or []) as reader:
        reader.read_ahead(recordings, learns_by=settings)
        yield reader


def _named_rules(texts: list[str]) -> list[dict[str, str]]:
    if any(":" not in text for text in texts):
        raise Refusal('--rule needs a name and a condition, such as "Off: kW < 5"')
    return [dict(zip(("name", "when"), map(str.strip, text.split(":", 1)), strict=True)) for text in texts]


def _folder(state: Path | None) -> Path:
    return state or config.state_home() / "host"


@app.command(epilog="Example: modeswarm demo --port 8000 --no-browser")
def demo(
    port: Port = 8765,
    browser: Annotated[bool, typer.Option(help="Open the dashboard.")] = True,
    fault_after: Annotated[float, typer.Option(min=0, help="Seconds of normal running before a pump fails.")] = 45,
) -> None:
    """Show the dashboard with simulated pumps, one of which soon fails. Ctrl-C stops it."""
    stop = flags.stop_on_signals()
    import webbrowser

    from modeswarm_host.cli.demo import PUMPS, run_fleet
    from modeswarm_host.cli.serving import running
    from modeswarm_host.pumps import MODES
    from modeswarm_host.scratch import scratch_folder

    with (
        scratch_folder() as folder,
        running(config.Broker(), listen="0", bind="127.0.0.1", port=port, folder=folder / "host") as parts,
    ):
        print(
            f"{PUMPS} simulated pumps with {len(MODES)} modes. Dashboard: {parts.dashboard} (Ctrl-C stops)", flush=True
        )
        if browser:
            threading.Thread(target=webbrowser.open, args=(parts.dashboard,), daemon=True).start()
        run_fleet(parts.host, parts.broker, folder, fault_after, stop)


@app.command(epilog="Example: modeswarm serve --broker mqtt://broker:1883 --state /var/lib/modeswarm")
def serve(
    broker: flags.BrokerUrl = None,
    port: Port = 8765,
    state: State = None,
    listen: Annotated[
        str | None, typer.Option(help="The built-in broker's address; 127.0.0.1:1883 by default.")
    ] = None,
    bind: Annotated[
        str, typer.Option(help="The dashboard's address. To open it to other computers, also set MODESWARM_TOKEN.")
    ] = "127.0.0.1",
    group: Annotated[list[str] | None, typer.Option(help="Serve only this group; repeatable.")] = None,
    config_file: flags.ConfigFile = None,
) -> None:
    """Run the dashboard, for uploaded files and live gateways. It starts an MQTT broker unless you name one."""
    stop = flags.stop_on_signals()
    from modeswarm_host.cli.serving import running

    settings = config.load(config_file, broker__url=broker)
    login = settings.broker
    names_a_broker = (
        broker
        or login.url != config.Broker().url
        or (config_file and not listen and (login != config.Broker() or not settings.notify.urls))
    )
    if names_a_broker and listen:
        raise Refusal("--listen is for the embedded broker, but another is named; leave one of them out")
    listen = None if names_a_broker else listen or "127.0.0.1:1883"
    folder = _folder(state)
    with running(
        login, listen=listen, bind=bind, port=port, folder=folder, groups=group or [], notice_urls=settings.notify.urls
    ) as parts:
        print(f"Dashboard: {parts.dashboard}\nBroker: {parts.broker}{' (embedded)' * bool(listen)}", flush=True)
        flags.wait_for(stop)


@app.command(epilog="Example: modeswarm replay recordings/ --window 1000 --report modes.html")
@flags.with_source_flags
def replay(
    paths: Annotated[list[Path], typer.Argument(help="The recordings: a file for each machine, or a folder of them.")],
    *,
    as_json: flags.AsJson = False,
    window: flags.Window = None,
    features: flags.Features = None,
    assign: Annotated[Path | None, typer.Option(help="Write each row's mode to DEVICE.csv in this folder.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write the dashboard as one HTML file.")] = None,
    broker: flags.BrokerUrl = None,
    group: flags.Group = None,
    config_file: flags.ConfigFile = None,
    one_device: OneDevice = False,
    context_files: ContextFiles = None,
    device_by: flags.DeviceBy = None,
    level: Annotated[
        int, typer.Option(help="Find more modes with 1 or more, and fewer with -1 or less.", rich_help_panel=_COUNTING)
    ] = 0,
    modes: Annotated[
        int | None, typer.Option(min=1, help="Find this number of modes.", rich_help_panel=_COUNTING)
    ] = None,
    min_share: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="The least share of the time that makes a mode, as 0.02.", rich_help_panel=_COUNTING
        ),
    ] = None,
    energy: Annotated[str | None, typer.Option(help='The channel that gives the energy, as "Power in W".')] = None,
    price: Annotated[float | None, typer.Option(min=0, help="The price of a kWh.")] = None,
    by: Annotated[
        str | None, typer.Option(help="Give the hours and energy by hour, day, week, month or shift.")
    ] = None,
    shifts: Annotated[
        list[str] | None, typer.Option("--shift", help='A shift, as "Early: Mon-Fri 06:00-14:00"; repeatable.')
    ] = None,
    resting: Annotated[list[str] | None, typer.Option(help="A mode in which the machines rest; repeatable.")] = None,
    pause: Annotated[float | None, typer.Option(min=0, help="The longest rest within one cycle, in seconds.")] = None,
    cycle_seconds: Annotated[
        float | None, typer.Option(min=0, help="Leave out cycles that are shorter than this.")
    ] = None,
    cycle_kwh: Annotated[float | None, typer.Option(min=0, help="Leave out cycles that use less than this.")] = None,
    examples: Examples = None,
    rules: Rules = None,
    tables: Tables = None,
    source_flags: dict[str, Any],
) -> None:
    """Find the operating modes in recordings, and print their hours, starts and energy."""
    settings = config.load(
        config_file,
        group=group or topics.temporary_group(),
        broker__url=broker,
        count__energy=energy,
        count__price=price,
        count__cycle_pause=pause,
        count__cycle_seconds=cycle_seconds,
        count__cycle_kwh=cycle_kwh,
        count__shifts=shifts,
        count__resting_mode=resting,
        count__rules=_named_rules(rules or []),
        source__device_by=device_by,
        source__follow=False,
        **source_flags,
        **flags.window_flags(window, features),
    )
    recordings = find_recordings(paths, one_device)
    with _reading_ahead(recordings, settings, context_files) as reader:
        from modeswarm_host.cli.replaying import Request, knowledge_of, run_replay

        request = Request(group or _title(paths), assign, report, as_json, tables, by, by_broker=bool(broker))
        count_settings = CountSettings(level, modes, min_share, knowledge_of(settings, examples))
        run_replay(request, request.job(reader, recordings, settings, count_settings), recordings)


@app.command(epilog="Example: modeswarm check this-week/ --baseline good-week/ --report alarms.html")
@flags.with_source_flags
def check(
    paths: Annotated[list[Path], typer.Argument(help="The recordings to check: files, or folders of them.")],
    *,
    baseline: Annotated[
        list[Path] | None, typer.Option(help="Recordings of normal running. The same file name is the same machine.")
    ] = None,
    normal: Annotated[
        list[str] | None, typer.Option(help="A time of normal running, as 2026-01-01..2026-02-01; repeatable.")
    ] = None,
    exceptions: Annotated[
        list[str] | None, typer.Option("--except", help="A time that was not normal; repeatable.")
    ] = None,
    limits: Annotated[
        list[str] | None, typer.Option("--limit", help='A fixed alarm limit, as "bearing_c > 90".')
    ] = None,
    examples: Examples = None,
    rules: Rules = None,
    tables: Tables = None,
    as_json: flags.AsJson = False,
    window: flags.Window = None,
    features: flags.Features = None,
    assign: Annotated[
        Path | None, typer.Option(help="Write each row's mode and alarm to DEVICE.csv in this folder.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write the hours and the alarms as one HTML file.")] = None,
    sensitivity: Annotated[
        float | None,
        typer.Option(min=0.1, max=10, help="Higher values alarm sooner: 2 halves each normal range. 1 by default."),
    ] = None,
    context: Annotated[
        list[str] | None, typer.Option(help="A channel such as the weather, which explains others and never alarms.")
    ] = None,
    config_file: flags.ConfigFile = None,
    one_device: OneDevice = False,
    context_files: ContextFiles = None,
    device_by: flags.DeviceBy = None,
    source_flags: dict[str, Any],
) -> None:
    """Compare recordings with normal running, and print the alarms. The exit status is 3 if there are any."""
    settings = config.load(
        config_file,
        source__device_by=device_by,
        source__follow=False,
        count__sensitivity=sensitivity,
        count__context_channels=context,
        count__limits=limits,
        count__rules=_named_rules(rules or []),
        **source_flags,
        **flags.window_flags(window, features),
    )
    if not (baseline or normal or exceptions):
        raise typer.BadParameter("name good recordings, or a good time with --normal", param_hint="--baseline")
    good, later = find_recordings(baseline or paths, one_device), find_recordings(paths, one_device)
    with _reading_ahead(good, settings, context_files) as reader:
        from modeswarm_host.cli.checking import run_check
        from modeswarm_host.cli.replaying import Request, knowledge_of

        request = Request(_title(paths), assign, report, as_json, tables, with_verdicts=True)
        knowledge = knowledge_of(settings, examples, normal or [], exceptions or [])
        job = request.job(reader, later, settings, CountSettings(knowledge=knowledge))
        if run_check(request, job, good, later):
            raise typer.Exit(_ALARM_STATUS)


@app.command(epilog="Example: modeswarm backup monday.sqlite --state /var/lib/modeswarm")
def backup(file: Annotated[Path, typer.Argument(help="The file to make.")], state: State = None) -> None:
    """Save the host's database and uploaded recordings as one file. The host may be running."""
    from modeswarm_host.cli import keeping

    print(keeping.back_up(_folder(state), file))


@app.command(epilog="Example: modeswarm restore monday.sqlite --state /var/lib/modeswarm")
def restore(file: Annotated[Path, typer.Argument(help="A backup.")], state: State = None) -> None:
    """Put a backup in place of the host's database, which is kept. The host may be running."""
    from modeswarm_host.cli import keeping

    print(keeping.restore(_folder(state), file))


Mosquitto = Annotated[Path, typer.Option(help="mosquitto's folder of settings.")]


@app.command(epilog="Example: modeswarm setup-broker broker.example 192.0.2.7")
def setup_broker(
    names: Annotated[list[str], typer.Argument(help="The host names and addresses by which gateways reach it.")],
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port for the gateways.")] = 8883,
    bind: Annotated[str, typer.Option(help="The address to listen on; all by default.")] = "",
    mosquitto: Mosquitto = Path("/etc/mosquitto"),
    user: Annotated[str, typer.Option(help="The user that mosquitto runs as.")] = "mosquitto",
    out: Annotated[Path, typer.Option(help="The folder for the host's config and secrets.")] = Path("/etc/modeswarm"),
) -> None:
    """Set up the mosquitto broker with encryption and logins, and write the host's config. Earlier logins stay."""
    from modeswarm_host.setup.broker import set_up

    print(set_up(mosquitto, names, port, bind, user, out))


@app.command(epilog="Example: modeswarm enrol pump7 pump8 --group pumps --source /dev/ttyUSB0")
def enrol(
    context: typer.Context,
    gateway: Annotated[list[str], typer.Argument(help="Each gateway's name, made of letters, digits and -.")],
    group: Annotated[str, typer.Option(help="The set of like machines that they belong to.")] = "default",
    source: Annotated[
        str, typer.Option(help="The sensor that each reads. A file is followed as it grows.")
    ] = "/dev/ttyUSB0",
    readings: Annotated[bool, typer.Option("--readings", help="Let the page fetch and plot their readings.")] = False,
    device: Annotated[
        list[str] | None, typer.Option(help="A machine that it may report on, or + for any of the group; repeatable.")
    ] = None,
    mosquitto: Mosquitto = Path("/etc/mosquitto"),
    out: Annotated[
        Path | None, typer.Option(help="The folder to make; for several gateways, the one that theirs go into.")
    ] = None,
) -> None:
    """Give gateways their logins, and make for each a folder that installs it on a Pi. Run it again to upgrade."""
    from modeswarm_host.setup import enrolling

    folders = {name: out if out and len(gateway) == 1 else (out or Path()) / name for name in gateway}
    own_group, own_source = (
        value if (origin := context.get_parameter_source(name)) and origin.name == "COMMANDLINE" else None
        for name, value in (("group", group), ("source", source))
    )
    print(enrolling.enrol(mosquitto, folders, enrolling.Wishes(own_group, own_source, tuple(device or ()), readings)))
