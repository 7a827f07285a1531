"""Takes a channel that the machines have gained into a group whose modes the user has named or accepted.

The channel is ignored at first, so no reading changes its mode. Rules and limits can use it at once. A mode's normal
range in it is open until the user accepts that mode again.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.baseline import Baseline, Norm, decode_baseline, encode_baseline
from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_host.fleet.kept import filled
from modeswarm_host.fleet.modes import ModeRegistry
from modeswarm_host.fleet.shapes import Outline, Shape

_OPEN_RANGE = 1e6  # times the channel's largest reading


def added_to_all(known: Sequence[Channel], devices: Iterable[Sequence[Channel]]) -> tuple[Channel, ...]:
    """Return the further channels that every device has, of those devices that have all the known ones."""
    added: tuple[Channel, ...] | None = None
    for channels in devices:
        if places := places_of(known, channels):
            own = tuple(each for place, each in enumerate(channels) if place not in places)
            if not (added := own if added is None else tuple(each for each in added if places_of([each], own))):
                break
    return added or ()


class Widening:
    """Gives all that is known of a group's modes the added channels, which stand last in `channels`.

    `shapes` are those of the first count on these channels.
    """

    def __init__(self, channels: tuple[Channel, ...], added: int, shapes: Sequence[Shape]) -> None:
        self._channels = channels
        self._donors = np.vstack([shape.outline.centres for shape in shapes])
        self._open = _OPEN_RANGE * (1 + np.abs(self._donors[:, -added:]).max(axis=0))

    def widen(self, registry: ModeRegistry) -> None:
        for mode in registry.comparable:
            centre, spread, share = mode.shape.centre, mode.shape.spread, mode.shape.share
            mode.shape = Shape(
                self._centre(centre), np.r_[spread, self._open], share, self._outline(mode.shape.outline)
            )
            mode.baseline, mode.taught, mode.named_at = (
                each and self._outline(each) for each in (mode.baseline, mode.taught, mode.named_at)
            )
            mode.norms = list(map(self._norm, mode.norms))
            mode.channels = self._channels
        registry.lessons = {key: list(map(self._lesson, alarms)) for key, alarms in registry.lessons.items()}
        registry.labelling = registry.labelling and registry.labelling.with_channels(self._channels)
        registry.channels = self._channels

    def own_norms(self, message: bytes) -> bytes:
        own = decode_baseline(message)
        if own.channels != self._channels[: -len(self._open)]:
            return message
        return encode_baseline(Baseline(self._channels, list(map(self._norm, own.norms))))

    def _centres(self, centres: np.ndarray) -> np.ndarray:
        return filled(np.c_[centres, np.full((len(centres), len(self._open)), np.nan)], self._donors)

    def _centre(self, centre: Sequence[float] | np.ndarray) -> np.ndarray:
        return self._centres(np.array([centre]))[0]

    def _outline(self, outline: Outline) -> Outline:
        spreads = np.c_[outline.spreads, np.tile(self._open, (len(outline.spreads), 1))]
        return Outline(self._centres(outline.centres), spreads, outline.shares)

    def _norm(self, norm: Norm) -> Norm:
        ones, correlation = np.ones(len(self._open)), norm.correlation
        if correlation is not None:
            correlation = np.pad(correlation, (0, len(ones)))
            np.fill_diagonal(correlation[-len(ones) :, -len(ones) :], 1)
        return norm._replace(
            centre=self._centre(norm.centre),
            scale=np.r_[norm.scale, self._open],
            band=np.r_[norm.band, ones],
            relation_band=np.r_[norm.relation_band, ones],
            tracking=np.r_[norm.tracking, 0 * ones],
            wanders=np.r_[norm.wanders, ones > 0],
            correlation=correlation,
        )

    def _lesson(self, alarm: Alarm) -> Alarm:
        if len(alarm.centre) + len(self._open) != len(self._channels):
            return alarm
        centre, spread = self._centre(alarm.centre), np.r_[alarm.spread, self._open]
        return replace(alarm, centre=centre.tolist(), spread=spread.tolist())
