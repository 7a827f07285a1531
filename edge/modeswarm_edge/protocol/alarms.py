"""An alarm, as it travels and is stored. Times are Unix seconds."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Time = Annotated[float, Meta(ge=-1e10, le=1e11)]
Seconds = Annotated[float, Meta(ge=0, le=1e11)]
Value = Annotated[float, Meta(ge=-1e36, le=1e36)]
ModeId = Annotated[int, Meta(ge=-1, lt=2**31)]
Kind = Literal["reading", "relation", "mode", "stay", "starts", "wear", "limit", "unjudged"]
QUIET_KIND = "wear"  # a notice, and no alarm


class Blame(Struct):
    name: Annotated[str, Meta(max_length=255)]
    value: Value
    expected: Value
    tolerance: Value  # around `expected`


class Excerpt(Struct):
    """Readings around an alarm's start."""

    seconds: list[Value]  # from the start
    values: list[list[Value]]  # for each blamed channel


class Alarm(Struct, omit_defaults=True):
    kind: Kind
    start: Time
    mode: ModeId  # that the device should have been like
    end: Time | None = None
    channels: list[Blame] = []  # the most to blame first
    seconds: Seconds = 0.0  # of the stay, or from one start to the next
    limit: Seconds = 0.0  # that those passed
    centre: list[Value] = []  # of all the channels while it lasted, so that the user can call it normal
    spread: list[Value] = []
    lacking: list[str] = []  # the model's channels that the device did not have, and which those two leave out
    excerpt: Excerpt | None = None
    rule: Annotated[str, Meta(max_length=2000)] = ""  # the limit that was passed, or why nothing was judged or blamed
    has_settled: bool = False  # it ended because the judge took a small lasting shift for the new level

    @property
    def severity(self) -> float:
        """How many tolerances the worst reading was off, or how many times a limit in time was passed."""
        if self.kind in ("stay", "starts"):
            return max(self.seconds, self.limit) / max(min(self.seconds, self.limit), 1e-9)
        blames = (each for each in self.channels if each.tolerance)
        return max((abs(each.value - each.expected) / abs(each.tolerance) for each in blames), default=1.0)


def watch_of(alarm: Alarm) -> str:
    """Return the watch that raised the alarm, which names it together with its start.

    Its kind would not, as an alarm of the readings may change that.
    """
    if alarm.kind == "limit":
        return f"limit {alarm.mode} {alarm.rule}"
    return "reading" if alarm.kind in ("relation", "mode") else alarm.kind
