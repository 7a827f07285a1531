"""Describes an accepted mode as a few Gaussians with full covariance, from the devices' prototypes and evidence."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge.protocol.baseline import Norm, norm_size
from modeswarm_edge.protocol.constants import MOST_RELATED, SMOOTHING
from modeswarm_edge.protocol.summary import Summary, noise_variance
from modeswarm_host.alarms.parameters import DEFAULTS, Parameters
from modeswarm_host.counting.cells import bisect

ROOM = 48_000  # bytes for the norms of all the modes, which leaves some for past modes
_MOST_NORMS = 8  # of a mode
_DEVICES_ASKED = 200  # for their evidence
_FEWEST_SAMPLES = 5  # in a norm
_RIM_SAMPLES = 3  # in a prototype, before it is more than a stray reading
_SHORTEST_RECORD = 1000  # samples; many short records of a fleet count as one of up to this length
_WANDERS = 0.2  # the share of wander from which more drift is no news
_NOISE_DOUBT = 1.2  # the noise's variance is an estimate, and may be so many times larger
_NOISE_LEFT = SMOOTHING / (2 - SMOOTHING)  # of its variance, after smoothing
_LARGEST_BAND = 1000.0


def is_too_short(samples: float, width: int) -> bool:
    """Tell whether these are too few samples for a baseline to be trusted."""
    return samples < max(300, 20 * width)


class NormMaker:
    """Makes the norms of the modes.

    `labels` has the mode of each prototype of each device; those below 0 are of none.
    """

    def __init__(self, summaries: Sequence[Summary], labels: np.ndarray, parameters: Parameters = DEFAULTS) -> None:
        self._parameters = parameters
        self._labels = labels
        self._points = np.concatenate([summary.prototypes for summary in summaries])
        self._variances = np.concatenate([summary.spreads for summary in summaries]) ** 2
        self._weights = np.concatenate([summary.weights for summary in summaries])
        width = self._points.shape[1]

        asked = summaries[:: 1 + len(summaries) // _DEVICES_ASKED]
        evidence = [summary.evidence for summary in asked if summary.evidence]
        wanders = [each.wander for each in evidence if each.wander is not None]
        relations = [each.relations for each in evidence if each.relations is not None]
        self._wander = np.median(wanders, axis=0) if wanders else np.zeros(width)
        suddenness = np.median([each.suddenness for each in evidence], axis=0) if evidence else np.ones(width)
        self._smoothness = np.maximum(1 - suddenness / parameters.sudden, 0)
        # A channel that moves smoothly, as a temperature does, meets weather that no baseline has seen.
        self._wander = np.maximum(self._wander, parameters.least_wander * self._smoothness)
        self._relations = np.mean(relations, axis=0) if relations else np.eye(width)
        self._noise = noise_variance(np.median([summary.jitters for summary in asked], axis=0))
        usual_record = float(np.median([summary.weights.sum() for summary in asked]))
        self._record = max(usual_record, min(self._weights.sum(), _SHORTEST_RECORD))

        mean, variance = self._moments(np.flatnonzero(labels >= 0))
        spread = np.sqrt(variance)
        is_constant = spread <= 1e-9 * np.abs(mean)
        steps = np.median([summary.steps for summary in asked], axis=0)
        self._floor = np.maximum.reduce(
            [steps / 2, parameters.finest * spread, is_constant * (1e-3 * np.abs(mean) + 1e-9)]
        )
        self._unit = spread + self._floor

    def norms(self, label: int, mode: int, room: int) -> list[Norm]:
        """Return the norms of the prototypes with this label, in at most `room` bytes; or one norm, if that is more."""
        members = np.flatnonzero(self._labels == label)
        width = self._points.shape[1]
        is_related = width <= MOST_RELATED and norm_size(width, is_related=True) <= room
        supported = self._weights[members].sum() // (self._parameters.samples_a_channel * width)
        most = int(max(1, min(supported, _MOST_NORMS, room // norm_size(width, is_related))))
        _, mode_variance = self._moments(members)
        # The parts of a mode that is only noise would show relations, and expect values, that are not there.
        is_only_noise = (mode_variance <= _NOISE_DOUBT**2 * self._noise + self._floor**2).all()
        cells = bisect(self._points[members] / self._unit, 1 if is_only_noise else most)
        parts = [members[cells == cell] for cell in range(cells.max() + 1)]
        parts = [part for part in parts if self._weights[part].sum() >= _FEWEST_SAMPLES] or [members]
        return [self._norm(mode, part, mode_variance, is_related) for part in parts]

    def _moments(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = self._weights[members] / self._weights[members].sum()
        mean = shares @ self._points[members]
        return mean, shares @ ((self._points[members] - mean) ** 2 + self._variances[members])

    def _covariance(self, members: np.ndarray, offsets: np.ndarray, mode_variance: np.ndarray) -> np.ndarray:
        """Estimate a norm's covariance. Within a prototype, the channels are taken to relate as their changes do."""
        samples = self._weights[members].sum()
        shares = self._weights[members] / samples
        within = np.sqrt(shares @ self._variances[members])
        covariance = (offsets.T * shares) @ offsets + self._relations * np.outer(within, within)
        # Few samples show relations that are not there, and too little spread.
        doubt = min(1.0, self._parameters.ridge + 2 * len(within) / samples)
        own = (samples * covariance.diagonal() + _FEWEST_SAMPLES * mode_variance) / (samples + _FEWEST_SAMPLES)
        return (1 - doubt) * covariance + np.diag(doubt * own + self._floor**2)

    def _norm(self, mode: int, members: np.ndarray, mode_variance: np.ndarray, is_related: bool) -> Norm:
        parameters = self._parameters
        centre, _ = self._moments(members)
        offsets = self._points[members] - centre
        covariance = self._covariance(members, offsets, mode_variance)
        noise = np.minimum(self._noise, covariance.diagonal())
        # A short record of a slow signal shows only a little of where it goes. Changes of mode also look like
        # wander, so it counts only as far as the channel is slow within the mode.
        wander = self._wander * np.maximum(1 - _NOISE_DOUBT * self._noise / (mode_variance + 1e-100), 0)
        margins = (
            parameters.wander_margin * centre
        ) ** 2 + parameters.drift_margin**2 * self._smoothness * mode_variance
        covariance += np.diag(wander * margins)
        scale = np.sqrt(covariance.diagonal())
        correlation = covariance / np.outer(scale, scale) if is_related else np.eye(len(scale))
        precision = np.linalg.inv(correlation)
        sharpness = np.sqrt(np.abs(precision.diagonal()))  # 1 over the spread that the other channels leave
        rim = offsets[self._weights[members] >= _RIM_SAMPLES] / scale
        speed = parameters.wear_speed + parameters.wander_speed * np.sqrt(wander * mode_variance) / scale
        return Norm(
            mode=mode,
            samples=max(1.0, float(self._weights[members].sum())),
            centre=centre,
            scale=scale,
            band=self._band(noise / scale**2, rim),
            relation_band=self._band(noise / scale**2 * sharpness**2, rim @ precision / sharpness),
            tracking=speed / self._record,
            wanders=wander >= _WANDERS,
            correlation=correlation if is_related else None,
        )

    def _band(self, noise_share: np.ndarray, rim: np.ndarray) -> np.ndarray:
        parameters = self._parameters
        noise_share = np.minimum(noise_share, 1)
        slow = parameters.slow_sigmas**2 + 2 * np.log(len(noise_share))  # more channels give chance more tries
        smoothed_noise = parameters.noise_sigmas**2 * _NOISE_LEFT
        band = np.sqrt((1 - noise_share) * slow + noise_share * smoothed_noise)
        # Prototypes at the rim of mere noise are lone samples, which smoothing pulls in.
        reach = np.abs(rim).max(axis=0, initial=0) * np.sqrt(1 - noise_share * (1 - _NOISE_LEFT))
        return np.maximum(band, parameters.rim * reach).clip(max=_LARGEST_BAND)


def taught_norm(like: Norm, centre: np.ndarray, spread: np.ndarray) -> Norm:
    """Return a norm for readings that the user has called normal, shaped like one of their mode."""
    band = np.maximum(like.band, DEFAULTS.slow_sigmas + 1)
    return like._replace(
        centre=centre, scale=np.maximum(like.scale, spread), band=band, relation_band=band, correlation=None
    )
