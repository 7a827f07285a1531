"""Defines the commands of `modeswarm-edge`. Each imports its own parts, so that `--help` and `probe` start quickly."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from modeswarm_edge import config
from modeswarm_edge.cli import flags
from modeswarm_edge.errors import Refusal

app = flags.new_app(
    "Read a machine's sensors on a gateway, and send its hours and alarms to the host.",
    "modeswarm-edge probe /dev/ttyUSB0",
)

_SOURCE = "A file, a serial port, - for standard input, or a URL: mqtt://host:port/topic, modbus, opc.tcp or sparkplug."
Address = Annotated[str | None, typer.Argument(help=_SOURCE + " The config file may name it instead.")]


def _address(settings: config.Config) -> str:
    if not settings.source.address:
        raise Refusal("no source is named; give SOURCE, or set address under [source] in the config file")
    return settings.source.address


@app.command(epilog="Example: modeswarm-edge run /dev/ttyUSB0 --broker mqtt://host:1883 --group pumps --id pump7")
@flags.with_source_flags
def run(
    source: Address = None,
    *,
    broker: flags.BrokerUrl = None,
    device: Annotated[
        str | None, typer.Option("--id", help="The machine's name on the dashboard. By default one is made up.")
    ] = None,
    group: flags.Group = None,
    state: Annotated[str | None, typer.Option(help="The folder that keeps the readings and what was learned.")] = None,
    config_file: flags.ConfigFile = None,
    window: flags.Window = None,
    features: flags.Features = None,
    baud: flags.Baud = None,
    follow: flags.Follow = None,
    device_by: flags.DeviceBy = None,
    source_flags: dict[str, Any],
) -> None:
    """Follow the machine at SOURCE and report to the host, until the source ends or you stop it."""
    stop = flags.stop_on_signals()
    settings = config.load(
        config_file,
        id=device,
        group=group,
        state=state,
        broker__url=broker,
        source__address=source,
        source__baud=baud,
        source__follow=follow,
        source__device_by=device_by,
        **source_flags,
        **flags.window_flags(window, features),
    )
    from modeswarm_edge.agent import loop

    loop.run(settings, stop)


@app.command(epilog="Example: modeswarm-edge probe readings.csv --missing -200")
@flags.with_source_flags
def probe(
    source: Address = None,
    *,
    as_json: flags.AsJson = False,
    seconds: Annotated[
        float | None, typer.Option(min=0, help="How long to listen to a live source; 5 by default.")
    ] = None,
    config_file: flags.ConfigFile = None,
    baud: flags.Baud = None,
    device_by: flags.DeviceBy = None,
    source_flags: dict[str, Any],
) -> None:
    """Show the times and channels that are found in SOURCE, and what is left out and why."""
    settings = config.load(
        config_file, source__address=source, source__baud=baud, source__device_by=device_by, **source_flags
    )
    from modeswarm_edge.agent.arranging import each_source
    from modeswarm_edge.sources.probing import show

    stop = flags.stop_on_signals()
    for each in each_source(settings) if settings.sources else [settings]:
        print(show(_address(each), each.source, seconds, as_json, stop), flush=True)


@app.command(epilog="Example: modeswarm-edge record /dev/ttyUSB0 pump7.csv --seconds 600")
@flags.with_source_flags
def record(
    source: Annotated[str, typer.Argument(help=_SOURCE)],
    file: Annotated[Path, typer.Argument(help="The CSV file to make.")],
    *,
    max_mb: Annotated[float, typer.Option(min=0.001, help="Stop when the file has so many MB.")] = 100,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after so many seconds.")] = None,
    config_file: flags.ConfigFile = None,
    baud: flags.Baud = None,
    follow: flags.Follow = None,
    device_by: flags.DeviceBy = None,
    source_flags: dict[str, Any],
) -> None:
    """Save SOURCE, with its times, as a recording that `modeswarm replay` reads. Ctrl-C ends it."""
    settings = config.load(
        config_file, source__baud=baud, source__follow=follow, source__device_by=device_by, **source_flags
    )
    from modeswarm_edge.cli.record import record as record_source
    from modeswarm_edge.sources.probing import guess_devices
    from modeswarm_edge.sources.source import Source

    recorded, stop = Source(source, settings.source), flags.stop_on_signals()
    guess_devices(recorded, seconds, stop)
    if settings.source.device_by or recorded.transport.is_parted:
        raise Refusal(f"a recording is of one device, and {source} is set to hold several; pick one, as with --where")
    rows = record_source(recorded, file, int(max_mb * 1e6), seconds, stop)
    print(f"{rows} rows saved in {file}; {recorded.refused_lines} lines refused")


@app.command(epilog="Example: modeswarm-edge forward /dev/ttyACM0 --broker mqtt://host:1883")
def forward(
    source: Address = None,
    broker: flags.BrokerUrl = None,
    config_file: flags.ConfigFile = None,
    baud: flags.Baud = None,
) -> None:
    """Pass on to the host what a MicroPython board without a network sends over its serial line."""
    settings = config.load(config_file, broker__url=broker, source__address=source, source__baud=baud)
    from modeswarm_edge.agent.forward import forward as forward_frames

    forward_frames(_address(settings), settings, flags.stop_on_signals())


@app.command(epilog="Example: modeswarm-edge doctor --config /etc/modeswarm/edge.toml")
def doctor(
    source: Address = None,
    broker: flags.BrokerUrl = None,
    device: Annotated[str | None, typer.Option("--id", help="The machine's name, as given to run.")] = None,
    group: flags.Group = None,
    config_file: flags.ConfigFile = None,
    baud: flags.Baud = None,
    seconds: Annotated[float, typer.Option(min=0.1, help="How long to wait for each answer.")] = 5.0,
    arrival: Annotated[bool, typer.Option("--arrival", help="Only wait until the running agent has reported.")] = False,
) -> None:
    """Check the source, the clock, the broker, the login and the host, and say how to mend each fault."""
    from modeswarm_edge.cli.doctor import await_arrival, examine

    flagged = {"broker__url": broker, "source__address": source, "source__baud": baud}
    settings = config.load(config_file, id=device, group=group, **flagged)
    logging.disable(logging.WARNING)  # the findings say the same
    is_well = True
    for finding in (await_arrival if arrival else examine)(settings, seconds):
        print(finding, flush=True)
        is_well &= finding.is_well
    raise typer.Exit(0 if is_well else 1)
