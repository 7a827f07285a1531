"""Declares the kinds of value that a user may give, with their bounds. pydantic checks them, and is loaded late."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Interval, Len, MaxLen

from modeswarm_edge.errors import Refusal
from modeswarm_edge.rows.zones import find_zone


@dataclass(frozen=True)
class Checked:
    """Marks a text that this function tidies, or refuses."""

    check: Callable[[str], str]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import PydanticCustomError, core_schema

        def check(text: str) -> str:
            try:
                return self.check(text)
            except Refusal as error:
                raise PydanticCustomError("refused", "{why}", {"why": str(error)}) from error

        return core_schema.no_info_after_validator_function(check, handler(source))


def _one_line(text: str) -> str:
    """Return the text as one line.

    A pasted tab or line break becomes a space. Joiners and direction marks are part of many scripts, and stay.
    """
    line = " ".join(text.split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in line):
        raise Refusal("it holds a control character; type it again without")
    return line


def _zone(name: str) -> str:
    find_zone(name or None)
    return name


ONE_LINE = Checked(_one_line)

Name = Annotated[str, MaxLen(60), ONE_LINE]
GivenName = Annotated[str, Len(1, 60), ONE_LINE]
Line = Annotated[str, MaxLen(300), ONE_LINE]
Unit = Annotated[str, MaxLen(20), ONE_LINE]
DeviceName = Annotated[str, MaxLen(100)]
ChannelName = Annotated[str, Len(1, 255)]
ChannelNames = Annotated[tuple[ChannelName, ...], MaxLen(2000)]
Zone = Annotated[str, MaxLen(100), Checked(_zone)]
Number = Annotated[float, Interval(ge=-1e36, le=1e36)]
Time = Annotated[float, Interval(ge=0, le=1e11)]
Stretches = Annotated[tuple[tuple[Time, Time], ...], MaxLen(100)]
# A point in physical units, by channel name. It stands for the mode that it lies in.
Place = Annotated[dict[ChannelName, Number], Len(1, 2000)]
