"""One configured source, and the agents of the devices that it turns out to hold. It is told the time."""

import logging
import math
from collections.abc import Iterable
from functools import partial

import msgspec

from modeswarm_edge import config
from modeswarm_edge.agent.agent import Agent
from modeswarm_edge.agent.gateway import Gateway
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.roles import Told
from modeswarm_edge.rows.block import Block
from modeswarm_edge.sources.notices import Announcer, announcements
from modeswarm_edge.sources.source import Source, SourceMemory
from modeswarm_edge.sources.transport import NOTHING, Batch, Transport

log = logging.getLogger(__name__)

RETRY_SECONDS = 60.0  # after which a source that failed, or a device that was left out, gets another try


class Feed:
    """A transport that is parted has a Source for each device. One Source may also be parted by a field."""

    def __init__(self, settings: config.Config, gateway: Gateway) -> None:
        assert settings.source.address
        self.address = settings.source.address
        self.settings = settings
        self.agents: dict[str, Agent] = {}  # by device
        self.sources: dict[str, Source] = {}  # by part; under "" unless the transport is parted
        self._gateway = gateway
        self._announcer = Announcer()
        self._refused_at: dict[str, float] = {}  # by device
        self._refusals = 0
        self._now = 0.0
        self._plan: Plan | None = None
        self._told_by_plan = Told()
        gateway.join(settings.group)

    @property
    def is_delivered(self) -> bool:
        """Whether the host has the hours of all its samples."""
        return not any(any(agent.reporter.courier.undelivered()) for agent in self.agents.values())

    def open(self, transport: Transport, now: float) -> None:
        """Begin to read this transport, which may replace one that has failed."""
        self._transport = transport
        self._now = now
        self.sources = {}
        if transport.is_parted:
            for part in transport.known_parts:
                self._source_of(part)
        elif self.settings.source.device_by:
            # A group's devices share their channels, so any of them tells which were learned.
            folder = self._gateway.folder.any_device_of(self.settings.group)
            checkpoint = folder and folder.load()
            self._add_source("", checkpoint.source if checkpoint else None)
        else:
            self._add_own_source("", self._agent(self.settings.id or self._gateway.name))

    def heed_plan(self) -> None:
        """Tell the sources that have not been read yet what the group says of their fields."""
        for source in (each for each in self.sources.values() if not each.schema):
            source.take_told(self._told())

    def prepare(self) -> None:
        """Find a file's layout. That may take long, so the reader's thread calls it."""
        if "" in self.sources:
            self.sources[""].prepare()

    def take(self, batch: Batch, arrival: float, now: float) -> None:
        self._now = now
        if source := self._source_of(batch.device):
            if (told := self._told()) != source.told and (schema := source.take_told(told)):
                self._learn(source, source.finish(arrival))
                for track in source.tracks:
                    self.agents[self._name(source.part, track)].pause()
                source.start_again(schema)
            self._learn(source, source.take(batch, arrival))

    def pass_time(self, now: float) -> None:
        self._now = now
        for source in list(self.sources.values()):
            if source.transport.is_live:
                self._learn(source, source.take(NOTHING, now))

    def announce(self, now: float) -> None:
        self._announcer.announce_at_times(self.sources.values(), now)

    def finish(self, now: float, was_stopped: bool) -> None:
        self._now = now
        for source in list(self.sources.values()):
            if was_stopped:
                source.end()
            self._learn(source, source.finish(now))
            self._announcer.say(announcements(source, with_final_counts=True))
        for agent in self.agents.values():
            agent.finish(now)

    def _learn(self, source: Source, blocks: Iterable[Block]) -> None:
        try:
            for block in blocks:
                self.agents[self._name(source.part, block.device)].learn(block, self._now)
        except Refusal as error:
            if not source.part:
                raise
            del self.sources[source.part]  # one odd device must not stop the others
            self.agents[source.part].refusal = str(error)
            self._refuse(source.part, error)

    def _told(self) -> Told:
        """Return what the group says of its fields. All the agents follow the same plan."""
        plan = next(iter(self.agents.values())).reporter.following.plan if self.agents else None
        if plan is not self._plan:
            self._plan, self._told_by_plan = plan, plan.told.beside(plan.model.channels) if plan else Told()
        return self._told_by_plan

    def _name(self, part: str, track: str) -> str:
        return part or track or self.settings.id or self._gateway.name

    def _agent(self, device: str) -> Agent:
        if device not in self.agents:
            self.agents[device] = self._gateway.take_up(self.settings, device, self._now)
        return self.agents[device]

    def _source_of(self, part: str) -> Source | None:
        if part not in self.sources and self._now - self._refused_at.get(part, -math.inf) >= RETRY_SECONDS:
            try:
                self._add_own_source(part, self._agent(part))
            except Refusal as error:
                self._refuse(part, error)
        return self.sources.get(part)

    def _add_own_source(self, part: str, agent: Agent) -> None:
        agent.pause()
        agent.listen_to(self._add_source(part, agent.memory))

    def _add_source(self, part: str, memory: SourceMemory | None) -> Source:
        settings = msgspec.structs.replace(self.settings.source, device_by=None) if part else self.settings.source
        recall = partial(self._recall, part)
        self.sources[part] = Source(
            self.address,
            settings,
            memory,
            transport=self._transport,
            part=part,
            recall=recall,
            told=self._told(),
            is_one_of_many=not self._gateway.is_one_device,
        )
        return self.sources[part]

    def _recall(self, part: str, track: str) -> SourceMemory | None:
        try:
            agent = self._agent(self._name(part, track))
        except Refusal as error:
            self._refuse(track, error)
            return None
        agent.pause()
        if track:
            agent.listen_to(self.sources[part], track)
        return agent.begin()

    def _refuse(self, device: str, error: Refusal) -> None:
        if device not in self._refused_at:
            self._refusals += 1
            if self._refusals <= 10 or self._refusals.bit_count() == 1:
                log.warning(
                    "%s: the device %r is left out (%d so far): %s", self.address, device[:100], self._refusals, error
                )
        if device in self._refused_at or len(self._refused_at) < self.settings.most_devices:
            self._refused_at[device] = self._now
