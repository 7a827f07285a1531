"""Which channels give a machine's energy. docs/hours.md has the rules."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import RATE, Channel
from modeswarm_edge.protocol.roles import SUM, Role, told_role
from modeswarm_edge.protocol.units import energy_unit, is_meter, kilowatts_in, spelt_unit, words_of

_MOST_OTHERS = 3


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NO_READING = _words(
    "limit max maximum min minimum setpoint set sp rated nominal target capacity forecast reactive apparent "
    "theoretical expected available std stddev stdev"
)
_EXPORT = _words("export exported feedin returned generation generated sold")
_GIVEN_OUT = _EXPORT | _words("feed return reverse production produced yield solar pv output out surplus discharge")
_HEAT = _words("heat heating thermal cooling cold th")
_TAKEN_IN = _words("import imported electric electrical electricity el elec input grid offtake forward bezug")
_IMPORT = _words("import imported offtake consumption consumed usage delivered bezug afname levering prelievo consumo")
_TOTAL = _words("total tot sum all sys system overall gesamt")
_MEANINGS = {  # by the stems of the words that have them
    "export": "expor|espor|injec|injet|inyec|immess|einspeis|eingespeist|terugl|"
    "erzeug|produz|producc|produkti|vertid|oddan",
    "heat": "(wärme|waerme|warmte|värme|varme|lämpö)(?!p[uo]mp)|chaleur|calor|termic|térmic|thermi|ciepł|kälte",
    "electric": "strom|sähkö|elektr|électr|eléctr|elettr",
}
_PHASE = re.compile(r"(l|p|ph|phase|leg)[123]|[abc]|[rsty]|ph|phase|leg")
_TARIFF = re.compile(
    r"(t|tarif+|rate)[1-9]?|ht|nt|hp|hc|day|night|(off|on|mid)?peak|off|on|mid|shoulder|low|high|normal|tag|nacht|dal"
)


class Power(NamedTuple):
    weights: np.ndarray | None  # turn a row into kW
    account: str  # which channels those are, or why there are none
    others: tuple[tuple[str, np.ndarray], ...] = ()  # choices that are plausible too, each with its weights
    of_parts: np.ndarray | None = None  # the weights of the phases or tariffs, where `weights` are those of their total

    def kilowatts(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's power, from the parts that it has; NaN if it has none."""
        kilowatts = np.full(len(rows), np.nan)
        for weights in (each for each in (self.of_parts, self.weights) if each is not None):
            own = rows[:, weights != 0]
            kilowatts = np.where(np.isnan(own).all(axis=1), kilowatts, np.nan_to_num(own) @ weights[weights != 0])
        return kilowatts

    def told(self, sums: np.ndarray, cure: str) -> str:
        """Return the account, with the kWh of each plausible choice. `sums` are each channel's readings times hours."""
        if self.weights is None or not self.others:
            return self.account
        sums = np.nan_to_num(sums)
        own = sums @ self.weights
        others = ((choice, sums @ weights) for choice, weights in self.others)
        figures = ", and ".join(
            f"{choice} gives {as_kwh(kwh)}" for choice, kwh in others if abs(kwh - own) > abs(own) / 200
        )
        question = f" That is {as_kwh(own)}, but {figures}. Which is the energy used? {cure}"
        return self.account + question * bool(figures)


def as_kwh(energy: float) -> str:
    return f"{energy:,.0f} kWh" if abs(energy) >= 1000 else f"{energy:.4g} kWh"


class Parts(NamedTuple):
    """Channels that add up to one figure."""

    places: list[int]
    are_tariffs: bool = False
    is_doubtful: bool = False  # they are only numbered, and so may be different things
    summed: Sequence[int] = ()  # the places of the parts, where `places` has only their total


