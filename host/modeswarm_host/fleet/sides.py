"""Puts each mode under rest or under running, and gives it a first name that says so."""

import re
from collections.abc import Sequence

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.conditions import quoted
from modeswarm_edge.protocol.model import Load
from modeswarm_edge.protocol.units import is_meter, kilowatts_in, shown_unit
from modeswarm_host.counting.loads import named_loads
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.result import CountResult

_RESTING_NAME = re.compile(r"(?i)\b(off|stop(ped)?|stand-?by|rest(ing)?|aus|not running)\b")
_STANDBY_KILOWATTS = 0.008
_SAME_LEVEL = 1.25  # times, within which a mode keeps the figure in its first name


def guess_sides(registry: ModeRegistry, result: CountResult, ids: Sequence[int]) -> None:
    """Guess whether each mode rests or runs. `ids` are the modes of the result's labels."""
    count, modes = result.count, [registry.modes[each] for each in ids]
    centres = np.array([shape.centre for shape in result.shapes])
    if count.rest:
        inside, size = count.labels >= 0, len(modes)
        balance = np.bincount(
            count.labels[inside], (count.pooled.weights * (count.rest.is_running - 0.5))[inside], size
        )
        rests = np.where(balance == 0, ~count.rest.load.runs_at(centres), balance < 0)
    elif kinds := _loads_of(registry):  # the machine has always run, or never
        load, spreads = Load(tuple(kinds[0][-1].tolist()), 0.0), np.array([shape.spread for shape in result.shapes])
        least = _STANDBY_KILOWATTS / (kilowatts_in(result.channels[load.places[0]]) or np.inf)
        rests = (load.of(centres) <= np.maximum(load.of(spreads), least)) & (load.of(spreads).max() <= 0.01 + least)
    else:
        rests = np.array([bool(_RESTING_NAME.search(mode.rule_name or mode.name)) for mode in modes])
        if not rests.any() and len(modes) > 1:
            rests[np.argmax([shape.share for shape in result.shapes])] = True
    for mode, seems_to_rest in zip(modes, rests.tolist(), strict=True):
        mode.seems_to_rest = seems_to_rest


def _loads_of(registry: ModeRegistry) -> list[list[np.ndarray]]:
    power = registry.power.weights
    kinds = list(named_loads(registry.channels, np.ones(len(registry.channels), bool)))
    return kinds if power is None else [[power / power.max()], *kinds]


def rest_account(registry: ModeRegistry) -> str:
    """Say how rest was told from running."""
    resting = [mode.title for mode in registry.current if mode.id in registry.resting]
    load, listed = registry.labelling.load if registry.labelling else None, " and ".join(resting)
    if _is_overruled(registry):
        return f"It rests in {listed}, as you chose." if resting else "It runs in every mode, as you chose."
    if load and resting:
        own = sorted(load.places, key=lambda place: -load.weights[place])
        names = [quoted(registry.channels[place].name) for place in own]
        condition = f"{(' - ' if load.is_difference else ' + ').join(names)} is over {load.limit:g}"
        return (
            f"It seems to rest in {listed}, and to run where {condition} {registry.channels[own[0]].unit}".strip() + "."
        )
    if not resting:
        return "It never seems to rest."
    return f"It seems to rest in {listed}." + (
        "" if _loads_of(registry) else " That is a guess, as no channel is a load."
    )


def running_kilowatts(registry: ModeRegistry) -> float:
    """Return the power above which the machines run; NaN unless rest is told by the power, as was guessed.

    A meter's load will not do, since it may be the mean over a gap in the log.
    """
    if any(map(is_meter, registry.channels)):
        return np.nan
    load, power = registry.labelling.load if registry.labelling else None, registry.power.weights
    if not load or power is None or not registry.resting or _is_overruled(registry) or len(power) != len(load.weights):
        return np.nan
    return load.limit * float(power.max()) if np.allclose(load.weights, power / power.max()) else np.nan


def _is_overruled(registry: ModeRegistry) -> bool:
    return any((mode.id in registry.resting) != mode.seems_to_rest for mode in registry.current)


def give_first_names(registry: ModeRegistry, result: CountResult) -> None:
    """Name the modes that the user has not named.

    A name stays once the user has accepted its mode or used it, and while the mode's load is about the same.
    """
    modes, rest = [mode for mode in registry.current if not (mode.name or mode.rule_name)], result.count.rest
    knowledge = registry.settings.knowledge
    used = " ".join([*knowledge.resting_names, *knowledge.limits]).casefold()
    kept = [mode for mode in modes if mode.is_accepted or (mode.first_name and mode.first_name.casefold() in used)]
    taken = {mode.title.casefold() for mode in registry.current if mode.name or mode.rule_name}
    levels = {mode.id: _level(mode, rest.load) if rest else 0.0 for mode in modes}
    lowest = min((levels[mode.id] for mode in modes if mode.seems_to_rest), default=0.0)
    for mode in sorted(modes, key=lambda mode: (mode not in kept, not mode.first_name, -mode.shown_shape.share)):
        level, names = levels[mode.id], [mode.first_name] * (mode in kept)
        if rest and mode not in kept:
            is_off = level == lowest and level <= rest.negligible
            word = "Running" if not mode.seems_to_rest else "Off" if is_off else "Standby"
            own_side = [levels[each.id] for each in modes if each.seems_to_rest == mode.seems_to_rest]
            channel = result.channels[rest.load.places[0]]
            is_telling = max(own_side) > _SAME_LEVEL * min(own_side) or kilowatts_in(channel)
            figure = _figure(level, mode, channel) if is_telling and not rest.load.is_difference else ""
            names = [word] * (word != "Running" or not figure) + [f"{word}, {figure}"] * bool(figure)
            names += [f"{names[-1]} ({number})" for number in range(2, len(registry.current) + 2)]
        mode.first_name = next((name for name in names if name.casefold() not in taken), "")
        taken.add(mode.title.casefold())


def _level(mode: Mode, load: Load) -> float:
    outline = mode.shown_shape.outline
    return float(outline.shares @ load.of(outline.centres))


def _figure(level: float, mode: Mode, channel: Channel) -> str:
    """Return the load with its unit, as "2 kW". A channel that has no unit gives its name, as "flow 40"."""
    kilowatts = kilowatts_in(channel)
    unit, value = shown_unit(channel), level
    if kilowatts:
        unit, size = ("kW", 1.0) if level * kilowatts >= 1 else ("W", 1e-3)
        value = level * kilowatts / size

    def spelt(number: float) -> str:
        return f"{float(f'{number:.2g}'):g} {unit}" if unit else f"{channel.name[:30]} {float(f'{number:.2g}'):g}"

    for number in map(float, re.findall(r"\d+(?:\.\d+)?", mode.first_name)):
        if value / _SAME_LEVEL < number < value * _SAME_LEVEL and spelt(number) in mode.first_name:
            return spelt(number)
    return spelt(value)
