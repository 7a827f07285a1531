"""Finds each sample's mode, scores it against that mode's norms, and raises the alarms. It allocates nothing."""

from typing import Any

import numpy as np

from modeswarm_edge.judging.layout import State
from modeswarm_edge.kernels.blocks import array_at, state_at
from modeswarm_edge.kernels.lanes import higher, highest, is_any, lanes, lower, lowest, places, shifted, sum_of, where
from modeswarm_edge.kernels.loading import Kernel
from modeswarm_edge.kernels.marks import compiled, seldom
from modeswarm_edge.protocol.constants import NO_MODE, SMOOTHING

# The watches, as bits of the stream's `raised`
READINGS = 1
STAY = 2
STARTS = 4
WEAR = 8

FEWEST_ZEROS = 3  # channels, for a sample that is 0 in all of them to be taken for a logger's failure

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
_TINY = 1e-300  # a fading figure stops here, since arithmetic on a denormal one is slow
_LEAST_PROGRESS = 0.02  # of the way between two modes, that a ramp makes in one sample


@compiled
def reaches(s: State, p: int) -> bool:
    """Say whether the sample lies within a piece's reach."""
    square = 0.0
    for k in lanes(len(s.point)):
        gap = (s.point[k] - s.piece_centres[p, k]) / s.piece_reaches[p, k]
        square += sum_of(gap * gap)
    return square <= 1


@compiled
def is_well_within_mode(s: State, p: int) -> bool:
    """Say whether the sample is so near this piece that no piece of another mode can be nearer."""
    square = 0.0
    for k in lanes(len(s.point)):
        gap = (s.point[k] - s.piece_centres[p, k]) * s.gains[k]
        square += sum_of(gap * gap)
    return square < s.piece_margins[p]


@compiled
def is_running(s: State) -> bool:
    """Say whether the sample's load is over the limit. Without a load, no sample and no piece counts as running."""
    load = 0.0
    for k in lanes(len(s.point)):
        load += sum_of(s.load_weights[k] * (s.point[k] if s.stream.is_difference else abs(s.point[k])))
    return load > s.stream.rest_limit


@compiled
def _squared_gaps(s: State, k: int, p: Any) -> Any:
    gaps = (s.point[k] - s.piece_columns[k, p]) * s.gains[k]
    return gaps * gaps


@seldom
def nearest_piece(s: State, runs: bool) -> int:
    """Return the nearest of the pieces that lie on the sample's side of the load's limit."""
    pieces, nearest, least = len(s.piece_modes), 0, np.inf
    for p in lanes(pieces if len(s.point) else 0):
        squares = _squared_gaps(s, 0, p)
        for k in range(1, len(s.point)):
            squares += _squared_gaps(s, k, p)
        is_nearer = (squares < least) & (s.piece_runs[p] == runs) & (places(p) < pieces)
        if is_any(is_nearer):
            least = lowest(where(is_nearer, squares, np.inf))
            nearest = lowest(where(is_nearer & (squares == least), places(p), pieces))
    return nearest


@compiled
def find_mode(s: State) -> int:
    """Return the sample's row in `modes`, or NO_MODE. Call it where no rule holds."""
    for k in lanes(len(s.point)):
        s.point[k] = where(places(k) < len(s.point), s.sample[s.counted[k]], 0.0)
    runs, last = is_running(s), s.stream.piece  # a machine mostly stays where it is
    if s.piece_runs[last] == runs and is_well_within_mode(s, last) and reaches(s, last):
        return s.piece_modes[last]
    nearest = s.stream.piece = nearest_piece(s, runs)
    if reaches(s, nearest):  # as it nearly always does
        return s.piece_modes[nearest]
    for p in range(len(s.piece_modes)):
        if reaches(s, p):
            return s.piece_modes[nearest]
    return NO_MODE


