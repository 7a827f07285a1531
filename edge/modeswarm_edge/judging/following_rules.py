"""Follows the user's conditions along a stream. The answers do not depend on how it is cut into blocks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol.alarms import Alarm, Blame
from modeswarm_edge.protocol.conditions import Condition
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.rules import ModeRule

_CALM_SAMPLES = 10  # within its limit, that end an alarm
_OWN_SAY = 0.1  # that a limit's channels keep, in telling the mode of a sample that is past it
_SAMPLES_AT_ONCE = 1024


class SwitchMemory(NamedTuple):
    is_latched: bool = False
    latest: bool | None = None  # the truth before the shortest stay is asked for
    lasted: float = 0.0  # seconds for which that has been so
    is_on: bool = False


class Switch:
    """A condition's truth. With a shortest stay it changes late by that much, both ways, so no later sample is used."""

    def __init__(self, condition: Condition, memory: SwitchMemory | None = None) -> None:
        self._condition = condition
        self._is_latched, self._latest, self._lasted, self._is_on = memory or SwitchMemory()

    def remember(self) -> SwitchMemory:
        return SwitchMemory(self._is_latched, self._latest, self._lasted, self._is_on)

    def push(self, samples: Samples) -> np.ndarray:
        truths = self._condition.begins.on(samples.values)
        if not len(truths):
            return truths
        if self._condition.until:
            truths = _latest_where(truths | self._condition.until.on(samples.values), truths, self._is_latched)
            self._is_latched = bool(truths[-1])
        return self._once_lasting(truths, samples.elapsed) if self._condition.shortest else truths

    def _once_lasting(self, truths: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        if self._latest is None:
            self._latest = self._is_on = bool(truths[0])
        clock = np.cumsum(elapsed)
        lasted = clock - _latest_where(truths != np.r_[self._latest, truths[:-1]], clock, -self._lasted)
        counted = _latest_where(lasted >= self._condition.shortest - 1e-6, truths, self._is_on)
        self._latest, self._lasted, self._is_on = bool(truths[-1]), float(lasted[-1]), bool(counted[-1])
        return counted


class RuleFollower:
    def __init__(self, rules: Sequence[ModeRule], memories: Mapping[str, SwitchMemory]) -> None:
        self.rules = rules
        self._switches = [Switch(rule.condition, memories.get(rule.condition.text)) for rule in rules]

    def remember(self) -> dict[str, SwitchMemory]:
        """Return the switches' memories by the text of their conditions."""
        return {rule.condition.text: each.remember() for rule, each in zip(self.rules, self._switches, strict=True)}

    def push(self, samples: Samples) -> np.ndarray:
        """Return, for each sample, the mode of the first rule that holds, or NO_MODE."""
        modes = np.full(len(samples.times), NO_MODE, np.int32)
        for rule, switch in zip(self.rules[::-1], self._switches[::-1], strict=True):
            modes[switch.push(samples)] = rule.mode
        return modes


class LimitWatch:
    """Raises an alarm at the first sample past one limit. It needs no baseline."""

    def __init__(self, limit: ModeRule, model: FleetModel) -> None:
        self.limit = limit
        self.open: Alarm | None = None
        self._switch = Switch(limit.condition)
        self.model = model
        self._calm_samples = _CALM_SAMPLES
        self._calm_since = 0.0  # the time of the first of those

    def push(self, samples: Samples, modes: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        """Return which samples are past the limit, and the alarms that start.

        An alarm ends at the first sample within the limit, once it is known that no other follows soon.
        """
        is_past = self._switch.push(samples)
        if self.limit.mode != NO_MODE:
            is_astray = is_past & (modes == NO_MODE)
            is_past = is_past & (modes == self.limit.mode)
            is_past[is_astray] = self._nearest_modes(samples.values[is_astray]) == self.limit.mode
        rows = np.arange(len(modes))
        calm = rows - _latest_where(is_past, rows, -1 - self._calm_samples)
        is_alarmed = calm < _CALM_SAMPLES
        self._calm_samples = int(calm[-1])
        calm_since = _latest_where(calm == 1, samples.times, self._calm_since)
        self._calm_since, started = float(calm_since[-1]), []
        changes = np.flatnonzero(is_alarmed != np.r_[bool(self.open), is_alarmed[:-1]]).tolist()
        for first, stop in zip([0, *changes], [*changes, len(modes)], strict=True):
            if first < stop and is_alarmed[first]:
                if not self.open:
                    self.open = Alarm(
                        "limit", float(samples.times[first]), self.limit.mode, rule=self.limit.condition.text
                    )
                    started.append(self.open)
                self._note_worst(self.open, samples.values[first:stop][is_past[first:stop]])
            elif first < stop:
                self.end(float(calm_since[first]))
        return is_past, started

    def end(self, time: float) -> None:
        if self.open:
            self.open.end, self.open = max(time, self.open.start), None

    def _nearest_modes(self, rows: np.ndarray) -> np.ndarray:
        """Return the nearest mode of each row, mostly by the channels that the limit does not name.

        A reading far past a limit lies in no mode, so the other channels must tell what the machine is doing.
        """
        pieces, gains = self.model.modes, self.model.gains.copy()
        gains[list(self.limit.condition.begins.places)] *= _OWN_SAY
        centres = (pieces.centres - pieces.centres[0]) * gains
        parts = np.array_split((rows - pieces.centres[0]) * gains, 1 + len(rows) // _SAMPLES_AT_ONCE)
        nearest = [((centres**2).sum(axis=1) - 2 * part @ centres.T).argmin(axis=1) for part in parts]
        return pieces.mode[np.concatenate(nearest)]

    def _note_worst(self, alarm: Alarm, rows: np.ndarray) -> None:
        """Note the reading of the limit's first channel that lies farthest from its first number."""
        begins = self.limit.condition.begins
        place = begins.places[0]
        bound = next((each.operands[0] for each in begins.walk() if each.operation == "number"), 0.0)
        values = np.r_[[blame.value for blame in alarm.channels], rows[:, place]]
        bound = float(np.clip(bound, -1e30, 1e30))
        worst = float(values[np.abs(values - bound).argmax()])
        alarm.channels = [Blame(self.model.channels[place].name, worst, bound, 0.0)]


def _latest_where(flags: np.ndarray, values: np.ndarray, before: float) -> np.ndarray:
    """Return, for each place, the value at the latest flag up to it."""
    return np.r_[before, values][np.maximum.accumulate(np.arange(1, len(flags) + 1) * flags)].astype(values.dtype)
