"""Reads a plain limit as the user writes it, such as "Hot bearing: bearing > 90 °C in Running"."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.conditions import Condition, parse_condition
from modeswarm_edge.protocol.units import shown_unit

_AFTER_A_NUMBER = re.compile(
    r"(?<![\w.])(\d+(?:\.\d+)?) ?(?!(?:and|or|for|until|in|e\d+)\b)([^\W\d_][\w/³²]*|°\w?|%)", re.I
)
_DURATION = re.compile(r"(?i)\bfor\s*$")


class Limit(NamedTuple):
    name: str
    condition: Condition
    mode: str  # its name, or "" for any mode


def read_limit(text: str, channels: Sequence[Channel]) -> Limit:
    """Parse a limit, or raise Refusal if it cannot be read."""
    with suppress(Refusal):
        return Limit("", *_condition_and_mode(text, channels))
    name, colon, rest = text.partition(":")
    if not colon or any(":" in channel.name and channel.name in text[: len(channel.name)] for channel in channels):
        name, rest = "", text
    return Limit(name.strip(), *_condition_and_mode(rest.strip(), channels))


def _condition_and_mode(text: str, channels: Sequence[Channel]) -> tuple[Condition, str]:
    for match in re.finditer(r"\s+in\s+", text, re.IGNORECASE):
        with suppress(Refusal):
            return _condition(text[: match.start()], channels), text[match.end() :].strip()
    return _condition(text, channels), ""


def _condition(text: str, channels: Sequence[Channel]) -> Condition:
    """Parse a limit's condition.

    A number may have the unit of a channel that the condition names. Another unit is refused, and not converted.
    """
    names, written = [channel.name for channel in channels], []
    with suppress(Refusal):
        return parse_condition(text, names)

    def without_unit(match: re.Match[str]) -> str:
        if _DURATION.search(text[: match.start()]):
            return match[0]
        written.append(match[2])
        return match[1]

    condition = parse_condition(_AFTER_A_NUMBER.sub(without_unit, text), names)
    terms = filter(None, [condition.begins, condition.until])
    units = {shown_unit(channels[place]) for term in terms for place in term.places}
    for unit in written:
        if "" not in units and unit.lstrip("°").casefold() not in {each.lstrip("°").casefold() for each in units}:
            raise Refusal(f'"{text}" has a figure in {unit}, and its channels are in {", ".join(sorted(units))}')
    return condition
