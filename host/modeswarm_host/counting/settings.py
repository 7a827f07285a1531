"""Holds what the user asks of the count, and knows of the machines."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from annotated_types import Interval, Len, MaxLen

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import RATE, Channel
from modeswarm_edge.protocol.conditions import Condition, parse_condition
from modeswarm_edge.protocol.energy import Power, power_or_guess, power_weights
from modeswarm_edge.protocol.roles import Role, Told
from modeswarm_host.counting.bounds import (
    ChannelName,
    ChannelNames,
    DeviceName,
    GivenName,
    Line,
    Name,
    Number,
    Place,
    Stretches,
    Time,
    Unit,
    Zone,
)
from modeswarm_host.counting.limits import read_limit
from modeswarm_host.counting.shifts import weekly_turns


def _place_of(name: str, channels: Sequence[str]) -> int:
    for place, channel in enumerate(channels):
        if channel.casefold() == name.casefold():
            return place
    raise Refusal(f'there is no channel "{name}"; the channels are {", ".join(channels[:40])}')


@dataclass(frozen=True)
class Rule:
    """Gives this name to the samples for which `when` holds, such as "kW < 5 and rpm < 100"."""

    name: GivenName
    when: Annotated[str, MaxLen(2000)]

    def condition(self, channels: Sequence[str]) -> Condition:
        """Parse the rule's condition, or raise Refusal if it cannot be read or names no channel."""
        return parse_condition(self.when, channels)

    def holds_at(self, place: Place) -> bool:
        with suppress(Refusal):
            return bool(self.condition(list(place)).begins.on(np.array([list(place.values())]))[0])
        return False


@dataclass(frozen=True)
class TaughtRule(Rule):
    """Marks a rule that was made from the examples, and is made anew when they change."""

    is_taught: bool = True  # marks it in JSON


@dataclass(frozen=True)
class Example:
    """Holds a stretch that the user has marked. Its ends are included, and are row numbers where there are no times."""

    device: DeviceName
    mode: GivenName
    start: Number
    end: Number


@dataclass(frozen=True)
class ProgrammeName:
    """Holds the user's name for a kind of cycle, with the figures that the programme had then."""

    name: GivenName
    seconds: Annotated[float, Interval(ge=0, le=1e10)]
    energy_kwh: Number | None = None
    middle: Number = 0.5


@dataclass(frozen=True)
class Dismissed:
    """Names a finding that the user does not want to see. `start` is that of a change."""

    kind: Name
    device: DeviceName
    start: Time | None = None


@dataclass(frozen=True)
class Step:
    """Holds a split, which has one place, or a merge."""

    places: tuple[Place, ...]
    rule_names: tuple[str, ...]  # for each place, the rule in whose mode it lay when the user chose it; or ""
    titles: tuple[str, ...] = ()  # of the modes at those places then

    @property
    def is_split(self) -> bool:
        return len(self.places) == 1


