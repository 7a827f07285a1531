"""A device's messages as the host keeps them: as they came, which takes a quarter of the memory of their arrays."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge.judging.recognise import unfamiliarity
from modeswarm_edge.kernels.distances import nearest_of
from modeswarm_edge.protocol.channels import Channel, places_of, renamed, shared_places, widened
from modeswarm_edge.protocol.evidence import EvidenceMessage, decode_evidence
from modeswarm_edge.protocol.snapshot import Snapshot, Stamp, decode_snapshot
from modeswarm_edge.protocol.summary import Evidence, Summary
from modeswarm_host.fleet.result import durations

_WEIGHT_OF_A_GUESS = 1e-3


class KeptEvidence(NamedTuple):
    stamp: Stamp
    shape: tuple[int, ...]  # of its snapshot's prototypes
    payload: bytes

    @staticmethod
    def of(message: EvidenceMessage, payload: bytes) -> "KeptEvidence":
        return KeptEvidence(message.stamp, (len(message.evidence.seconds), len(message.evidence.suddenness)), payload)

    @property
    def evidence(self) -> Evidence:
        return decode_evidence(self.payload).evidence


class KeptSnapshot(NamedTuple):
    stamp: Stamp
    samples: int
    channels: tuple[Channel, ...]
    shape: tuple[int, ...]
    payload: bytes
    kept_evidence: KeptEvidence | None = None
    parts: tuple["KeptSnapshot", ...] = ()  # if it stands for several of one device's

    @staticmethod
    def of(snapshot: Snapshot, payload: bytes) -> "KeptSnapshot":
        shape = snapshot.summary.prototypes.shape
        return KeptSnapshot(snapshot.stamp, snapshot.samples, snapshot.channels, shape, payload)

    @staticmethod
    def decoded(snapshot: bytes, evidence: bytes | None) -> "KeptSnapshot":
        kept = KeptSnapshot.of(decode_snapshot(snapshot), snapshot)
        return kept.with_evidence(KeptEvidence.of(decode_evidence(evidence), evidence) if evidence else None) or kept

    @property
    def summary(self) -> Summary:
        """The summary, which is decoded each time."""
        return self.summary_among(peers=())

    def summary_among(self, peers: Sequence["KeptSnapshot"], ignored: Collection[str] = ()) -> Summary:
        """Return its summary. Where a part lacks a channel, the peers help to guess its values."""
        if self.parts:
            return _joined(self.parts, self.channels, peers, ignored)
        summary = decode_snapshot(self.payload).summary
        return summary._replace(evidence=self.kept_evidence.evidence) if self.kept_evidence else summary

    def with_evidence(self, evidence: KeptEvidence | None) -> "KeptSnapshot | None":
        """Return None unless the evidence is this snapshot's."""
        is_own = evidence and (evidence.stamp, evidence.shape) == (self.stamp, self.shape)
        return self._replace(kept_evidence=evidence) if is_own else None

    def with_aliases(self, aliases: Mapping[str, str]) -> "KeptSnapshot":
        channels = renamed(self.channels, aliases)
        return self if channels == self.channels else self._replace(channels=channels)


def together(parts: Sequence[KeptSnapshot], settled: Sequence[Channel] = ()) -> KeptSnapshot:
    """Return one snapshot for all that a device has shown. The first part has its latest sample.

    The channels are those of a part that has all the `settled` ones, or else those of the heaviest part that has
    something in common with the first. A part that has none of them is left out.
    """
    if len(parts) == 1:
        return parts[0]
    fitting = [part for part in parts if settled and places_of(settled, part.channels)]
    related = [part for part in parts if shared_places(parts[0].channels, part.channels)]
    lead = min(fitting, key=lambda part: len(part.channels)) if fitting else max(related, key=lambda part: part.samples)
    joined = tuple(part for part in parts if shared_places(lead.channels, part.channels))
    return parts[0]._replace(channels=lead.channels, parts=joined)