@compiled
def run_tests(s: State, norm: int) -> float:
    """Fill `residuals` and `results`, and return the squared Mahalanobis distance."""
    width = len(s.sample)
    for some in lanes(width):
        s.residuals[some] = (s.sample[some] - s.centres[norm, some]) / s.scales[norm, some] - s.drifts[norm, some]
    for test in lanes(len(s.results)):
        results = s.residuals[0] * s.tests[norm, 0, test]
        for c in range(1, width):
            results += s.residuals[c] * s.tests[norm, c, test]
        s.results[test] = results
    square = 0.0
    for some in lanes(width):
        relations = where(places(some) < width, s.results[shifted(some, width)], 0.0)
        square += sum_of(s.residuals[some] * relations * s.square_weights[norm, some])
    return square


@compiled
def choose_norm(s: State) -> None:
    """Keep the last norm if it still fits, and otherwise choose the likeliest. Its tests are left run."""
    if not run_tests(s, s.stream.norm) <= s.stream.usual_square and len(s.centres) > 1:
        choose_likeliest_norm(s)


@seldom
def choose_likeliest_norm(s: State) -> None:
    least = np.inf
    for norm in range(len(s.centres)):
        cost = (len(s.sample) + _TAILS) * np.log1p(run_tests(s, norm) / _TAILS) + s.penalties[norm]
        if cost < least:
            s.stream.norm, least = norm, cost
    run_tests(s, s.stream.norm)
    is_wild = False
    for c in lanes(len(s.sample)):
        is_wild |= is_any(abs(s.residuals[c]) > _WILD)
    if is_wild:
        choose_by_most_channels(s)


@compiled
def choose_by_most_channels(s: State) -> None:
    """Choose the norm that the other channels fit. Otherwise a wild reading picks a wide one, and they are blamed."""
    least = np.inf
    for norm in range(len(s.centres)):
        cost = 0.0
        for c in range(len(s.sample)):
            residual = abs((s.sample[c] - s.centres[norm, c]) / s.scales[norm, c] - s.drifts[norm, c])
            own = min(residual, _WILD) ** 2 + np.log1p(residual)
            cost += own if s.is_watched[c] else _CONTEXT_WEIGHT * own
        if cost < least:
            s.stream.norm, least = norm, cost
    run_tests(s, s.stream.norm)


@compiled
def progress_towards(s: State, norm: int) -> float:
    """Return how far the sample has come from its home to this norm, or 0 unless each reading lies between the two."""
    home, along, length = s.stream.home, 0.0, 1e-30
    for c in range(len(s.sample)):
        start = s.centres[home, c] + s.drifts[home, c] * s.scales[home, c]
        way = s.centres[norm, c] + s.drifts[norm, c] * s.scales[norm, c] - start
        scale = s.scales[home, c] + s.scales[norm, c]
        if s.is_watched[c] and abs(s.sample[c] - start - way / 2) > abs(way) / 2 + 3 * scale:
            return 0.0
        along += (s.sample[c] - start) * way / scale**2
        length += (way / scale) ** 2
    return along / length


@compiled
def is_on_a_ramp(s: State) -> bool:
    """Say whether the machine is steadily on its way from one accepted mode to another, as in a soft start."""
    stream, is_at_home = s.stream, True
    for c in lanes(len(s.sample)):
        is_at_home &= not is_any((abs(s.results[c]) >= _GROSS_BANDS) & s.is_watched[c] & (places(c) < len(s.sample)))
    if is_at_home:
        stream.home, stream.progress = stream.norm, 0.0
        return False
    before, progress = stream.progress, 0.0
    for norm in range(len(s.centres)):
        if s.norm_modes[norm] != s.norm_modes[stream.home]:
            progress = max(progress, progress_towards(s, norm))
    stream.progress = max(before, progress)
    return progress > before + _LEAST_PROGRESS


