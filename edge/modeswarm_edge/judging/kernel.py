"""The judge's step: a sample's mode, its score against that mode's norms, and the alarms. It allocates nothing."""

import numpy as np

from modeswarm_edge.judging.layout import State, unpack
from modeswarm_edge.kernels.blocks import array_at
from modeswarm_edge.kernels.loading import Kernel
from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.protocol.constants import NO_MODE, SMOOTHING

# The watches, as bits of the stream's `raised`
READINGS = 1
STAY = 2
STARTS = 4
WEAR = 8

_LOUDEST = 2.0  # score of one sample, so that a spike is soon forgotten
_CLEAR_AT = 0.5  # score
_RAISE_AT = 1.0  # sum of the scores' excess over 1
_RAISE_SECONDS = 1.0  # a fast sensor must also stay over for this long,
_RAISE_SAMPLES = 16  # or for so many samples
_TAILS = 8.0  # degrees of freedom: a norm is chosen as a Student's t, so that a far sample does not go to the widest
_CYCLE_SMOOTHING = 0.25
_SETTLING_SAMPLES = 300  # in alarm, after which a shift settles
_GROSS_BANDS = 3.0  # but never one as large as this
_FORGETTING = 2.0  # of those samples, in 16 calm ones
_RELEARNED_SAMPLES = 100  # of each mode, after a service
_ONSET_SAMPLES = 30  # within which the channels of one fault go wrong
_FURTHER_AT = 1.5  # score, at which a channel that was calm is a further fault
_WILD = 8.0  # scales, beyond which a reading says nothing of the norm that is meant
_CONTEXT_WEIGHT = 2.5  # of a channel of context, which is never at fault, in choosing the norm for such a sample
_LEAP_BANDS = 6.0
_UNREST_SAMPLES = 64  # within which
_UNREST_LEAPS = 3.5  # so many leaps are too many
_LEAST_PROGRESS = 0.02  # of the way between two modes, that a ramp makes in one sample


@compiled
def reaches(s: State, p: int, sample: np.ndarray) -> bool:
    square = 0.0
    for k in range(len(s.counted)):
        square += ((sample[s.counted[k]] - s.piece_centres[k, p]) / s.piece_reaches[k, p]) ** 2
    return square <= 1


@compiled
def is_well_within_mode(s: State, p: int, sample: np.ndarray) -> bool:
    """Is it so near this piece that no piece of another mode can be nearer?"""
    square = 0.0
    for k in range(len(s.counted)):
        square += ((sample[s.counted[k]] - s.piece_centres[k, p]) * s.gains[k]) ** 2
    return square < s.piece_margins[p]


@compiled
def is_running(s: State, sample: np.ndarray) -> bool:
    """Whether the sample's load is over the limit. Without a load, no sample's is, and no piece's."""
    load = 0.0
    for k in range(len(s.counted)):
        value = sample[s.counted[k]]
        load += s.load_weights[k] * (value if s.stream.is_difference else abs(value))
    return load > s.stream.rest_limit


@compiled
def find_mode(s: State, sample: np.ndarray) -> int:
    """Of a sample for which no rule holds. Returns a row in `modes`, or NO_MODE."""
    stream, runs = s.stream, is_running(s, sample)
    last = stream.piece  # a machine mostly stays where it is
    if s.piece_runs[last] == runs and is_well_within_mode(s, last, sample) and reaches(s, last, sample):
        return s.piece_modes[last]
    pieces = len(s.distances)
    for p in range(pieces):
        s.distances[p] = 0.0
    for k in range(len(s.counted)):
        value, gain = sample[s.counted[k]], s.gains[k]
        for p in range(pieces):
            s.distances[p] += ((value - s.piece_centres[k, p]) * gain) ** 2
    nearest, least = 0, np.inf
    for p in range(pieces):
        if s.distances[p] < least and s.piece_runs[p] == runs:
            nearest, least = p, s.distances[p]
    stream.piece = nearest
    for step in range(pieces):  # the nearest piece nearly always reaches the sample
        if reaches(s, (nearest + step) % pieces, sample):
            return s.piece_modes[nearest]
    return NO_MODE


