"""Defines the interface that every kind of source has."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple

from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.table import Fingerprint, Lines, Table

Batch = Lines | Table  # text for a parser, or fields that are already apart
Batches = Generator[Batch, None, None]

TICK_SECONDS = 0.2
NOTHING = Lines([])


class Variable(NamedTuple):
    """Describes a variable that a server offers."""

    path: str
    node: str
    value: object


class Guess(NamedTuple):
    """Says whether a source is taken for several devices, and why."""

    names_devices: bool
    reason: str


class Transport(ABC):
    is_live = True  # otherwise it ends, and `batches` starts from the beginning at each call
    is_realtime = True  # a line comes when it is measured; a pipe may as well carry a recording
    is_parted = False  # each batch names its device, and the devices may have different fields
    is_undecided = False  # whether it is parted must be guessed, before `batches` is called
    known_parts: Sequence[str] = ()  # those that the settings name
    remarks: Sequence[str] = ()  # on what a file left unread
    kind = ""  # the format's name, where it yields tables
    dropped_lines = 0  # that came faster than they were read

    @abstractmethod
    def batches(self) -> Batches:
        """Yield the batches. A live transport yields NOTHING at each silent tick, so that its reader can keep time."""

    def guess_devices(self, may_wait: Callable[[], bool]) -> Guess | None:
        """Guess whether an undecided transport is parted. Return None if nothing came while it might wait."""
        return None

    def decide_devices(self, guess: Guess) -> None:
        self.is_parted, self.is_undecided = guess.names_devices, False

    def problem_of(self, device: str) -> str:
        """Return why nothing comes from the device, if that is known."""
        return ""

    def units_of(self, device: str) -> Mapping[str, str]:
        """Return each field's unit, where the protocol gives it."""
        return {}

    def named_fields(self, device: str) -> Mapping[str, str]:
        """Return the fields that the settings name. Each has "" or, if the server has refused it, the reason."""
        return {}

    def is_partial(self, device: str) -> bool:
        """Tell whether the device's tables may lack fields that have not been heard yet."""
        return False

    def variables_to_choose(self) -> list[Variable] | None:
        """Return the server's variables if the settings must name some and do not yet. Otherwise return None."""
        return None

    def recognises(self, fingerprints: Sequence[Fingerprint]) -> set[Fingerprint]:
        """Return the fingerprints with which the file begins."""
        return set()


def library(name: str, extra: str) -> Any:
    """Import a library that a plain gateway install lacks."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        cure = f"install modeswarm[{extra}], by adding [{extra}] to the wheel or the folder that you give to pip"
        raise Refusal(f"reading it needs {name}: {cure}") from error
