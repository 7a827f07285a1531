"""Holds what the two commands share: their flags, and how they log, stop and show an error."""

import functools
import inspect
import logging
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.version import VERSION

ConfigFile = Annotated[Path | None, typer.Option("--config", help="A file of settings, in TOML. Flags override it.")]
BrokerUrl = Annotated[
    str | None, typer.Option("--broker", help="The MQTT broker, as mqtt://host:1883. It may also be mqtts, ws or wss.")
]
Group = Annotated[str | None, typer.Option(help="The name for a set of like machines, which share their modes.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Window = Annotated[
    int | None, typer.Option(help="Sum up each so many rows of a waveform, such as vibration, as one sample.")
]
Features = Annotated[
    str | None,
    typer.Option(help="What to take of each window: mean,spread by default; also peak,crest,kurtosis,bands."),
]


def _reading(flag: str, description: str) -> Any:
    return typer.Option(flag, help=description, rich_help_panel="Reading the source")


Baud = Annotated[int | None, _reading("--baud", "The speed of a serial port; 115200 by default.")]
DeviceBy = Annotated[
    str | None, _reading("--device-by", "The field that tells several devices apart, or `topic` for a wildcard.")
]
Follow = Annotated[bool | None, _reading("--follow", "Go on reading a file as it grows, through rotation.")]

# The flags of every command that reads a source, by their key in the config's [source] section.
_SOURCE_FLAGS = {
    "channels": Annotated[list[str] | None, _reading("--channel", "Use only this field; repeatable.")],
    "drop": Annotated[list[str] | None, _reading("--drop", "Leave this field out; repeatable.")],
    "rename": Annotated[list[str] | None, _reading("--rename", 'Give a field another name, as "value=flow".')],
    "units": Annotated[list[str] | None, _reading("--unit", 'The unit of a channel, as "T1=kWh".')],
    "roles": Annotated[
        list[str] | None,
        _reading("--role", 'Say what a field is, as "T1=meter": load, meter, state, counter, context or reading.'),
    ],
    "keep_codes": Annotated[bool | None, _reading("--keep-codes", "Take values such as -9999 as real readings.")],
    "missing": Annotated[
        list[float] | None, _reading("--missing", "A number that stands for no reading, as -200; repeatable.")
    ],
    "where": Annotated[list[str] | None, _reading("--where", "Read only the lines in which FIELD=VALUE.")],
    "derived": Annotated[
        list[str] | None, _reading("--derive", 'Add a channel by a formula, as "lift = supply - return".')
    ],
    "decimal": Annotated[str | None, _reading("--decimal", 'The decimal mark, "." or ",".')],
    "encoding": Annotated[str | None, _reading("--encoding", "The file's encoding, if its names look wrong: cp1252.")],
    "time": Annotated[
        list[str] | None, _reading("--time", "The field that holds the time. Give it twice if the date stands apart.")
    ],
    "timezone": Annotated[
        str | None,
        _reading("--timezone", "The zone of times that name none, as Europe/Berlin; this computer's by default."),
    ],
    "date_order": Annotated[
        str | None, _reading("--date-order", "How to read 01/02/03: day-first, month-first or year-first.")
    ],
    "rate": Annotated[float | None, _reading("--rate", "Rows a second, for a source with no times.")],
    "gap": Annotated[
        float | None, _reading("--gap", "The seconds without a reading after which the time counts as unknown.")
    ],
    "on_change": Annotated[
        bool | None, _reading("--on-change/--no-on-change", "Whether the sensor sends only when its reading changes.")
    ],
    "keep_frozen": Annotated[
        bool | None, _reading("--keep-frozen", "Use the readings even where a sensor seems to be frozen.")
    ],
    "meters": Annotated[
        list[str] | None, _reading("--meter", "A field that is a running total, such as a kWh meter; repeatable.")
    ],
    "sheet": Annotated[str | None, _reading("--sheet", "The sheet of a workbook to read.")],
}
_PAIRS = {
    "derived": '--derive needs NAME=FORMULA, such as "lift = supply - return"',
    "rename": '--rename needs OLD=NEW, such as "value=flow"',
    "units": '--unit needs NAME=UNIT, such as "T1=kWh"',
    "roles": '--role needs NAME=ROLE, such as "T1=meter"',
}


def with_source_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags above. It gets their values in its argument `source_flags`, for `config.load`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        values = {key: given.pop(key) for key in _SOURCE_FLAGS}
        values["where"] = _pairs(values["where"] or [], "--where needs FIELD=VALUE, such as --where id=211")
        for key, fault in _PAIRS.items():
            values[key] = {name.strip(): text.strip() for name, text in _pairs(values[key] or [], fault).items()}
        command(**given, source_flags={f"source__{key}": value for key, value in values.items()})

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "source_flags"]
    added = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for key, annotation in _SOURCE_FLAGS.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return run


def _pairs(given: list[str], fault: str) -> dict[str, str]:
    if any("=" not in each for each in given):
        raise Refusal(fault)
    return dict(each.split("=", 1) for each in given)


def window_flags(window: int | None, features: str | None) -> dict[str, Any]:
    return {"learner__window": window, "learner__features": features and features.lower().replace(" ", "").split(",")}


def new_app(description: str, example: str) -> typer.Typer:
    app = typer.Typer(
        help=description,
        epilog=f"Example: {example}",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback(invoke_without_command=True)
    def about(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
        if version:
            print(VERSION)
            raise typer.Exit

    return app


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Setting an event inside a handler can deadlock with the main thread's wait on it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def wait_for(stop: threading.Event) -> None:
    """Wait for the event in short turns. On Windows, Ctrl-C cannot interrupt a wait that has no end."""
    while not stop.wait(0.5):
        pass


def launch(app: typer.Typer) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(message)s")
    for package in ("modeswarm_edge", "modeswarm_host"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app()
    except Refusal as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error}; check the path and its permissions")
