"""Tries whether a baseline would notice an outage of a machine that runs by its context, as an inverter does."""

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.judge import Judge
from modeswarm_edge.protocol.baseline import Baseline
from modeswarm_edge.protocol.model import FleetModel

_DECIDES = 0.8  # the chance that a running moment has more of the context than a resting one, or less
_STOP_SAMPLES = 8  # within which only a reading far out of its range raises an alarm
_NOTICED = 0.75  # of the machine's output, in which a stop must raise an alarm


def context_that_hides_stops(model: FleetModel, baseline: Baseline) -> str:
    """Return the name of a channel that decides when the machines run, if a stop against it often raises no alarm."""
    if not model.load or model.load.is_difference or not baseline.context or not baseline.norms:
        return ""
    centres = np.array([norm.centre for norm in baseline.norms])
    samples, runs = np.array([norm.samples for norm in baseline.norms]), model.load.runs_at(centres)
    if runs.all() or not runs.any():
        return ""
    running, resting = (samples[side] / samples[side].sum() for side in (runs, ~runs))
    chances = {c: running @ (centres[runs, c][:, None] > centres[~runs, c]) @ resting for c in baseline.context}
    place = max(chances, key=lambda c: abs(chances[c] - 0.5))
    if max(chances[place], 1 - chances[place]) < _DECIDES:
        return ""
    stopped = centres[runs]
    stopped[:, model.load.places] = centres[~runs][resting.argmax(), model.load.places]
    output = running * model.load.of(centres[runs])
    noticed = np.average([_raises_alarm(model, baseline, reading) for reading in stopped], weights=output)
    return "" if noticed >= _NOTICED else model.channels[place].name


def _raises_alarm(model: FleetModel, baseline: Baseline, reading: np.ndarray) -> bool:
    samples = Samples(np.tile(reading, (_STOP_SAMPLES, 1)), np.arange(_STOP_SAMPLES), np.ones(_STOP_SAMPLES))
    return bool(Judge(model, baseline, keeps_excerpts=False).see(samples).is_alarmed.any())
