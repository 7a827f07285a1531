"""An alarm's reason in words: "amps 14.1 A, expected 8.0 ± 0.4 in Part load"."""

import math
from collections.abc import Mapping

from modeswarm_edge.protocol.alarms import Alarm, Blame
from modeswarm_edge.protocol.constants import NO_MODE

_UNITS_OF_TIME = {"days": 86_400, "h": 3600, "min": 60}


def reason(alarm: Alarm, mode: str, units: Mapping[str, str], is_timed: bool = True) -> str:
    """Return an alarm's reason in words. `mode` is the name of the alarm's mode, and `units` are by channel name."""
    readings = "; ".join(_reading(blame, units.get(blame.name, "")) for blame in alarm.channels)
    seconds, limit = (duration(each) if is_timed else f"{each:.0f} rows" for each in (alarm.seconds, alarm.limit))
    against = "just past its limit" if seconds == limit else f"and the limit is {limit}"
    match alarm.kind:
        case "stay":
            return f"in {mode} for {seconds}, {against}"
        case "starts":
            return f"{mode} starts every {seconds}, {against}"
        case "mode":
            return f"in {mode}, which is not accepted" + (f": {readings}" if readings else "")
        case "limit":
            worst = "".join(f": {_value(each, units.get(each.name, ''))}" for each in alarm.channels)
            return f"{alarm.rule}{'' if alarm.mode == NO_MODE else f' in {mode}'}{worst}"
        case "unjudged":
            return f"not being judged: {alarm.rule}"
        case "wear":
            return f"slow drift: {readings} in {mode}"
        case "relation":
            return f"{readings} from the other channels in {mode}"
    return f"{readings} in {mode}" if readings else alarm.rule or "readings unlike any accepted mode"


def duration(seconds: float) -> str:
    for unit, length in _UNITS_OF_TIME.items():
        if seconds >= 2 * length:
            return f"{seconds / length:.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.3g} s"


def _value(blame: Blame, unit: str) -> str:
    return f"{blame.name} {blame.value:.6g} {unit}".rstrip()


def _reading(blame: Blame, unit: str) -> str:
    excess = abs(blame.value - blame.expected) - abs(blame.tolerance)  # which the rounding must not hide
    finest = max(min(abs(blame.tolerance), max(excess, 0.05 * abs(blame.tolerance))), 1e-3 * excess, 1e-12)
    decimals = max(0, -math.floor(math.log10(finest / 2)))
    value, expected, tolerance = (f"{x:z.{decimals}f}" for x in (blame.value, blame.expected, blame.tolerance))
    return f"{blame.name} {value} {unit}".rstrip() + f", expected {expected} ± {tolerance}"