@compiled
def run_tests(s: State, norm: int, sample: np.ndarray) -> float:
    """Fills `residuals` and `results`, and returns the squared Mahalanobis distance."""
    width = len(sample)
    for c in range(width):
        s.residuals[c] = (sample[c] - s.centres[norm, c]) / s.scales[norm, c] - s.drifts[norm, c]
    square = 0.0
    for c in range(width):
        reading = relation = 0.0
        for other in range(width):
            reading += s.residuals[other] * s.tests[norm, other, c]
            relation += s.residuals[other] * s.tests[norm, other, width + c]
        s.results[c] = reading
        s.results[width + c] = relation
        square += s.residuals[c] * relation * s.square_weights[norm, c]
    return square


@compiled
def choose_norm(s: State, sample: np.ndarray) -> None:
    """The likeliest, unless the last one still fits. Leaves its tests run."""
    stream = s.stream
    if run_tests(s, stream.norm, sample) <= stream.usual_square or len(s.centres) == 1:
        return
    least = np.inf
    for norm in range(len(s.centres)):
        cost = (len(sample) + _TAILS) * np.log1p(run_tests(s, norm, sample) / _TAILS) + s.penalties[norm]
        if cost < least:
            stream.norm, least = norm, cost
    run_tests(s, stream.norm, sample)
    is_wild = False
    for c in range(len(sample)):
        is_wild = is_wild or abs(s.residuals[c]) > _WILD
    if is_wild:
        choose_by_most_channels(s, sample)


@compiled
def choose_by_most_channels(s: State, sample: np.ndarray) -> None:
    """Choose the norm that the other channels fit. Otherwise a wild reading picks a wide one, and they are blamed."""
    least = np.inf
    for norm in range(len(s.centres)):
        cost = 0.0
        for c in range(len(sample)):
            residual = abs((sample[c] - s.centres[norm, c]) / s.scales[norm, c] - s.drifts[norm, c])
            own = min(residual, _WILD) ** 2 + np.log1p(residual)
            cost += own if s.is_watched[c] else _CONTEXT_WEIGHT * own
        if cost < least:
            s.stream.norm, least = norm, cost
    run_tests(s, s.stream.norm, sample)


@compiled
def progress_towards(s: State, norm: int, sample: np.ndarray) -> float:
    """Return how far the sample has come from its home to this norm, or 0 unless each reading lies between the two."""
    home, along, length = s.stream.home, 0.0, 1e-30
    for c in range(len(sample)):
        start = s.centres[home, c] + s.drifts[home, c] * s.scales[home, c]
        way = s.centres[norm, c] + s.drifts[norm, c] * s.scales[norm, c] - start
        scale = s.scales[home, c] + s.scales[norm, c]
        if s.is_watched[c] and abs(sample[c] - start - way / 2) > abs(way) / 2 + 3 * scale:
            return 0.0
        along += (sample[c] - start) * way / scale**2
        length += (way / scale) ** 2
    return along / length


@compiled
def is_on_a_ramp(s: State, sample: np.ndarray) -> bool:
    """Whether the machine is steadily on its way from one accepted mode to another, as in a soft start."""
    stream, is_at_home = s.stream, True
    for c in range(len(sample)):
        is_at_home = is_at_home and (abs(s.results[c]) < _GROSS_BANDS or not s.is_watched[c])
    if is_at_home:
        stream.home, stream.progress = stream.norm, 0.0
        return False
    before, progress = stream.progress, 0.0
    for norm in range(len(s.centres)):
        if s.norm_modes[norm] != s.norm_modes[stream.home]:
            progress = max(progress, progress_towards(s, norm, sample))
    stream.progress = max(before, progress)
    return progress > before + _LEAST_PROGRESS


