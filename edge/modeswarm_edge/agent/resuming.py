"""Whether learning goes on from a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass

from modeswarm_edge.agent.checkpoint import LearnerShape
from modeswarm_edge.protocol.channels import Channel, order_of


@dataclass(frozen=True)
class Resume:
    channels: tuple[Channel, ...]  # in the order and spelling that were learned, but with today's units


@dataclass(frozen=True)
class StartAfresh:
    why: str


def decide(
    *, learned: Sequence[Channel], learned_shape: LearnerShape, found: Sequence[Channel], shape: LearnerShape
) -> Resume | StartAfresh:
    order = order_of(learned, found)
    if order is None:
        return StartAfresh(f"channels changed from {', '.join(map(str, learned))} to {', '.join(map(str, found))}")
    if shape != learned_shape:
        return StartAfresh("the learner's settings changed")
    return Resume(tuple(old._replace(unit=found[place].unit) for old, place in zip(learned, order, strict=True)))
