"""What the two commands share: flags, logging, signals, and how an error is shown."""

import logging
import signal
import sys
import threading
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer

from modeswarm_edge.errors import Refusal

_READING = "Reading the source"
ConfigFile = Annotated[Path | None, typer.Option("--config", help="A TOML file; flags override it.")]
BrokerUrl = Annotated[str | None, typer.Option("--broker", help="mqtt://host:port or mqtts://host:port.")]
Group = Annotated[str | None, typer.Option(help="A set of like devices, counted together.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Window = Annotated[int | None, typer.Option(help="Rows of a raw waveform that make one sample.")]
Features = Annotated[str | None, typer.Option(help="Of a window: mean,spread (default),peak,crest,kurtosis,bands.")]
Channels = Annotated[list[str] | None, typer.Option(help="Use only this field; repeatable.", rich_help_panel=_READING)]
Drop = Annotated[list[str] | None, typer.Option(help="Leave this field out; repeatable.", rich_help_panel=_READING)]
Missing = Annotated[list[float] | None, typer.Option(help="A code for no value, as -200.", rich_help_panel=_READING)]
Where = Annotated[list[str] | None, typer.Option(help="Only lines with FIELD=VALUE.", rich_help_panel=_READING)]
Decimal = Annotated[str | None, typer.Option(help='The decimal mark, "." or ",".', rich_help_panel=_READING)]
Baud = Annotated[int | None, typer.Option(help="Of a serial port; 115200 by default.", rich_help_panel=_READING)]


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
            print(metadata.version("modeswarm"))
            raise typer.Exit

    return app


def source_flags(
    channel: list[str] | None,
    drop: list[str] | None,
    missing: list[float] | None,
    where: list[str] | None,
    decimal: Any,
) -> dict[str, Any]:
    if any("=" not in condition for condition in where or []):
        raise Refusal("--where needs FIELD=VALUE, such as --where id=211")
    conditions = dict(condition.split("=", 1) for condition in where or [])
    flags = {"channels": channel, "drop": drop, "missing": missing, "where": conditions, "decimal": decimal}
    return {f"source__{name}": value for name, value in flags.items()}


def window_flags(window: int | None, features: str | None) -> dict[str, Any]:
    if features and not window:
        raise Refusal("--features describes windows; add --window N")
    return {"learner__window": window, "learner__features": features and features.lower().replace(" ", "").split(",")}


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Setting an event inside a handler can deadlock with the main thread's wait on it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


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