@compiled
def count_leaps(s: State) -> None:
    """Count each channel's leaps, since repeated spikes and an oscillation cancel in the smoothed reading."""
    stream = s.stream
    has_changed_mode = s.norm_modes[stream.norm] != s.norm_modes[stream.former_norm]
    stream.former_norm = stream.norm
    for c in lanes(len(s.sample)):
        result, was_away = s.results[c], s.away[c]
        is_away = (places(c) < len(s.sample)) & ((abs(result) > _LEAP_BANDS) | (result * was_away > _LEAP_BANDS / 2))
        away = where(is_away, where(result > 0, 1.0, -1.0), 0.0)
        leaps = -abs(was_away) if has_changed_mode else where(away != was_away, abs(away), 0.0)  # a ramp was none
        unrest = s.unrest[c] - s.unrest[c] / _UNREST_SAMPLES + leaps * (1 / _UNREST_LEAPS)
        s.unrest[c], s.away[c] = where(unrest > _TINY, lower(unrest, _FURTHER_AT), 0.0), away


@compiled
def set_raised(s: State, watch: int, is_raised: bool) -> None:
    stream = s.stream
    stream.raised = stream.raised | watch if is_raised else stream.raised & ~watch


@compiled
def watch_readings(s: State, is_unaccepted: bool, seconds: float) -> None:
    """Score the sample against its norm, and raise or clear the alarm of the readings."""
    stream = s.stream
    unaccepted = stream.unaccepted + SMOOTHING * (_LOUDEST * is_unaccepted - stream.unaccepted)
    score = stream.unaccepted = unaccepted if unaccepted > _TINY else 0.0
    for test in lanes(len(s.results)):
        s.results[test] -= lower(higher(s.results[test], -s.slack[0, test]), s.slack[1, test])
    count_leaps(s)
    for c in lanes(len(s.unrest)):
        if is_any(s.unrest[c] > score):
            score = max(score, highest(where(s.is_watched[c], s.unrest[c], 0.0)))
    is_ramp = is_on_a_ramp(s)
    for test in lanes(len(s.results)):
        if not is_ramp:
            s.smoothed[test] += SMOOTHING * (lower(higher(s.results[test], -_LOUDEST), _LOUDEST) - s.smoothed[test])
            s.trends[test] += SMOOTHING * (s.results[test] - s.trends[test])
        score = max(score, highest(where(s.is_watched[test], abs(s.smoothed[test]), 0.0)))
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
def note_worst(s: State, mode: int) -> None:
    """Keep the sample that the alarm will quote, if this one is the worst so far.

    A sample counts only as far as the samples before it were bad too, so a stop or a ramp is never quoted.
    """
    stream = s.stream
    if not stream.excess and not stream.raised & READINGS:
        stream.worst_loudness = 0.0
        return
    loudness = 1e-9
    for test in range(len(s.results)):
        if s.is_watched[test] and abs(s.smoothed[test]) > 1 and s.results[test] * s.smoothed[test] > 0:
            loudness = max(loudness, min(abs(s.results[test]), abs(s.trends[test]), abs(s.former_results[test])))
    for c in range(len(s.sample)):
        if s.is_watched[c] and s.unrest[c] > 1 and s.away[c]:
            loudness = max(loudness, abs(s.results[c]))
    zeros = 0
    for c in range(len(s.sample)):
        zeros += s.sample[c] == 0
    if zeros == len(s.sample) >= FEWEST_ZEROS:  # any other sample that is out of range says more
        loudness = min(loudness, 1.0)
    if loudness > stream.worst_loudness:
        stream.worst_loudness, stream.worst_norm, stream.worst_mode = loudness, stream.norm, mode
        for c in range(len(s.sample)):
            s.worst_sample[c] = s.sample[c]
        for test in range(len(s.results)):
            s.worst_results[test] = s.results[test]
            s.worst_trends[test] = s.smoothed[test]
        for c in range(len(s.sample)):
            if s.unrest[c] > 1 and s.away[c]:
                s.worst_trends[c] = s.unrest[c] * s.away[c]


