"""What a user may send: the bodies of requests, of which a config's [count] is one too."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, create_model

from modeswarm_edge.protocol.roles import Role
from modeswarm_host.counting.bounds import ONE_LINE, ChannelName, Name, Stretches, Unit
from modeswarm_host.counting.settings import UNSTEERED, CountSettings, Example, Knowledge, Rule, TaughtRule

T = TypeVar("T")


class ModeEdit(BaseModel, extra="forbid"):
    """An empty name brings the first one back. Accepting again takes the mode as it is now.

    `resting` moves it under rest, or under running.
    """

    name: Name | None = None
    resting: bool | None = None
    accepted: bool | None = None


class CountEdit(BaseModel, extra="forbid"):
    """Steps finer or, if negative, coarser; or a fixed count; and the smallest share that makes a mode."""

    level: int = Field(0, ge=-1000, le=1000)
    fixed: int | None = Field(None, ge=1, le=1000)
    min_share: float | None = Field(None, ge=0, le=1)

    def applied_to(self, settings: CountSettings) -> CountSettings:
        return replace(settings, level=self.level, modes=self.fixed, min_share=self.min_share)


Rules = Annotated[tuple[Rule | TaughtRule, ...], Field(max_length=100)]


class ExamplesEdit(BaseModel, extra="forbid"):
    """The examples that a group is to have.

    With the examples that the user saw `before`, those that others have added or removed meanwhile stay so.
    """

    examples: list[Example] = Field(max_length=1000)
    before: list[Example] | None = Field(None, max_length=1000)


class RulesTrial(BaseModel, extra="forbid"):
    rules: Rules


_KNOWLEDGE: dict[str, Any] = {
    each.name: (Rules if each.name == "rules" else each.type, getattr(UNSTEERED.knowledge, each.name))
    for each in fields(Knowledge)
}
KnowledgeEdit = create_model("KnowledgeEdit", __config__={"extra": "forbid"}, __doc__=Knowledge.__doc__, **_KNOWLEDGE)


def edited_knowledge(before: Knowledge, edit: BaseModel) -> Knowledge:
    """Return the knowledge with the settings that a KnowledgeEdit names. All the others stay as they were."""
    given = {name: getattr(edit, name) for name in edit.model_fields_set}
    if "rules" in given:
        rules = [rule if getattr(rule, "is_taught", False) else Rule(rule.name, rule.when) for rule in given["rules"]]
        if "examples" not in given and not any(isinstance(rule, TaughtRule) for rule in rules):  # theirs stay with them
            typed = {rule.name.casefold() for rule in rules}
            rules += [
                each for each in before.rules if isinstance(each, TaughtRule) and each.name.casefold() not in typed
            ]
        given["rules"] = tuple(rules)
    if context := [name for name, role in given.get("roles", {}).items() if role == "context"]:  # that has its own key
        given["roles"] = {name: role for name, role in given["roles"].items() if name not in context}
        given["context_channels"] = tuple(
            dict.fromkeys([*given.get("context_channels", before.context_channels), *context])
        )
    return replace(before, **given)


class KnowledgeChange(BaseModel, extra="forbid"):
    """A change of the knowledge. Only the difference between these two is made, so others' changes stay."""

    before: KnowledgeEdit  # type: ignore[valid-type]
    after: KnowledgeEdit  # type: ignore[valid-type]

    def applied_to(self, present: Knowledge) -> Knowledge:
        seen = edited_knowledge(present, self.before)
        wanted, changed = edited_knowledge(seen, self.after), {}
        for name in (each.name for each in fields(Knowledge)):
            before, after, now = (getattr(each, name) for each in (seen, wanted, present))
            if isinstance(after, dict):
                changed[name] = dict(merged(list(before.items()), list(after.items()), list(now.items())))
            elif isinstance(after, tuple) and isinstance(before, tuple) and isinstance(now, tuple):
                changed[name] = tuple(merged(before, after, now))  # type: ignore[assignment]
            elif after != before:
                changed[name] = after
        return replace(present, **changed)  # type: ignore[arg-type]


def merged(before: Sequence[T], after: Sequence[T], present: Sequence[T]) -> list[T]:
    """Return the present list, with the change that the user made to an earlier one."""
    if before in (after, present):
        return list(present if before == after else after)
    added = [each for each in present if each not in before and each not in after]
    return added + [each for each in after if each in present or each not in before]


class AlarmEdit(BaseModel, extra="forbid"):
    """An edit of an alarm.

    `normal` teaches the baseline, so that the same readings raise no alarm again; false takes that back.
    """

    acknowledged: bool | None = None
    note: Annotated[str, Field(max_length=1000), ONE_LINE] | None = None
    normal: bool | None = None


class NormalEdit(BaseModel, extra="forbid"):
    """The normal time. Each stretch is a start and an end, in Unix seconds.

    With only exceptions, all other time is normal.
    """

    periods: Stretches = ()
    exceptions: Stretches = ()


class NameEdit(BaseModel, extra="forbid"):
    """The new name of a device, and its new group."""

    device: str = Field(min_length=1, max_length=100)
    group: str = Field("", max_length=100)


class RetiredEdit(BaseModel, extra="forbid"):
    """A retired device keeps its history, and is never missed."""

    retired: bool


class ShelfEdit(BaseModel, extra="forbid"):
    """A time for which the device's alarms are listed, but ask for no attention and send no notice. 0 ends it."""

    seconds: float = Field(ge=0, le=366 * 86_400)


class ReadingOptions(BaseModel, extra="forbid"):
    """How an uploaded file is read. Each is the setting of that name in a config's [source]."""

    device_by: ChannelName | None = None
    decimal: Literal[".", ","] | None = None
    missing: list[FiniteFloat] = []
    time: list[ChannelName] = []
    channels: list[ChannelName] = []
    derived: dict[ChannelName, str] = {}
    rename: dict[ChannelName, ChannelName] = {}
    units: dict[ChannelName, Unit] = {}
    roles: dict[ChannelName, Role] = {}
    keep_codes: bool | None = None
    on_change: bool | None = None
    keep_frozen: bool | None = None
    gap: FiniteFloat | None = None
    rate: FiniteFloat | None = None
    sheet: ChannelName | None = None


class Takeover(BaseModel, extra="forbid"):
    """Whose names and accepted modes the group goes on with."""

    keep: Literal["theirs", "ours"] = "theirs"
