"""Tells the user which guesses one device's hours and energy rest on."""

import shlex
from collections.abc import Iterator

import numpy as np

from modeswarm_edge.protocol.energy import Power, as_kwh, is_taken_in, power_or_guess, power_weights
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.rows.stopwatch import SILENT
from modeswarm_edge.rows.track import FROZEN, LATE, REPEATED, Track
from modeswarm_edge.sources.source import Source
from modeswarm_edge.sources.wording import Notice, counted, duration, printable

_AGREEMENT = 0.03  # of the energy


def of_time(source: Source, track: Track) -> Iterator[Notice]:
    """Yield what the device's hours and energy rest on."""
    watch = track.stopwatch
    if watch.held_seconds and not source.settings.gap:
        text = f"it seems to report on change, so {duration(watch.held_seconds)} of silence count as the last reading"
        yield Notice("on change", f"{text}; if those are outages, give --no-on-change or --gap")
    for cause, seconds in watch.unknown_seconds.items():
        cure = {
            SILENT: "; if it only reports on change, give --on-change",
            FROZEN: "; if they are real, give --keep-frozen",
        }
        yield Notice(f"unknown {cause}", f"{duration(seconds)} are unknown, as {printable(cause)}{cure.get(cause, '')}")
    if watch.bridged_seconds:
        text = (
            f"the meter has no new reading for {duration(watch.bridged_seconds)}, so its step is spread over that time"
        )
        yield Notice("bridged", f"{text}; --gap makes it unknown time, without its energy")
    if track.left_out[FROZEN] and FROZEN not in watch.unknown_seconds:
        yield Notice("frozen", "the latest readings are frozen, and do not count; if they are real, give --keep-frozen")
    if count := track.left_out[REPEATED]:
        yield Notice("repeats", f"a time comes twice in {counted(count, 'row')}, and counts once")
    if count := track.left_out[LATE]:
        yield Notice("late rows", f"{counted(count, 'row')} {LATE}, so the reading before each lasts in its place")
    for channel, count in zip(source.read_channels, track.figures.lacking_rows.tolist(), strict=True):
        if count:
            text = f"{printable(channel.name)} had no value in {counted(count, 'row')}, which go by the other channels"
            yield Notice(f"dead {channel.name}", f"{text}; if it is gone for good, use --drop")
    yield from _of_values(source, track)
    yield from _of_energy(source, track)
    if count := track.calendar.wrong_dates:
        yield Notice("wrong dates", f"{counted(count, 'date')} far from those of the rows around, so taken to be wrong")
    if watch.stuck_rows and source.clock in (Clock.DATED, Clock.ELAPSED):
        yield Notice(
            "stuck", f"the clock stands still for {counted(watch.stuck_rows, 'row')}, so their hours are unknown"
        )
    if watch.steps_back:
        text = f"the time steps back {counted(watch.steps_back, 'time')}"
        yield Notice("steps back", f"{text}, and both rounds count; if that is daylight saving, give --timezone")


def _of_values(source: Source, track: Track) -> Iterator[Notice]:
    assert source.schema
    names = [printable(each.field) for each in source.schema.fields]
    for (place, code), count in track.code_filter.codes.items():
        text = f"{names[place]} is {code:.12g} in {counted(count, 'row')}, which is taken for a code for no value"
        yield Notice(f"code {place} {code}", f"{text}, as with --missing {code:.12g}; if it is real, give --keep-codes")
    for name, count in zip(names, track.spike_filter.spikes.tolist(), strict=True):
        if count:
            yield Notice(
                f"spikes {name}", f"{name} overflows in {counted(count, 'row')}, which count as having no value"
            )
    for place, meter in track.meters.by_place.items():
        faults = {
            f"leaps in {counted(meter.wrong_readings, 'reading')}, which is no consumption": meter.wrong_readings,
            f"starts again {counted(meter.resets, 'time')}": meter.resets,
            f"jumps {counted(meter.jumps, 'time')}, as when a meter is replaced, which is no consumption": meter.jumps,
        }
        spread = "so its step is spread over that time; if it really stood still, give --keep-frozen"
        faults[f"hangs for {duration(meter.hung_seconds)} in all and catches up, {spread}"] = int(meter.hung_seconds)
        faults[f"is updated only every {duration(meter.update_seconds)}, {spread}"] = int(meter.update_seconds)
        for number, (text, count) in enumerate(faults.items()):
            if count:
                yield Notice(f"meter {place} {number}", f"the total {names[place]} {text}")


def power_of(source: Source) -> Power:
    """Return the energy as the source's own settings give it."""
    return power_or_guess(source.read_channels, "", source.told.roles | source.settings.roles)


def _of_energy(source: Source, track: Track) -> Iterator[Notice]:
    """Tell of an energy that is negative, and hold it against that of a meter which is no channel."""
    assert source.schema
    if (weights := power_of(source).weights) is None:
        return
    own, compared = track.figures.hour_sums @ weights, source.schema.compared
    if own < 0:
        cause = "as for a generator, or where a current clamp is put on the wrong way round"
        yield Notice("negative", f"the energy is negative ({as_kwh(own)}), {cause}")
    if not compared:
        return
    rises = np.array([meter.used for meter in track.compared.values()])
    if (meter_weights := power_weights([each.channel for each in compared]).weights) is None:
        return
    meters = [each for each, weight in zip(compared, meter_weights, strict=True) if weight]
    if is_taken_in(meters[0].channel) != is_taken_in(source.read_channels[int(weights.argmax())]):
        return
    names, metered = [each.field for each in meters], rises @ meter_weights
    text = f"the energy is {as_kwh(own)}, and the meter {printable(' + '.join(names))} rose by {as_kwh(metered)}"
    flags = " ".join(f"--meter {shlex.quote(name)}" for name in names)
    agrees = abs(own - metered) <= _AGREEMENT * abs(own)
    yield Notice("compared", f"{text}, which agrees" if agrees else f"{text}; if that is the energy used, give {flags}")
