"""Like machines whose tags differ only by their own number, such as CH1_kW and CH2_kW, have the same channels."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import Channel, renamed, shared_places
from modeswarm_host.counting.settings import Knowledge

_MOST_ALIASES = 2000
_MOST_NUMBERS = 6  # of a device's tags, that are tried as its own


def with_like_tags(
    knowledge: Knowledge, known: tuple[Channel, ...], new: tuple[Channel, ...], is_settled: bool
) -> Knowledge:
    """Return the knowledge with the new device's tags as other names of the known ones, if they are such.

    Until the user has said anything of the known names, those lose their number too.
    """
    aliases = knowledge.renamed_channels
    theirs, own = renamed(known, aliases), renamed(new, aliases)
    if (
        len(theirs) != len(own)
        or len(shared_places(theirs, own)) == len(own)
        or len(aliases) + 2 * len(own) > _MOST_ALIASES
    ):
        return knowledge
    pairs = ((one, other) for one in _spellings(theirs) for other in _spellings(own) if _keys(one) == _keys(other))
    if not (pair := next(pairs, None)):
        return knowledge
    names = {bare.casefold(): channel.name for bare, channel in zip(pair[0], theirs, strict=True)}
    if not is_settled and theirs == known:
        with suppress(Refusal):
            knowledge.check([channel._replace(name=bare) for bare, channel in zip(pair[0], theirs, strict=True)])
            names = {bare.casefold(): bare for bare in pair[0]}
    spelt = zip((*theirs, *own), (*pair[0], *pair[1]), strict=True)
    added = {channel.name: names[bare.casefold()] for channel, bare in spelt if channel.name != names[bare.casefold()]}
    return replace(knowledge, renamed_channels=aliases | added)


def _keys(names: list[str]) -> list[str]:
    return sorted(map(str.casefold, names))


def _spellings(channels: Sequence[Channel]) -> Iterator[list[str]]:
    """Yield the names as they are, and without each number that most of them have, at its first place or its last."""
    names = [channel.name for channel in channels]
    yield names
    numbers = dict.fromkeys(number for name in names for number in re.findall(r"\d+", name))
    patterns = [re.compile(rf"(?<!\d){number}(?!\d)") for number in list(numbers)[:100]]
    for pattern in [each for each in patterns if 2 * sum(bool(each.search(n)) for n in names) >= len(names)][
        :_MOST_NUMBERS
    ]:
        for place in (0, -1):
            bare = [_without(name, list(pattern.finditer(name)), place) for name in names]
            if all(bare) and len(set(_keys(bare))) == len(bare):
                yield bare


def _without(name: str, numbers: list[re.Match[str]], place: int) -> str:
    if not numbers:
        return name
    before, after = name[: numbers[place].start()], name[numbers[place].end() :]
    return (before.rstrip(" _-.") if not after[:1].isalnum() else before) + (after if before else after.lstrip(" _-."))