@dataclass(frozen=True)
class Knowledge:
    """Holds all that the user knows of a group. A mode is given by a place in it: a value for each of some channels."""

    ignored_channels: ChannelNames = ()
    sizes_differ: bool = False
    rules: Annotated[tuple[Rule, ...], MaxLen(100)] = ()  # the first that holds wins
    merges: Annotated[tuple[Annotated[tuple[Place, ...], Len(2, 100)], ...], MaxLen(100)] = ()
    splits: Annotated[tuple[Place, ...], MaxLen(100)] = ()
    context_channels: ChannelNames = ()  # such as the weather: they explain others, but make no mode and no alarm
    sensitivity: Annotated[float, Interval(ge=0.1, le=10)] = 1.0  # of the alarms; the bands are divided by it
    energy: Line = ""  # the channels whose power gives the energy, perhaps with their unit: "Power in W"
    counted_channels: ChannelNames = ()  # they are used to find the modes, even if they only drift
    examples: Annotated[tuple[Example, ...], MaxLen(1000)] = ()
    cycle_pause: Annotated[float, Interval(ge=0, le=1e7)] | None = None  # seconds of rest that a cycle bridges
    cycle_seconds: Annotated[float, Interval(ge=0, le=1e7)] | None = None  # the least length of a cycle,
    cycle_kwh: Annotated[float, Interval(ge=0, le=1e9)] | None = None  # and its least energy
    programmes: Annotated[tuple[ProgrammeName, ...], MaxLen(100)] = ()
    resting_mode: Name | Annotated[tuple[Name, ...], MaxLen(100)] = ""  # in which the machines rest; "" for the guess
    shifts: Annotated[tuple[Line, ...], MaxLen(50)] = ()  # such as "Early: Mon-Fri 06:00-14:00"
    dismissed: Annotated[tuple[Dismissed, ...], MaxLen(1000)] = ()
    limits: Annotated[tuple[Line, ...], MaxLen(100)] = ()  # such as "bearing_c > 90 in Running"
    # Devices, each with a time from which its levels are learned again
    services: Annotated[tuple[tuple[DeviceName, Time], ...], MaxLen(300)] = ()
    normal_periods: Stretches = ()  # that the baseline was made from; with none, all time
    exceptions: Stretches = ()  # within them
    timezone: Zone = ""  # the plant's
    price: Annotated[float, Interval(ge=0, le=1e9)] | None = None  # of a kWh
    currency: Unit = ""
    # The channel that each is, by its new name
    renamed_channels: Annotated[dict[ChannelName, ChannelName], MaxLen(2000)] = field(default_factory=dict)
    # How the group's files and feeds are read, by the field's name
    roles: Annotated[dict[ChannelName, Role], MaxLen(2000)] = field(default_factory=dict)
    units: Annotated[dict[ChannelName, Unit], MaxLen(2000)] = field(default_factory=dict)

    @property
    def told(self) -> Told:
        return Told(self.roles, self.units).also_under(self.renamed_channels)

    @property
    def all_roles(self) -> dict[str, Role]:
        """The roles, with that of the context, which has a key of its own."""
        return {**dict.fromkeys(self.context_channels, "context"), **self.roles}

    @property
    def ignored_keys(self) -> set[str]:
        """The keys of the channels that are not used to find the modes."""
        return {name.casefold() for name in (*self.ignored_channels, *self.context_channels)}

    @property
    def waiting_marks(self) -> list[str]:
        """Return a sentence for each marked mode that has no rule yet."""
        ruled = {rule.name.casefold() for rule in self.rules}
        names = dict.fromkeys(each.mode for each in self.examples if each.mode.casefold() not in ruled)
        return [
            f'The mark of "{name}" is kept, but nothing tells it from the rest yet; mark another.' for name in names
        ]

    @property
    def resting_names(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.resting_mode] if isinstance(self.resting_mode, str) else self.resting_mode))

    def power(self, channels: Sequence[Channel]) -> Power:
        try:
            return power_weights(channels, self.energy) if self.energy else power_or_guess(channels, "", self.all_roles)
        except Refusal as error:  # the group's channels have changed since
            return Power(None, f"There is no energy: {error}.")

    def with_mode_renamed(self, old: str, new: str, channels: Sequence[Channel]) -> "Knowledge":
        """Rename the mode in the examples, the limits and the resting modes."""

        def renamed(name: str) -> str:
            return new if name.casefold() == old.casefold() else name

        def renamed_in(limit: str) -> str:
            with suppress(Refusal):
                name = read_limit(limit, channels).mode
                return limit.rstrip().removesuffix(name) + renamed(name)
            return limit

        return replace(
            self,
            examples=tuple(replace(each, mode=renamed(each.mode)) for each in self.examples),
            limits=tuple(map(renamed_in, self.limits)),
            resting_mode=renamed(rests) if isinstance(rests := self.resting_mode, str) else tuple(map(renamed, rests)),
        )

    def with_device_renamed(self, old: str, new: str) -> "Knowledge":
        return replace(
            self,
            examples=tuple(replace(each, device=new) if each.device == old else each for each in self.examples),
            dismissed=tuple(replace(each, device=new) if each.device == old else each for each in self.dismissed),
            services=tuple((new if device == old else device, time) for device, time in self.services),
        )

    def check(self, known: Sequence[Channel]) -> None:
        """Raise Refusal if the knowledge names a channel that is not among these, or has a rule that cannot be read."""
        power_weights(known, self.energy)
        weekly_turns(self.shifts)
        channels = list(dict.fromkeys(channel.name for channel in known))
        places = [*self.splits, *(place for merge in self.merges for place in merge)]
        told = {*self.roles, *self.units}  # a role may have turned such a channel into another, or into none
        renamed = (name for name in self.renamed_channels.values() if name.removesuffix(RATE) not in told)
        for name in chain(self.ignored_channels, self.context_channels, self.counted_channels, renamed, *places):
            _place_of(name, channels)
        for rule in self.rules:
            rule.condition(channels)
        for limit in self.limits:
            read_limit(limit, known)


