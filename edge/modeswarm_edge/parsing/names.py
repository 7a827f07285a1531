"""Tells what a field's name suggests. A name is only a hint, so `roles` also looks at the values."""

import re
from collections.abc import Callable
from functools import lru_cache

from modeswarm_edge.config import TimeFormat

_ELAPSED_UNITS: dict[TimeFormat, str] = {
    "ns": "ns",
    "us": r"[uµμ]s|micros\w*",
    "ms": r"ms|msec|millis\w*",
    "min": r"min\w*",
    "h": "h|hrs?|hours?",
}


@lru_cache(maxsize=1024)
def words(name: str) -> str:
    """Return the name's last part in small letters, without its unit: "ENERGY.TotalKwh (kWh)" gives "total kwh"."""
    bare = re.sub(r"[(\[].*", "", name).strip(". ").rpartition(".")[2]
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", bare)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.casefold()))


def _whole(pattern: str) -> Callable[[str], bool]:
    compiled = re.compile(pattern)
    return lambda name: bool(compiled.fullmatch(words(name)))


def _any_word(pattern: str) -> Callable[[str], bool]:
    return _whole(rf"(.* )?({pattern})( .*)?")


is_time = _whole(
    r"((unix|epoch|utc|local|elapsed|log|sample|test|relative) ?)?"
    r"(time|date|date ?time|time ?stamp|epoch|unix|utc|millis|micros|zeit|datum|seconds|elapsed|x value)"
    r"( (s|ms|us|ns|sec|seconds|min|h|utc|gmt|local|unix|epoch|elapsed|\d+))*|last (seen|changed|updated)"
)
may_be_time = _any_word(r"t|ts|time|timestamp|zeit|ms|s|sec|secs|at|uptime|ticks?")
is_calendar_part = _whole(
    r"years?|months?|days?|hours?|minutes?|ms|msec|yyyy|yr|doy|week ?day|day of \w+|(time|hour) of day|tod"
)
is_counter = _whole(r"#|index|idx|(row|record|line)( (number|no))?|seq(uence)?|unnamed \d+|uptime( ?sec)?|no|nr")
may_be_counter = _any_word(r"n|no|nr|i|count|counter|sample|step|cycle|frame|scan|ch\d+")
is_id = _whole(r"(.* )?(id|uuid|eui|mac|imei|ean|mpan|serial|(serial|meter|account|device|unit) (number|no|nr))|meter")
is_device = _whole(
    r"(device|dev|machine|asset|host|node|station|sensor|meter|unit|engine|turbine|equipment|logger|client)"
    r"( ?(id|name|eui|number|no|nr))?|id|model|measurement|serial( (number|no))?|mac|imei|ean|mpan"
)
is_tag = _whole(
    r"(tag|metric|series|entity|field|pid|parameter|variable|signal|channel|item|point|sensor|measurement|measure"
    r"|quantity|key|topic|register|property|var)( ?(id|name|path))?|name|n"
)
is_value = _whole(r"((sensor|tag|var|numeric|float|double) )?(value|val|v|reading|state|wert|measurement|mean|payload)")
is_unit = _whole(r"u|(units?|uom|unit of measure(ment)?|einheit)( \d+)?")
is_end = _any_word(r"end|until|till|to|stop|bis|ende")
is_duration = _whole(r"(.* )?(duration|dauer)( \w+)?")
has_time_unit = re.compile(r"(?i)[(\[](min\w*|h|hrs?|hours?|s|sec\w*)[)\]]$").search
is_state = _any_word(r"state|status|mode|phase|step")
is_shift = _any_word(r"shifts?|crew|team|schicht|ploeg|turno|[eé]quipe")
is_remark = _any_word(r"notes?|comments?|remarks?|description|message|msg|source|name|operator|user|version|week|day")
is_quality = _any_word(r"quality|qual|q|qc|status|statuscode|flag|valid")
is_total = _any_word(r"totals?|totali[sz]er|cumulative|cum|accumulated|odometer|energy|today|yesterday|lifetime")
may_be_total = _any_word(r"reading|kvarh|m3|volume|consumption|count|counter|pulses|hours|runtime|starts|cycles|sum")
is_power = _any_word(r"power|[km]?w")
is_hour = _whole(r"hours?( (ending|beginning|of day))?|hr|he|stunde|heure|hora")
is_no_flow = _any_word(r"soc|stored|capacity|remaining|battery|price|cost|limit|target|forecast|per")
is_radio = _any_word(r"rssi|snr|lqi|link ?quality|f ?cnt|f ?port|spreading factor|airtime|wifi signal")


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"ch\d+", name))


def elapsed_unit(name: str) -> TimeFormat:
    """Return the unit of time that the name gives, or seconds."""
    parts = re.findall(r"[^\W\d_]+", name.lower())
    found = (unit for unit, pattern in _ELAPSED_UNITS.items() if any(re.fullmatch(pattern, part) for part in parts))
    return next(found, "s")