@compiled
def count_leaps(s: State) -> None:
    """Repeated spikes and an oscillation cancel in the smoothed reading, so they are counted too."""
    stream = s.stream
    has_changed_mode = s.norm_modes[stream.norm] != s.norm_modes[stream.former_norm]
    stream.former_norm = stream.norm
    for c in range(len(s.away)):
        result = s.results[c]
        is_away = abs(result) > _LEAP_BANDS or result * s.away[c] > _LEAP_BANDS / 2
        away = (1 if result > 0 else -1) if is_away else 0
        leaps = -abs(s.away[c]) if has_changed_mode else int(is_away and away != s.away[c])  # a ramp was none
        s.unrest[c] = max(0.0, s.unrest[c] - s.unrest[c] / _UNREST_SAMPLES + leaps / _UNREST_LEAPS)
        s.unrest[c], s.away[c] = min(s.unrest[c], _FURTHER_AT), away


@compiled
def set_raised(s: State, watch: int, is_raised: bool) -> None:
    stream = s.stream
    stream.raised = stream.raised | watch if is_raised else stream.raised & ~watch


@compiled
def watch_readings(s: State, sample: np.ndarray, is_unaccepted: bool, seconds: float) -> None:
    stream = s.stream
    stream.unaccepted += SMOOTHING * (_LOUDEST * is_unaccepted - stream.unaccepted)
    score = stream.unaccepted
    for test in range(len(s.results)):
        s.results[test] -= min(max(s.results[test], -s.sides[test, 0].slack), s.sides[test, 1].slack)
    count_leaps(s)
    for c in range(len(s.unrest)):
        score = max(score, s.unrest[c] * s.is_watched[c])
    is_ramp = is_on_a_ramp(s, sample)
    for test in range(0 if is_ramp else len(s.results)):
        s.smoothed[test] += SMOOTHING * (min(max(s.results[test], -_LOUDEST), _LOUDEST) - s.smoothed[test])
        s.trends[test] += SMOOTHING * (s.results[test] - s.trends[test])
    for test in range(len(s.results)):
        score = max(score, abs(s.smoothed[test]) * s.is_watched[test])
    stream.score = score

    if stream.raised & READINGS:
        set_raised(s, READINGS, score > _CLEAR_AT)
        stream.excess = 0.0
        return
    stream.excess = max(0.0, stream.excess + score - 1)
    stream.excess_samples = stream.excess_samples + 1 if stream.excess else 0
    stream.excess_seconds = stream.excess_seconds + seconds if stream.excess else 0.0
    has_lasted = stream.excess_seconds >= _RAISE_SECONDS or stream.excess_samples >= _RAISE_SAMPLES
    set_raised(s, READINGS, stream.excess > _RAISE_AT and has_lasted)


@compiled
def note_worst(s: State, mode: int, sample: np.ndarray) -> None:
    """A sample is as bad as both it and the samples before it are, so that a stop or a ramp is never the one quoted."""
    stream = s.stream
    if not stream.excess and not stream.raised & READINGS:
        stream.worst_loudness = 0.0
        return
    loudness = 1e-9
    for test in range(len(s.results)):
        if s.is_watched[test] and abs(s.smoothed[test]) > 1 and s.results[test] * s.smoothed[test] > 0:
            loudness = max(loudness, min(abs(s.results[test]), abs(s.trends[test]), abs(s.former_results[test])))
    for c in range(len(sample)):
        if s.is_watched[c] and s.unrest[c] > 1 and s.away[c]:
            loudness = max(loudness, abs(s.results[c]))
    if loudness > stream.worst_loudness:
        stream.worst_loudness, stream.worst_norm, stream.worst_mode = loudness, stream.norm, mode
        for c in range(len(sample)):
            s.worst_sample[c] = sample[c]
        for test in range(len(s.results)):
            s.worst_results[test] = s.results[test]
            s.worst_trends[test] = s.smoothed[test]
        for c in range(len(sample)):
            if s.unrest[c] > 1 and s.away[c]:
                s.worst_trends[c] = s.unrest[c] * s.away[c]


