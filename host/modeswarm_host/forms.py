"""What a user may send: the bodies of requests, of which a config's [count] is one too."""

import unicodedata
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat
from pydantic_core import PydanticCustomError

from modeswarm_edge.errors import Refusal
from modeswarm_edge.rows.zones import find_zone
from modeswarm_host.counting.settings import (
    UNSTEERED,
    CountSettings,
    Example,
    Knowledge,
    Rule,
    TaughtRule,
    knowledge_from,
)


def _one_line(text: str) -> str:
    """A pasted tab or line break becomes a space. Joiners and direction marks are part of many scripts, and stay."""
    line = " ".join(text.split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in line):
        raise PydanticCustomError("control_character", "it holds a control character; type it again without")
    return line


def _zone(name: str) -> str:
    try:
        find_zone(name or None)
    except Refusal as error:
        raise PydanticCustomError("time_zone", "{why}", {"why": str(error)}) from error
    return name


_ALWAYS_REPLACED = {"ignored_channels", "sizes_differ", "rules", "merges", "splits", "context_channels", "sensitivity"}

Time = Annotated[float, Field(ge=0, le=1e11)]
Stretches = Annotated[list[tuple[Time, Time]], Field(max_length=100)]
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
    when: str = Field(max_length=2000)
    is_taught: bool = False

    def as_rule(self) -> Rule:
        return (TaughtRule if self.is_taught else Rule)(self.name, self.when)


class ExampleEdit(BaseModel, extra="forbid"):
    """A stretch of one device that is in the mode of this name. Its ends are included."""

    device: Annotated[str, Field(max_length=100)]
    mode: Annotated[Name, Field(min_length=1)]
    start: FiniteFloat
    end: FiniteFloat

    def as_example(self) -> Example:
        return Example(self.device, self.mode, self.start, self.end)


class ExamplesEdit(BaseModel, extra="forbid"):
    examples: list[ExampleEdit] = Field(max_length=1000)


class RulesTrial(BaseModel, extra="forbid"):
    rules: list[RuleEdit] = Field(max_length=100)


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
    counted_channels: list[ChannelName] = Field([], max_length=2000)
    examples: list[ExampleEdit] = Field([], max_length=1000)
    cycle_pause: float | None = Field(None, ge=0, le=1e7)
    resting_mode: Name = ""
    limits: list[Annotated[str, Field(max_length=300), AfterValidator(_one_line)]] = Field([], max_length=100)
    services: list[tuple[Annotated[str, Field(max_length=100)], Time]] = Field([], max_length=300)
    normal_periods: Stretches = []
    exceptions: Stretches = []
    timezone: Annotated[str, Field(max_length=100), AfterValidator(_zone)] = ""
    price: float | None = Field(None, ge=0, le=1e9)
    currency: Annotated[str, Field(max_length=10), AfterValidator(_one_line)] = ""
    renamed_channels: dict[Annotated[ChannelName, Field(min_length=1)], ChannelName] = Field({}, max_length=2000)

    def as_knowledge(self, before: Knowledge = UNSTEERED.knowledge) -> Knowledge:
        """A later setting that is not given stays as it was, since an older program does not know of it."""
        kept = type(self).model_fields.keys() - self.model_fields_set - _ALWAYS_REPLACED
        told = replace(knowledge_from(self.model_dump()), **{name: getattr(before, name) for name in kept})
        if "examples" in kept and not any(rule.is_taught for rule in self.rules):  # their rules stay with them
            typed = {rule.name.casefold() for rule in self.rules}
            taught = (
                rule for rule in before.rules if isinstance(rule, TaughtRule) and rule.name.casefold() not in typed
            )
            told = replace(told, rules=(*told.rules, *taught))
        return told


class AlarmEdit(BaseModel, extra="forbid"):
    """`normal` teaches the baseline, so that the same readings raise no alarm again; false takes that back."""

    acknowledged: bool | None = None
    note: Annotated[str, Field(max_length=1000), AfterValidator(_one_line)] | None = None
    normal: bool | None = None


class NormalEdit(BaseModel, extra="forbid"):
    """Each is a start and an end, in Unix seconds. With no periods, all time but the exceptions is normal."""

    periods: Stretches = []
    exceptions: Stretches = []


class RetiredEdit(BaseModel, extra="forbid"):
    """A retired device keeps its history, and is never missed."""

    retired: bool


class ShelfEdit(BaseModel, extra="forbid"):
    """For so long, the device's alarms are listed, but ask for no attention and send no notice. 0 ends that."""

    seconds: float = Field(ge=0, le=366 * 86_400)


class ReadingOptions(BaseModel, extra="forbid"):
    """How an uploaded file is read. Each is the setting of that name in a config's [source]."""

    device_by: ChannelName | None = None
    decimal: Literal[".", ","] | None = None
    missing: list[FiniteFloat] = []
    time: list[ChannelName] = []
    channels: list[ChannelName] = []
    derived: dict[ChannelName, str] = {}
    on_change: bool | None = None
    keep_frozen: bool | None = None
    gap: FiniteFloat | None = None
    rate: FiniteFloat | None = None
    sheet: ChannelName | None = None


class Takeover(BaseModel, extra="forbid"):
    """Whose names and accepted modes the group goes on with."""

    keep: Literal["theirs", "ours"] = "theirs"