@compiled
def have_causes_changed(s: State) -> bool:
    """Say whether, during an alarm of the readings, a gross fault of one channel has come or gone while another lasts.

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
    """Move a mode's norms together to the level of its first samples after a service, which are not judged."""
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
    """Move a limit out when a small shift has lasted in an alarm. A fast sensor's samples count as one a second."""
    for test in range(len(s.results)):
        if abs(s.smoothed[test]) > _CLEAR_AT:
            side = int(s.smoothed[test] > 0), test
            s.shifted_samples[side] += min(1.0, seconds) or 1.0
            span = min(max(1.0, s.shifted_samples[side]), _SETTLING_SAMPLES / 4)
            s.shifts[side] += (abs(s.results[test]) - s.shifts[side]) / span
            if s.shifted_samples[side] >= _SETTLING_SAMPLES and s.slack[side] + s.shifts[side] < _GROSS_BANDS:
                s.slack[side] += s.shifts[side]
                s.shifted_samples[side] = 0.0


@compiled
def forget_shifts(s: State) -> None:
    """Forget a little of each shift, so that brief alarms with long calm between them never add up."""
    for test in lanes(len(s.results)):
        for side in range(2):
            s.shifted_samples[side, test] = higher(0.0, s.shifted_samples[side, test] - _FORGETTING)


@compiled
def follow_drift(s: State) -> None:
    """Let the norm's centre follow the readings slowly, except during an alarm, and watch how far it has gone."""
    stream = s.stream
    norm = stream.norm
    since = stream.samples - s.visited_at[norm]
    is_alarming = bool(stream.raised & READINGS) or stream.score > 1
    # After an absence one sample may move the norm far, so that must not be a sample of the ramp that leads to it.
    for c in range(0 if is_alarming or since == 1 else len(s.residuals)):
        if s.is_watched[c] and abs(s.results[c]) > 1:
            return
    s.visited_at[norm] = stream.samples
    if is_alarming:
        return
    wear = 0.0
    for c in lanes(len(s.residuals)):
        residual = s.residuals[c]
        has_settled = where(residual > 0, s.slack[1, c], s.slack[0, c]) > 0
        if is_any(has_settled):  # a shift that has settled must not be allowed for twice
            own = lower(places(c), len(s.residuals) - 1)
            has_settled &= abs(residual * s.tests[norm, own, own]) > _CLEAR_AT
        most = s.tracking[norm, c] * since
        s.drifts[norm, c] += where(has_settled, 0.0, lower(higher(SMOOTHING * residual, -most), most))
        worn = abs(s.drifts[norm, c] - s.anchors[norm, c]) / s.wear_limits[norm, c]
        if is_any(worn >= _CLEAR_AT):  # less wear than that changes nothing
            wear = max(wear, highest(where(s.is_watched[c] & ~has_settled, worn, 0.0)))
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
    """Raise or clear the alarms for a stay that is too long, and for starts that come too often."""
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
    """Fill `modes` and `scores`, and return how many samples were judged.

    It stops after a sample at which an alarm starts, ends or changes its causes.
    At first `modes` has the row of each sample's rule, or NO_MODE.
    """
    stream = s.stream
    raised, causes_since = stream.raised, stream.causes_since
    for row in range(len(samples)):
        for c in lanes(len(s.sample)):
            s.sample[c] = samples[row, c]
        stream.samples += 1
        stream.seconds += elapsed[row]
        mode = find_mode(s) if modes[row] == NO_MODE else modes[row]
        if len(s.centres):
            choose_norm(s)
            is_unaccepted = mode != NO_MODE and s.modes[mode].is_unaccepted > 0
            if s.relearned[stream.norm] >= 0 and not is_unaccepted:
                relearn(s)
            was_raised = stream.raised & READINGS
            watch_readings(s, is_unaccepted, elapsed[row])
            if stream.raised & READINGS and not was_raised:
                stream.causes_since = stream.samples
            elif stream.raised & READINGS and have_causes_changed(s):
                stream.causes_since, stream.worst_loudness = stream.samples, 0.0
            if stream.raised & READINGS or not was_raised:  # an alarm that has just ended still needs its worst sample
                note_worst(s, mode)
            for test in lanes(len(s.results)):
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
    s = state_at(block, State)
    samples = array_at(samples_at, (count, len(s.residuals)), np.float64)
    elapsed = array_at(elapsed_at, (count,), np.float64)
    return judge(s, samples, elapsed, array_at(modes_at, (count,), np.int32), array_at(scores_at, (count,), np.float64))