@compiled
def have_causes_changed(s: State) -> bool:
    """Call it in an alarm of the readings. Has a gross fault of one channel come or gone, while another goes on?

    A channel that creeps out of its band is not a further fault: it mostly follows from the first.
    """
    stream = s.stream
    established_at = stream.causes_since + _ONSET_SAMPLES
    has_changed = False
    for c in range(len(s.calm_at)):
        is_calm = max(abs(s.smoothed[c]), s.unrest[c]) < _CLEAR_AT
        if is_calm:
            s.calm_at[c] = stream.samples
        was_calm = s.calm_at[c] > max(established_at, stream.samples - _ONSET_SAMPLES)
        has_come = was_calm and abs(s.smoothed[c]) > _FURTHER_AT and abs(s.trends[c]) > _GROSS_BANDS
        was_gross = abs(s.worst_trends[c]) > 1 and abs(s.worst_results[c]) > _GROSS_BANDS
        has_gone = was_gross and is_calm and stream.score > _FURTHER_AT
        if s.is_watched[c] and stream.samples > established_at and (has_come or has_gone):
            has_changed = True
    return has_changed


@compiled
def relearn(s: State) -> None:
    """After a service, a mode's norms move together to the level of its next samples, which are not judged."""
    chosen = s.stream.norm
    count = s.relearned[chosen] + 1
    for row in range(len(s.relearned)):
        if s.norm_modes[row] == s.norm_modes[chosen]:
            s.relearned[row] = count if count < _RELEARNED_SAMPLES else -1
            for c in range(len(s.residuals)):
                s.drifts[row, c] += s.residuals[c] * s.scales[chosen, c] / s.scales[row, c] / count
                s.anchors[row, c] = s.drifts[row, c]
    for test in range(len(s.results)):
        s.results[test] = 0.0


@compiled
def settle(s: State, seconds: float) -> None:
    """Call it in an alarm of the readings. A fast sensor's samples count as one a second."""
    for test in range(len(s.results)):
        side = s.sides[test, int(s.smoothed[test] > 0)]
        if abs(s.smoothed[test]) > _CLEAR_AT:
            side.shifted_samples += min(1.0, seconds) or 1.0
            side.shift += (abs(s.results[test]) - side.shift) / min(
                max(1.0, side.shifted_samples), _SETTLING_SAMPLES / 4
            )
            if side.shifted_samples >= _SETTLING_SAMPLES and side.slack + side.shift < _GROSS_BANDS:
                side.slack += side.shift
                side.shifted_samples = 0.0


@compiled
def forget_shifts(s: State) -> None:
    """Brief alarms with long calm between them never add up to a shift."""
    for test in range(len(s.results)):
        for side in range(2):
            s.sides[test, side].shifted_samples = max(0.0, s.sides[test, side].shifted_samples - _FORGETTING)


@compiled
def follow_drift(s: State) -> None:
    """The norm's centre follows the readings, slowly, and not during an alarm."""
    stream = s.stream
    norm = stream.norm
    since = stream.samples - s.visited_at[norm]
    s.visited_at[norm] = stream.samples
    if stream.raised & READINGS or stream.score > 1:
        return
    wear = 0.0
    for c in range(len(s.residuals)):
        has_settled = s.sides[c, int(s.residuals[c] > 0)].slack > 0
        if has_settled and abs(s.residuals[c] * s.tests[norm, c, c]) > _CLEAR_AT:  # it must not be allowed for twice
            continue
        most = s.tracking[norm, c] * since
        s.drifts[norm, c] += min(max(SMOOTHING * s.residuals[c], -most), most)
        wear = max(wear, abs(s.drifts[norm, c] - s.anchors[norm, c]) / s.wear_limits[norm, c] * s.is_watched[c])
    if wear > 1:
        stream.worn_norm = norm
        set_raised(s, WEAR, True)
    elif wear < _CLEAR_AT and norm == stream.worn_norm:
        set_raised(s, WEAR, False)