def knowledge_from(plain: Mapping[str, Any]) -> Knowledge:
    """Make knowledge of its JSON form, in which a flag tells a taught rule from a typed one."""
    kinds = (TaughtRule if rule.get("is_taught") else Rule for rule in plain.get("rules", ()))
    knowledge = msgspec.convert(plain, Knowledge)
    return replace(knowledge, rules=tuple(kind(r.name, r.when) for kind, r in zip(kinds, knowledge.rules, strict=True)))


@dataclass(frozen=True)
class CountSettings:
    level: int = 0  # steps finer, or coarser if negative
    modes: int | None = None
    min_share: float | None = None
    knowledge: Knowledge = field(default_factory=Knowledge)
    told_steps: tuple[Step, ...] = ()  # the knowledge's splits and merges, in the order in which the user made them

    @property
    def steps(self) -> tuple[Step, ...]:
        """Return the splits and merges in their order.

        Where their order is not known, as in a config, the splits come first, and no place is a rule's.
        """
        return tuple(self._steps_of(self.knowledge, rules=()))

    @property
    def shaping(self) -> tuple:
        """Return those of the settings that can move a sample to another mode."""
        knowledge = self.knowledge
        channels = knowledge.ignored_channels, knowledge.context_channels, knowledge.counted_channels
        edits = knowledge.merges, knowledge.splits, [rule.when for rule in knowledge.rules], knowledge.renamed_channels
        return self.level, self.modes, self.min_share, knowledge.sizes_differ, channels, edits

    def told(self, knowledge: Knowledge) -> "CountSettings":
        """Return the settings with this knowledge in place of the present one.

        Raises Refusal for a split of a rule's mode.
        """
        settings = replace(self, told_steps=self.steps)
        for old, new in self.renamed_rules(knowledge).items():
            settings = settings.with_rule_renamed(old, new)
        names = {rule.name for rule in knowledge.rules}
        shown_rules = [rule for rule in settings.knowledge.rules if rule.name in names]
        steps = tuple(settings._steps_of(knowledge, shown_rules))
        for step in steps:
            if step.is_split and (name := step.rule_names[0]):
                raise Refusal(f'"{name}" is what its rule says, so it cannot be split; add a rule before that one')
        return replace(settings, knowledge=knowledge, told_steps=steps)

    def ignoring(self, names: Sequence[str]) -> "CountSettings":
        """Return the settings with these channels ignored, but for those that the user has said anything of."""
        knowledge = self.knowledge
        told = knowledge.ignored_keys | {name.casefold() for name in knowledge.counted_channels}
        ignored = *knowledge.ignored_channels, *(name for name in names if name.casefold() not in told)
        return replace(self, knowledge=replace(knowledge, ignored_channels=ignored))

    def renamed_rules(self, knowledge: Knowledge) -> dict[str, str]:
        """Return the new name of each rule that this knowledge has under another one."""
        old, new = self.knowledge.rules, knowledge.rules
        added = {rule.when: rule.name for rule in new if rule.name not in {each.name for each in old}}
        gone = (rule for rule in old if rule.name not in {each.name for each in new})
        return {rule.name: added.pop(rule.when) for rule in gone if rule.when in added}

    def with_rule_renamed(self, old: str, new: str) -> "CountSettings":
        rules = tuple(replace(rule, name=new) if rule.name == old else rule for rule in self.knowledge.rules)
        steps = tuple(
            replace(step, rule_names=tuple(new if name == old else name for name in step.rule_names))
            for step in self.told_steps
        )
        return replace(self, knowledge=replace(self.knowledge, rules=rules), told_steps=steps)

    def _steps_of(self, knowledge: Knowledge, rules: Sequence[Rule]) -> Iterator[Step]:
        """Yield the told steps that it still has, and then its new ones."""
        waiting = [*((place,) for place in knowledge.splits), *knowledge.merges]
        for step in self.told_steps:
            if step.places in waiting:
                waiting.remove(step.places)
                yield step
        for places in waiting:
            names = (next((rule.name for rule in rules if rule.holds_at(place)), "") for place in places)
            yield Step(places, tuple(names))


UNSTEERED = CountSettings()
