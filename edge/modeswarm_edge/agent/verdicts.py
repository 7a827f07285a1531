"""The gateway's own word on its samples, by the latest fleet model."""

import logging
from collections.abc import Sequence

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.recognise import Judge
from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_edge.protocol.model import NO_MODE, FleetModel, decode_model
from modeswarm_edge.protocol.status import GatewayVerdict

log = logging.getLogger(__name__)


class Verdicts:
    def __init__(self) -> None:
        self._model: FleetModel | None = None
        self._judge = Judge()
        self._last: GatewayVerdict | None = None

    def take_model(self, message: bytes) -> bool:
        """False if it is refused; the last one then stands."""
        try:
            self._model = decode_model(message)
        except Refusal as error:
            log.warning("%s", error)
            return False
        return True

    def changed_verdict(self, samples: np.ndarray, channels: Sequence[Channel]) -> GatewayVerdict | None:
        """The verdict after these samples, if it differs from the last in more than its score."""
        model, judge, last = self._model, self._judge, self._last
        places = model and places_of(model.channels, channels)
        if not model or not places or not len(samples):
            return None
        judge.see(samples[:, places], model)
        mode = judge.mode if judge.mode in model.names else NO_MODE
        name = model.names.get(mode, "none")
        if last and (last.mode, last.name, last.unfamiliar) == (mode, name, judge.unfamiliar):
            return None
        if judge.unfamiliar != bool(last and last.unfamiliar):
            log.info("the readings are %s", "unfamiliar" if judge.unfamiliar else "familiar again")
        self._last = GatewayVerdict(mode=mode, unfamiliar=judge.unfamiliar, name=name, score=round(judge.score, 2))
        return self._last
