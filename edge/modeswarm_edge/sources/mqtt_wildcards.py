"""Tells from a source's messages whether its wildcard names devices, or the channels of one device."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.mqtt.link import Message
from modeswarm_edge.parsing import names
from modeswarm_edge.sources.transport import Guess

BY_TOPIC = "topic"  # as `device_by`: what the first wildcard matches names the device
_WILDCARDS = "+", "#"
_NAMED_NUMBER = re.compile(r"""\b([^\W\d][\w.()/%° -]{0,60}?)["']?\s*[:=][\s"'\[]*[-+.]?\d""")
_BARE_NUMBER = re.compile(r"[-+]?\d{1,8}(\.\d*)?([eE][-+]?\d+)?")  # a longer one is a time
_OF_ANY_MESSAGE = "data", "json", "out", "pv", "raw", "telemetry", "values"
_NO_QUANTITIES = names.is_value, names.is_time, names.may_be_time, names.is_quality, names.is_counter, names.is_id


def wildcard_level(filters: Sequence[str]) -> int | None:
    """Return the level at which every filter has its first wildcard, if there is one such level."""
    levels = {next((n for n, word in enumerate(each.split("/")) if word in _WILDCARDS), None) for each in filters}
    return levels.pop() if len(levels) == 1 else None


def decided_by_id(source: config.ListedSource) -> config.ListedSource:
    """Return one of [[sources]] with its wildcard decided. Only a single device is given an id there."""
    url = re.fullmatch(r"mqtts?://[^/]*/(.*)", source.address or "")
    if url and source.device_by is None and wildcard_level(url[1].split(",")) is not None:
        return replace(source, device_by="" if source.id else BY_TOPIC)
    return source


def has_number(message: Message) -> bool:
    return bool(re.search(rb"\d", message.payload))


def guess_from_filters(filters: Sequence[str], level: int) -> Guess | None:
    """Return a guess where no message could change it: all the topics of tele/+/SENSOR have SENSOR in common."""
    if all(_quantities(each.split("/")[level:]) for each in filters):
        return Guess(True, "the rest of the topic says what is measured")
    return None


def guess_from_messages(messages: Iterable[Message], level: int) -> Guess:
    """Compare what is measured under each name that the wildcard has matched."""
    measured: defaultdict[str, set[str]] = defaultdict(set)
    for message in filter(has_number, messages):
        name, *rest = message.topic.split("/")[level:] or [""]
        found = _quantities(rest + _fields(message.payload.decode(errors="replace"))) - {name.casefold()}
        measured[name] |= found if name.casefold() not in _OF_ANY_MESSAGE else set()
    if 2 * sum(map(bool, measured.values())) <= len(measured):
        return Guess(False, "the topics name the values")
    if len(measured) == 1:
        return Guess(True, "the messages name their own values")
    if max(Counter(each for own in measured.values() for each in own).values()) > 1:
        return Guess(True, "several send the same fields")
    return Guess(False, "no two send the same field")


def _fields(text: str) -> list[str]:
    """Return the names of the numbers in a message, in any format. Several without names are called by their place."""
    if named := _NAMED_NUMBER.findall(text):
        return named
    cells = re.split(r"[\s,;\[\]]+", text.strip().partition("\n")[0])
    numbers = sum(bool(_BARE_NUMBER.fullmatch(cell)) for cell in cells)
    return [f"column {place}" for place in range(numbers)] if numbers > 1 else []


def _quantities(words: Iterable[str]) -> set[str]:
    """Return the words that may say what is measured, which "value" and "time" do not."""
    own = (word for word in words if not any(test(word) for test in _NO_QUANTITIES))
    return {word.casefold() for word in own} - {"", *_WILDCARDS, *_OF_ANY_MESSAGE}
