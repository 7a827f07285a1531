"""The baselines that `check` judges by. Each goes through its wire format, as a gateway would get it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.baseline import Baseline, decode_baseline, encode_baseline
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE
from modeswarm_edge.protocol.model import encode_model
from modeswarm_host.alarms.norms import ROOM, NormMaker, is_too_short
from modeswarm_host.alarms.parameters import DEFAULTS, Parameters
from modeswarm_host.alarms.rhythm import rhythm_of
from modeswarm_host.counting.grouping import OUTLIER
from modeswarm_host.fleet.accepting import baseline_of
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.stays import Stays


class Baselines:
    """Every mode of the group is accepted. A device with enough samples of its own is judged by those alone."""

    def __init__(self, group: Group, parameters: Parameters = DEFAULTS) -> None:
        assert group.result
        self._group = group
        self._result = result = group.result
        self._parameters = parameters
        self._histories: Mapping[str, Stays] = {}
        self._labels = np.split(result.count.of_prototypes, np.cumsum([len(s.weights) for s in result.summaries])[:-1])
        self._of_fleet: Baseline | None = None
        self._with_prototypes = {
            group.mode_ids[label] for label in set(result.count.of_prototypes.tolist()) - {OUTLIER}
        }
        for mode in group.registry.current:
            mode.baseline = mode.shown_shape.outline.core() if mode.id in self._with_prototypes else None
            mode.inherits_acceptance = not mode.baseline
        model = group.model_to_send()
        assert model
        _checked(encode_model(model))
        self.model = model.as_received()

    def take_histories(self, histories: Mapping[str, Stays]) -> None:
        """The devices' stays in the good recordings, which set the limits in time."""
        self._histories = histories
        self._of_fleet = None

    def is_own(self, device: str) -> bool:
        row = self._result.device_rows.get(device)
        if row is None or not (self._labels[row] >= 0).any():
            return False
        return not is_too_short(self._result.summaries[row].weights.sum(), len(self.model.channels))

    def of(self, device: str) -> Baseline:
        if self.is_own(device):
            return self._of_devices([device])
        self._of_fleet = self._of_fleet or self._of_devices(list(self._result.device_rows))
        return self._of_fleet

    def _of_devices(self, devices: Sequence[str]) -> Baseline:
        rows = [self._result.device_rows[device] for device in devices]
        labels = np.concatenate([self._labels[row] for row in rows])
        maker = NormMaker([self._result.summaries[row] for row in rows], labels, self._parameters)
        modes = {label: self._group.mode_ids[label] for label in np.unique(labels[labels >= 0]).tolist()}
        histories = [self._histories[device] for device in devices if device in self._histories]
        baseline = replace(
            baseline_of(self._group.registry),
            norms=[norm for label, mode in modes.items() for norm in maker.norms(label, mode, ROOM // len(modes))],
            unaccepted=tuple(sorted(self._with_prototypes - set(modes.values()))),
            rhythms={
                mode: rhythm for mode in modes.values() if (rhythm := rhythm_of(mode, histories, self._parameters))
            },
        )
        return decode_baseline(_checked(encode_baseline(baseline)))


def _checked(message: bytes) -> bytes:
    if len(message) > LARGEST_MESSAGE:
        raise Refusal("the baseline is too large for a gateway; pick fewer channels with --channel")
    return message