@compiled
def count_start(s: State, mode: int) -> None:
    stream, entered = s.stream, s.modes[mode]
    cycle = min(stream.seconds - entered.started_at, 4 * entered.shortest_cycle)  # one long rest hides no burst
    entered.cycle += _CYCLE_SMOOTHING * (cycle - entered.cycle)
    entered.started_at = stream.seconds
    if entered.cycle < entered.shortest_cycle and not stream.raised & STARTS:
        stream.hurried_mode = mode
        set_raised(s, STARTS, True)


@compiled
def watch_rhythm(s: State, mode: int, seconds: float) -> None:
    stream = s.stream
    is_elsewhere = mode == NO_MODE and stream.raised & READINGS  # and no stray reading
    stream.visit_seconds = 0.0 if is_elsewhere else stream.visit_seconds + seconds
    if mode != NO_MODE and mode != stream.visit:
        # A fault has its alarm already. To waver between two modes in it, or to come back from it, is no start.
        was_fault = stream.visit != NO_MODE and s.modes[stream.visit].is_unaccepted > 0
        if not was_fault and not stream.raised & READINGS:
            count_start(s, mode)
        stream.visit = mode
        stream.visit_seconds = 0.0
    if stream.raised & STARTS:
        hurried = s.modes[stream.hurried_mode]
        set_raised(s, STARTS, max(hurried.cycle, stream.seconds - hurried.started_at) < 2 * hurried.shortest_cycle)
    if stream.visit != NO_MODE:
        set_raised(s, STAY, stream.visit_seconds > s.modes[stream.visit].longest_stay)


@compiled
def judge(s: State, samples: np.ndarray, elapsed: np.ndarray, modes: np.ndarray, scores: np.ndarray) -> int:
    """Fills `modes` and `scores`. Returns how many it judged.

    It stops after a sample at which an alarm starts, ends or changes its causes.
    At first `modes` has the row of each sample's rule, or NO_MODE.
    """
    stream = s.stream
    raised, causes_since = stream.raised, stream.causes_since
    for row in range(len(samples)):
        sample = samples[row]
        stream.samples += 1
        stream.seconds += elapsed[row]
        mode = find_mode(s, sample) if modes[row] == NO_MODE else modes[row]
        if len(s.centres):
            choose_norm(s, sample)
            is_unaccepted = mode != NO_MODE and s.modes[mode].is_unaccepted > 0
            if s.relearned[stream.norm] >= 0 and not is_unaccepted:
                relearn(s)
            was_raised = stream.raised & READINGS
            watch_readings(s, sample, is_unaccepted, elapsed[row])
            if stream.raised & READINGS and not was_raised:
                stream.causes_since = stream.samples
            elif stream.raised & READINGS and have_causes_changed(s):
                stream.causes_since, stream.worst_loudness = stream.samples, 0.0
            if stream.raised & READINGS or not was_raised:  # an alarm that has just ended still needs its worst sample
                note_worst(s, mode, sample)
            for test in range(len(s.results)):
                s.former_results[test] = s.results[test]
            if stream.raised & READINGS and stream.unaccepted < _CLEAR_AT:
                settle(s, elapsed[row])
            elif stream.samples % 16 == 0:
                forget_shifts(s)
            follow_drift(s)
        watch_rhythm(s, mode, elapsed[row])
        modes[row] = NO_MODE if mode == NO_MODE else s.modes[mode].id
        scores[row] = stream.score
        if stream.raised != raised or stream.causes_since != causes_since:
            return row + 1
    return len(samples)


@Kernel
def judge_rows(block: int, count: int, samples_at: int, elapsed_at: int, modes_at: int, scores_at: int) -> int:
    s = unpack(block)
    samples = array_at(samples_at, (count, len(s.residuals)), np.float64)
    elapsed = array_at(elapsed_at, (count,), np.float64)
    return judge(s, samples, elapsed, array_at(modes_at, (count,), np.int32), array_at(scores_at, (count,), np.float64))
