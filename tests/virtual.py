"""A real gateway and a real host on a virtual clock and broker, for what takes days or needs exact faults."""

import functools
import random
from collections import Counter
from dataclasses import replace

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent.feed import Feed
from modeswarm_edge.agent.gateway import Gateway
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.parsing.table import Lines
from modeswarm_edge.sources.addresses import open_transport
from modeswarm_host.core import edits
from modeswarm_host.counting.settings import Rule
from modeswarm_host.storage.alarms import Wanted
from simulation.machines import Server, Wire
from simulation.network import Broker, VirtualLink

NOON = 1_772_452_800.0


class MeteredBroker(Broker):
    def __init__(self):
        super().__init__(random.Random(0))
        self.bytes = Counter()  # by the kind of topic

    def publish(self, topic, payload, retain):
        self.bytes[topic.rpartition("/")[2]] += len(payload)
        super().publish(topic, payload, retain)


class VirtualSite:
    """The gateway's clocks are off by `clock_error`. Its lines are JSON, with no times of their own."""

    def __init__(self, folder, clock_error=0.0, **settings):
        self.folder, self.now, self.clock_error, self.broker = folder, NOON, clock_error, MeteredBroker()
        self.settings = config.load(**{"id": "pump", "source__address": "wire", "source__silence": 1e6} | settings)
        self.host, self.is_cut_off = Server(folder / "host", self.broker), False
        self.host.boot(self.now)
        self.boot()

    def close(self):
        self.host.lose_power()

    def boot(self, transport=None):
        """Call it again for a power cut."""
        if hasattr(self, "gateway"):
            self.gateway.link.drop()
        link, is_alone = functools.partial(VirtualLink, self.broker), not self.settings.source.device_by
        self.gateway = Gateway(self.settings, StateFolder(self.folder / "gateway"), is_alone, self._steady, link)
        self.feed = Feed(self.settings, self.gateway)
        self._transport = transport or Wire()
        self.feed.open(self._transport, self._steady)

    @property
    def _steady(self):
        return self.now + self.clock_error

    def hear(self, records, seconds=60, talks_every=30):
        """Give the gateway a line every so many seconds."""
        for number, record in enumerate(records):
            self.now = self.heard_at = self.now + seconds
            self.feed.take(Lines([repr(record).replace("'", '"')]), self._steady, self._steady)
            if number % talks_every == 0:
                self.talk()

    def read_file(self):
        """Start the gateway anew on its file, as `run FILE` does, and let it finish."""
        self.gateway.close(self._steady)
        self.boot(open_transport(self.settings.source.address, self.settings.source, may_grow=True))
        self.feed.prepare()
        for batch in self._transport.batches():
            self.feed.take(batch, self._steady, self._steady)
        self.feed.finish(self._steady, was_stopped=False)
        self.talk(turns=3)
        self.settle()

    def talk(self, turns=1):
        for _ in range(turns):
            list(self.gateway.tend(self._steady, self._steady))
            self.gateway.link.drop() if self.is_cut_off else self.gateway.link.work()
            self.host.work(self.now)
            list(self.gateway.take_messages(self._steady))

    def settle(self):
        if self.host.group and self.host.group.needs_recount:
            self.recount()
        self.host.state.ask_everyone()
        for _ in range(8):
            self.now += 6
            self.talk(turns=3)

    def recount(self):
        self.host.state.finish_count(self.host.group, self.host.group.start_count().run(), 0, self.now)

    def tell(self, rules, **more):
        told = tuple(Rule(*each) for each in rules.items())
        edits.tell_knowledge(self.host.state, "default", lambda old: replace(old, rules=told, **more))
        self.settle()

    def accept_all(self):
        for mode in self.host.group.registry.current:
            edits.edit_mode(self.host.state, "default", mode.id, accepted=True)
        self.settle()

    def stays(self, device="pump"):
        return self.host.state.hours.stays(self.host.group, device, 0, np.inf)

    def totals(self, figure="seconds", device="pump"):
        stays, title_of = self.stays(device), self.host.group.registry.title_of
        return {title_of(mode): getattr(stays, figure)[stays.mode == mode].sum() for mode in set(stays.mode.tolist())}

    def alarms(self):
        return self.host.state.database.alarms.latest("default", Wanted(), 10_000)
