"""What a user may send: the bodies of requests, of which a config's [count] is one too."""

import unicodedata
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat
from pydantic_core import PydanticCustomError

from modeswarm_host.counting.settings import CountSettings, Knowledge, Rule


def _one_line(text: str) -> str:
    """A pasted tab or line break becomes a space. Joiners and direction marks are part of many scripts, and stay."""
    line = " ".join(text.split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in line):
        raise PydanticCustomError("control_character", "it holds a control character; type it again without")
    return line


Name = Annotated[str, Field(max_length=60), AfterValidator(_one_line)]
ChannelName = Annotated[str, Field(max_length=255)]
Place = Annotated[dict[ChannelName, FiniteFloat], Field(min_length=1, max_length=2000)]


class ModeEdit(BaseModel, extra="forbid"):
    """An empty name brings the number back. Accepting again takes the mode as it is now."""

    name: Name | None = None
    accepted: bool | None = None


class CountEdit(BaseModel, extra="forbid"):
    """Steps finer or, if negative, coarser; or a fixed count; and the smallest share that makes a mode."""

    level: int = Field(0, ge=-1000, le=1000)
    fixed: int | None = Field(None, ge=1, le=1000)
    min_share: float | None = Field(None, ge=0, le=1)

    def applied_to(self, settings: CountSettings) -> CountSettings:
        return replace(settings, level=self.level, modes=self.fixed, min_share=self.min_share)


class RuleEdit(BaseModel, extra="forbid"):
    """The samples for which `when` holds, such as "kW < 5 and rpm < 100", are the mode of this name."""

    name: Annotated[Name, Field(min_length=1)]
    when: str = Field(max_length=1000)


class KnowledgeEdit(BaseModel, extra="forbid"):
    """All that the user knows. A mode is given by a place in it: a value for each of some channels."""

    ignored_channels: list[ChannelName] = Field([], max_length=2000)
    sizes_differ: bool = False
    rules: list[RuleEdit] = Field([], max_length=100)
    merges: list[Annotated[list[Place], Field(min_length=2, max_length=100)]] = Field([], max_length=100)
    splits: list[Place] = Field([], max_length=100)
    context_channels: list[ChannelName] = Field([], max_length=2000)
    sensitivity: float = Field(1, ge=0.1, le=10)
    energy: Annotated[str, Field(max_length=300), AfterValidator(_one_line)] = ""

    def as_knowledge(self) -> Knowledge:
        return Knowledge(
            ignored_channels=tuple(self.ignored_channels),
            sizes_differ=self.sizes_differ,
            rules=tuple(Rule(rule.name, rule.when) for rule in self.rules),
            merges=tuple(map(tuple, self.merges)),
            splits=tuple(self.splits),
            context_channels=tuple(self.context_channels),
            sensitivity=self.sensitivity,
            energy=self.energy,
        )


class AlarmEdit(BaseModel, extra="forbid"):
    """`normal` teaches the baseline, so that the same readings raise no alarm again."""

    acknowledged: bool | None = None
    note: Annotated[str, Field(max_length=1000), AfterValidator(_one_line)] | None = None
    normal: bool = False


class ShelfEdit(BaseModel, extra="forbid"):
    """For so long, the device's alarms are listed, but ask for no attention and send no notice. 0 ends that."""

    seconds: float = Field(ge=0, le=366 * 86_400)


class Takeover(BaseModel, extra="forbid"):
    """Whose names and accepted modes the group goes on with."""

    keep: Literal["theirs", "ours"] = "theirs"
