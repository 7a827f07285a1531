"""The `modeswarm-edge` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from modeswarm_edge import commandline as flags
from modeswarm_edge import config, probing
from modeswarm_edge.agent import loop
from modeswarm_edge.agent.forward import forward as forward_frames
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.reader import Reader

app = flags.new_app("Learn a sensor's stream on a gateway, and publish it.", "modeswarm-edge probe /dev/ttyUSB0")

_SOURCE = "A file, a serial port, mqtt://host:port/topic, or - for standard input."
Source = Annotated[str | None, typer.Argument(help=_SOURCE + " May stand in the config file instead.")]
_PROBE_SECONDS = 5.0


def _address(settings: config.Config) -> str:
    if not settings.source.address:
        raise Refusal("no source is named; give SOURCE, or set address under [source] in the config file")
    return settings.source.address


@app.command(epilog="Example: modeswarm-edge run /dev/ttyUSB0 --broker mqtt://host:1883 --group pumps --id pump7")
def run(
    source: Source = None,
    broker: flags.BrokerUrl = None,
    device: Annotated[str | None, typer.Option("--id", help="By default a unique one, kept with the state.")] = None,
    group: flags.Group = None,
    state: Annotated[str | None, typer.Option(help="The folder for checkpoints.")] = None,
    config_file: flags.ConfigFile = None,
    window: flags.Window = None,
    features: flags.Features = None,
    channel: flags.Channels = None,
    drop: flags.Drop = None,
    missing: flags.Missing = None,
    where: flags.Where = None,
    decimal: flags.Decimal = None,
    baud: flags.Baud = None,
) -> None:
    """Learn from SOURCE and publish snapshots, until it ends or the agent is stopped."""
    given = flags.source_flags(channel, drop, missing, where, decimal) | flags.window_flags(window, features)
    settings = config.load(
        config_file,
        id=device,
        group=group,
        state=state,
        broker__url=broker,
        source__address=source,
        source__baud=baud,
        **given,
    )
    loop.run(_address(settings), settings, flags.stop_on_signals())


@app.command(epilog="Example: modeswarm-edge probe readings.csv --missing -200")
def probe(
    source: Source = None,
    as_json: flags.AsJson = False,
    seconds: Annotated[float | None, typer.Option(min=0, help="How long to listen; 5 for a live source.")] = None,
    config_file: flags.ConfigFile = None,
    channel: flags.Channels = None,
    drop: flags.Drop = None,
    missing: flags.Missing = None,
    where: flags.Where = None,
    decimal: flags.Decimal = None,
    baud: flags.Baud = None,
) -> None:
    """Show what the agent would read from SOURCE, and why any line is refused."""
    given = flags.source_flags(channel, drop, missing, where, decimal)
    settings = config.load(config_file, source__address=source, source__baud=baud, **given)
    reader = Reader(_address(settings), settings.source)
    ends = reader.is_file or reader.address == "-"
    report = probing.probe(reader, seconds or (None if ends else _PROBE_SECONDS), flags.stop_on_signals())
    print(json.dumps(report) if as_json else probing.describe(report))


@app.command(epilog="Example: modeswarm-edge record /dev/ttyUSB0 pump7.csv --seconds 600")
def record(
    source: Annotated[str, typer.Argument(help=_SOURCE)],
    file: Annotated[Path, typer.Argument(help="The CSV file to make.")],
    max_mb: Annotated[float, typer.Option(min=0.001, help="Stop at this size.")] = 100,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    config_file: flags.ConfigFile = None,
    channel: flags.Channels = None,
    drop: flags.Drop = None,
    missing: flags.Missing = None,
    where: flags.Where = None,
    decimal: flags.Decimal = None,
    baud: flags.Baud = None,
) -> None:
    """Save SOURCE as a recording that `modeswarm replay` reads. Ctrl-C ends it."""
    settings = config.load(config_file, source__baud=baud, **flags.source_flags(channel, drop, missing, where, decimal))
    reader = Reader(source, settings.source)
    rows = probing.record(reader, file, int(max_mb * 1e6), seconds, flags.stop_on_signals())
    print(f"{rows} rows saved in {file}; {reader.rejected} lines refused")


@app.command(epilog="Example: modeswarm-edge forward /dev/ttyACM0 --broker mqtt://host:1883")
def forward(
    source: Source = None,
    broker: flags.BrokerUrl = None,
    config_file: flags.ConfigFile = None,
    baud: flags.Baud = None,
) -> None:
    """Publish the snapshots that a MicroPython board without a network prints to its serial line."""
    settings = config.load(config_file, broker__url=broker, source__address=source, source__baud=baud)
    forward_frames(_address(settings), settings, flags.stop_on_signals())


def main() -> None:
    flags.launch(app)