def filled(points: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Give each point, in place of NaN, the values of the donor that is nearest in the channels that the point has."""
    scale, is_known = donors.std(axis=0) + 1e-9 * np.abs(donors).max(axis=0) + 1e-30, ~np.isnan(points)
    nearest = np.zeros(len(points), int)
    for known in np.unique(is_known, axis=0):
        rows = (is_known == known).all(axis=1)
        nearest[rows] = nearest_of((points[rows] / scale)[:, known], (donors / scale)[:, known])
    return np.where(is_known, points, donors[nearest])


def on_channels(part: KeptSnapshot, channels: Sequence[Channel], whole: Summary) -> Summary:
    """Return its summary on these channels. What it lacks is taken from the `whole` one, where that is most alike."""
    places, summary = shared_places(channels, part.channels), part.summary
    if len(places) == len(channels):
        return summary.of_channels(list(places.values()))
    points, spreads = (widened(each, places, len(channels)) for each in (summary.prototypes, summary.spreads))
    spreads = np.where(np.isnan(spreads), np.average(whole.spreads, axis=0, weights=whole.weights), spreads)
    evidence = None
    if summary.evidence and (habits := whole.evidence):
        evidence = summary.evidence._replace(
            suddenness=habits.suddenness, wander=habits.wander, relations=habits.relations
        )
    return summary._replace(
        prototypes=filled(points, whole.prototypes),
        spreads=spreads,
        jitters=whole.jitters,
        steps=whole.steps,
        evidence=evidence,
    )


def _beside(part: KeptSnapshot, channels: Sequence[Channel], whole: Summary, ignored: Collection[str]) -> Summary:
    """Return its summary on these channels.

    Guessed values must not reshape a mode. So only what is new keeps its weight, unless the guesses are all `ignored`.
    """
    summary, known = on_channels(part, channels, whole), list(shared_places(channels, part.channels))
    if all(place in known or channel.key in ignored for place, channel in enumerate(channels)):
        return summary
    reach = np.maximum(whole.spreads, whole.jitters)[:, known]
    is_new = unfamiliarity(summary.prototypes[:, known], whole.prototypes[:, known], reach) > 1
    factors = np.where(is_new, 1, _WEIGHT_OF_A_GUESS)
    evidence = summary.evidence._replace(seconds=summary.evidence.seconds * factors) if summary.evidence else None
    return summary._replace(weights=summary.weights * factors, evidence=evidence)


def _joined(
    parts: Sequence[KeptSnapshot], channels: Sequence[Channel], peers: Sequence[KeptSnapshot], ignored: Collection[str]
) -> Summary:
    """Return the prototypes of all. The channels' habits are those of the heaviest part that has every channel.

    If no part has, they are a peer's.
    """
    whole = {part: places for part in parts if (places := places_of(channels, part.channels))}
    others = [part for each in (*parts, *peers) for part in each.parts or [each]]
    has_all = len(whole) == len(parts)
    whole = whole or {part: places for part in others if (places := places_of(channels, part.channels))}
    heaviest = max(whole, key=lambda part: part.samples)
    habits = heaviest.summary.of_channels(whole[heaviest])
    donors = habits
    if not has_all:
        known = [part.summary.of_channels(places) for part in others if (places := places_of(channels, part.channels))]
        donors = habits._replace(**_stacked(known))
    summaries = [habits if part is heaviest else _beside(part, channels, donors, ignored) for part in parts]
    evidence = habits.evidence
    if evidence:
        offsets = np.cumsum([0, *(len(each.weights) for each in summaries)])
        hops = [(each.evidence, offset) for each, offset in zip(summaries, offsets, strict=False) if each.evidence]
        evidence = evidence._replace(
            seconds=durations(summaries),
            hop_pairs=np.vstack([own.hop_pairs.astype(int) + offset for own, offset in hops]),
            hop_counts=np.concatenate([own.hop_counts for own, _ in hops]),
        )
    return habits._replace(**_stacked(summaries), current=summaries[0].current, evidence=evidence)


def _stacked(summaries: Sequence[Summary]) -> dict[str, Any]:
    names = "prototypes", "spreads", "weights", "leaps"
    return {name: np.concatenate([getattr(each, name) for each in summaries]) for name in names}
