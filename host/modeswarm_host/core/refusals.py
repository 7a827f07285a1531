"""The messages that a host has refused, for its page and its log."""

import logging

from modeswarm_edge.protocol import topics
from modeswarm_host.ingest.messages import Refused

log = logging.getLogger(__name__)

_SHOWN = 20


class Refusals:
    def __init__(self) -> None:
        self.count = 0
        self.latest: dict[topics.Address, str] = {}  # why each was refused

    def note(self, refused: Refused) -> None:
        """Count a refused message. After the first few, ever fewer are logged."""
        self.count += 1
        if self.count <= _SHOWN or self.count.bit_count() == 1:
            log.warning("refused from %r (%d so far): %s", refused.address.device, self.count, refused.why)
        self.latest = dict([*self.latest.items(), (refused.address, refused.why)][-_SHOWN:])