def power_weights(channels: Sequence[Channel], choice: str = "", no_loads: Collection[Channel] = ()) -> Power:
    """Return how the power is worked out from these channels.

    `choice` is the user's: a name or a sum of names, perhaps with a unit, as in "Power in W" or "L1 + L2".
    Without one it is guessed, among the channels but the `no_loads`.
    """
    if choice:
        return Power(_chosen(channels, choice), f"The energy is that of {choice}, as you chose.")
    factors = np.array([0.0 if channel in no_loads else kilowatts_in(channel) for channel in channels])
    if not (ranked := plausible_parts(channels, np.flatnonzero(factors).tolist())):
        return Power(None, "There is no energy, as no channel is a reading in W, kW or MW, or an amount in kWh.")
    best, *others = (each.places for each in ranked)
    every = sorted(place for each in ranked for place in each.places)
    may_add_up = len(ranked) == 2 and len({(factors[place], is_meter(channels[place])) for place in every}) == 1
    others = [*([place] for place in best if ranked[0].is_doubtful), *others][:_MOST_OTHERS]
    others += [every] if may_add_up else []

    def described(places: list[int]) -> tuple[str, np.ndarray]:
        text = " + ".join(channels[place].name for place in places)
        return text, np.where(np.isin(np.arange(len(channels)), places), factors, 0)

    text, weights = described(best)
    of_parts = described([*ranked[0].summed])[1] if ranked[0].summed else None
    return Power(weights, f"The energy is that of {text}.", tuple(map(described, others)), of_parts)


def plausible_parts(channels: Sequence[Channel], candidates: Sequence[int]) -> list[Parts]:
    """Return the ways in which the channels at these places may give the energy that is used, the likeliest first."""
    words = {place: _telling_words(channels[place]) for place in candidates}
    has_off_peak = any({"off", "offpeak"} & set(own) for own in words.values())
    by_stem: dict[tuple, list[int]] = {}
    for place, own in words.items():
        if _NO_READING.isdisjoint(own) and ("peak" not in own or has_off_peak) and not _is_phase_w(place, channels):
            stem = sorted(word for word in own if not _marks_a_part(word) and word not in _TOTAL)
            by_stem.setdefault((*stem, is_meter(channels[place])), []).append(place)
    found = [_parts_among(places, words) for places in by_stem.values()]

    def demerits(parts: Parts) -> tuple[bool, ...]:
        own = set(words[parts.places[0]])
        is_heat = bool(own & _HEAT) and not own & {"pump", *_TAKEN_IN}
        return bool(own & _GIVEN_OUT), is_heat, "dc" in own, not own & _TOTAL

    def rank(parts: Parts) -> tuple[bool, ...]:
        first = parts.places[0]
        return *demerits(parts), not is_meter(channels[first]), _TAKEN_IN.isdisjoint(words[first])

    found.sort(key=rank)
    return [each for each in found if demerits(each) == demerits(found[0])]


def is_taken_in(channel: Channel) -> bool:
    """Tell whether nothing in its name speaks of export, heat or a limit."""
    return (_GIVEN_OUT | _HEAT | _NO_READING).isdisjoint(_telling_words(channel))


def successors(gone: Sequence[Channel], new: Sequence[Channel]) -> dict[Channel, Channel]:
    """Return for each new power or energy the one that it replaces.

    That is the one whose name differs only in its unit. A power, or its phases, may also get another name altogether,
    which an energy may not: it could be a total in place of each row's amount.
    """

    def by_meaning(channels: Sequence[Channel]) -> dict[tuple[str | bool, ...], Channel]:
        telling = (each for each in channels if kilowatts_in(each) or energy_unit(each))
        return {(bool(energy_unit(each)), *_telling_words(each)): each for each in telling}

    old, later = by_meaning(gone), by_meaning(new)
    pairs = {later.pop(meaning): old.pop(meaning) for meaning in [*later] if meaning in old}
    lost, come = ([each for each in own.values() if kilowatts_in(each)] for own in (old, later))
    if len(lost) == len(come) and _are_one_load(lost) and _are_one_load(come):
        pairs |= dict(zip(come, lost, strict=True)) if is_taken_in(lost[0]) == is_taken_in(come[0]) else {}
    return pairs


def _are_one_load(powers: Sequence[Channel]) -> bool:
    return any(len(each.places) == len(powers) for each in plausible_parts(powers, range(len(powers))))


def is_import(channel: Channel) -> bool:
    return not _IMPORT.isdisjoint(_telling_words(channel))


def is_export(channel: Channel) -> bool:
    return not _EXPORT.isdisjoint(_telling_words(channel))


def weights_of_past(channels: Sequence[Channel], choice: str, roles: Mapping[str, Role]) -> np.ndarray:
    """Return the weights of stored channels. If the chosen one is not among them, they keep their own energy."""
    weights = power_or_guess(channels, choice, roles).weights
    return np.zeros(len(channels)) if weights is None else weights


