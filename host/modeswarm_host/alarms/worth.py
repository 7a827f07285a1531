"""Says how many false alarms to expect of a baseline."""

from dataclasses import dataclass

_PASSING_SHARE = 0.02


@dataclass(frozen=True)
class Worth:
    """Holds the result of testing a baseline on the last third of its own good time, which it had not seen.

    The normal ranges are `widening` times as wide as usual. `alarms_a_week` is for one machine, and null without times.
    `hides_stops` names a channel of context that decides when the machines run, if they may stop against it unnoticed.
    """

    share_alarmed: float
    alarms_a_week: float | None
    widening: float = 1.0
    hides_stops: str = ""

    @property
    def passes(self) -> bool:
        return self.share_alarmed <= _PASSING_SHARE

    @property
    def needs_attention(self) -> bool:
        return not self.passes or bool(self.hides_stops)

    @property
    def sentence(self) -> str:
        if not self.hides_stops:
            return self._of_false_alarms
        return (
            f"An outage will often raise no alarm: the machines run by {self.hides_stops}, but this baseline accepts "
            "a stop when they should run. Choose a longer good time without outages, or set a limit for them. "
            f"{self._of_false_alarms}"
        )

    @property
    def _of_false_alarms(self) -> str:
        rate = "" if self.alarms_a_week is None else f", which is {self.alarms_a_week:.3g} a week for each machine"
        found = (
            f"false alarms for {self.share_alarmed:.1%} of the time{rate}" if self.share_alarmed else "no false alarm"
        )
        text = f"A test on the last third of the good time gave {found}."
        if self.widening > 1:
            text += f" For that the normal ranges were made {self.widening:g} times as wide;"
            return f"{text} a sensitivity of {self.widening:g} undoes it."
        return (
            text if self.passes else f"{text} The good time does not show all that the machine does; give a longer one."
        )