def power_or_guess(channels: Sequence[Channel], choice: str, roles: Mapping[str, Role]) -> Power:
    """Return the user's choice if it fits these channels, or else those that they have called loads, or the guess."""
    told = {channel: told_role(channel, roles) for channel in channels}
    loads = SUM.join(channel.name for channel, role in told.items() if role == "load")
    no_loads = [channel for channel, role in told.items() if role in ("reading", "context", "state")]
    with suppress(Refusal):
        return power_weights(channels, choice or loads, no_loads)
    return power_weights(channels, "", no_loads)


def _telling_words(channel: Channel) -> list[str]:
    """Return the words of its name but the unit. The codes 1.8.x and 2.8.x of a utility's meter are spelt out."""
    name = re.sub(r"\b([12])[._]8[._](\d)", _spelt_code, channel.name)
    name = re.sub(r"(?i)(?<![a-z])(off|on|mid)[ _-](?=peak)", r"\1", re.sub(r"(?i)\bto[ _-]grid", "export", name))
    name = re.sub(r"(?<=[A-Z])(?=[\u4e00-\u9fff])", " ", name)  # Chinese has no spaces, and A相 is phase A
    words = [word.lower() for word in words_of(name) if not spelt_unit(word)]
    words = [part for word in words for part in _in_plain_words(word)]
    return [part for word in words for part in ([word] if _marks_a_part(word) else re.findall(r"\d+|\D+", word))]


def _in_plain_words(word: str) -> list[str]:
    """Return a symbol such as Psum as its two parts, and a word of another language beside its meaning."""
    if symbol := re.fullmatch(r"([pe])([abc]|sum|tot|total)", word):
        return list(symbol.groups())
    return [word, *(meaning for meaning, stems in _MEANINGS.items() if re.match(stems, word))]


def _spelt_code(code: re.Match[str]) -> str:
    return f"{'import' if code[1] == '1' else 'export'} {'total' if code[2] == '0' else 'T' + code[2]}"


def _marks_a_part(word: str) -> bool:
    return bool(word.isdigit() or _PHASE.fullmatch(word) or _TARIFF.fullmatch(word))


def _is_phase_w(place: int, channels: Sequence[Channel]) -> bool:
    """Whether the W in its name is the third of the phases U, V and W."""
    *stem, last = words_of(channels[place].name) or [""]
    is_bare = last in ("W", "w") and not channels[place].unit and "power" not in map(str.lower, stem)
    return is_bare and any(words_of(other.name) in ([*stem, "U"], [*stem, "u"]) for other in channels)


def _parts_among(places: list[int], words: dict[int, list[str]]) -> Parts:
    """Return the channels that add up to the whole, of some whose names differ only in what marks a part or a total.

    One that is the whole stands for the rest.
    """
    shared = set.intersection(*(set(words[place]) for place in places))
    marks = {place: {word for word in words[place] if _marks_a_part(word)} - shared for place in places}
    if wholes := [place for place in places if not marks[place]]:
        whole = max(wholes, key=lambda place: not _TOTAL.isdisjoint(words[place]))
        return Parts([whole], summed=[place for place in places if marks[place]])
    telling = [word for place in places for word in words[place] if not word.isdigit()]
    are_tariffs = all(any(map(_TARIFF.fullmatch, words[place])) for place in places)
    return Parts(places, are_tariffs, is_doubtful=not any(map(_marks_a_part, telling)))


def _chosen(channels: Sequence[Channel], choice: str) -> np.ndarray:
    places = {each.key.removesuffix(".mean").removesuffix(RATE): place for place, each in enumerate(channels)}

    def place_of(name: str) -> int | None:
        return places.get(name.strip().casefold().removesuffix(".mean").removesuffix(RATE))

    def terms_of(text: str) -> list[str]:
        return [text] if place_of(text) is not None else text.split(" + ")

    has_unit = " in " in choice and None in map(place_of, terms_of(choice))
    names, _, unit = choice.rpartition(" in ") if has_unit else (choice, "", "")
    weights = np.zeros(len(channels))
    for name in terms_of(names):
        if (place := place_of(name)) is None:
            raise Refusal(f'there is no channel "{name}"; the channels are {", ".join(map(str, channels[:40]))}')
        channel = channels[place]
        own_unit = spelt_unit(unit).removesuffix("h") if is_meter(channel) else unit
        weights[place] = kilowatts_in(channel._replace(unit=own_unit or channel.unit))
        if not weights[place]:
            raise Refusal(f'"{name}" has no unit of power; write "{name} in W", or kW, MW or kWh/15min')
    return weights
