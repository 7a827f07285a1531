"""A gateway's agents, and the one link to the broker that they share. It has no thread, and is told the time."""

import logging
import math
import queue
import secrets
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.agent.agent import Agent
from modeswarm_edge.agent.courier import Slots
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.uplink import Uplink
from modeswarm_edge.archive.store import LOG_SECONDS, Store
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.plan import Halves, Plan
from modeswarm_edge.protocol.status import Health, Status, encode_json
from modeswarm_edge.protocol.version import VERSION

log = logging.getLogger(__name__)

_MOST_WAITING = 20_000  # messages; the gateway takes them several times a second
# So many are written in one checkpoint_interval. More devices wait longer, which spares an SD card.
_CHECKPOINTS_AN_INTERVAL = 10
_JOURNALS_AN_INTERVAL = 50
_UNHEARD_SECONDS = 30.0  # after the start, from which a stored device that has sent nothing works on its past


class _Connected:
    pass


@dataclass
class _Group:
    halves: Halves = field(default_factory=Halves)
    latest: tuple[Plan, bytes] | None = None  # plan on the broker
    slots: Slots = field(default_factory=set)


class Gateway:
    """Shares one link and one store among its devices' agents.

    With `is_one_device`, the gateway's id and state folder are that device's.

    A connection has one last will. With several devices it is the gateway's own, and their statuses point to it.
    """

    def __init__(
        self,
        settings: config.Config,
        folder: StateFolder,
        is_one_device: bool,
        now: float,
        link_class: Callable[..., Link] = Link,
    ) -> None:
        self.name = settings.id or folder.device_id()
        self.folder = folder
        self.agents: dict[tuple[str, str], Agent] = {}  # by group and device
        self.store = Store(folder.path, settings.archive_mb)
        self.wake = threading.Event()  # is set whenever something has come
        self._settings = settings
        self.is_one_device = is_one_device
        self._listeners: dict[str, Agent] = {}  # by topic
        self._groups: dict[str, _Group] = {}
        self._unheard: set[Agent] = set()  # that no source has
        self._unheard_at = math.inf if is_one_device else now + _UNHEARD_SECONDS
        self._answering: dict[Agent, None] = {}
        self._inbox: queue.SimpleQueue[Message | _Connected] = queue.SimpleQueue()
        self._checkpoints_at = self._journals_at = self._logged_at = now
        self._status = Status(online=True, health=Health.OK, instance=secrets.token_hex(4), version=VERSION)
        own_status = topics.of_device(settings.group, self.name, topics.STATUS)
        self._will_topic = own_status if is_one_device else topics.of_gateway(self.name)
        self._will = encode_json(replace(self._status, online=False, health=Health.OFFLINE))
        self.link = link_class(
            settings.broker,
            [topics.RESEND, *[self._will_topic] * (not is_one_device)],
            receive=self._enqueue,
            on_connect=lambda: self._inbox.put(_Connected()),
            will=Message(self._will_topic, self._will, retained=True),
        )
        self._say_online()
        if folder.begin_run():
            log.warning("the last run was broken off; what it had not saved is lost, and shows as unknown time")

    def join(self, group: str) -> None:
        if group not in self._groups:
            self._groups[group] = _Group()
            for kind in topics.FROM_HOST:
                self.link.subscribe(topics.of_host(group, kind))

    def take_up(self, settings: config.Config, device: str, now: float) -> Agent:
        """Return the agent of a device. `settings` are those of its source, whose group has been joined."""
        group = settings.group
        if (agent := self.agents.get((group, device))) and agent not in self._unheard:
            raise Refusal(f'two sources have a device "{device}" of the group "{group}"; give one another id or group')
        if len(self.agents) - len(self._unheard) >= self._settings.most_devices:
            raise Refusal(f"the gateway is at its limit of {self._settings.most_devices} devices; raise most_devices")
        if not agent:
            return self._new_agent(settings, device, now, is_dormant=False)
        self._unheard.remove(agent)
        agent.join_source(settings, now)
        return agent

    def _take_up_unheard(self, now: float) -> Iterator[None]:
        """Make agents for the stored devices that are silent. They still have hours to deliver, and edits to follow."""
        self._unheard_at = math.inf
        for group in list(self._groups):
            for device in self.folder.devices_of(group):
                if (group, device) not in self.agents and len(self.agents) < self._settings.most_devices:
                    try:
                        self._unheard.add(self._new_agent(replace(self._settings, group=group), device, now, True))
                    except Refusal as error:
                        log.warning("the past of %r is left as it is: %s", device, error)
                    yield

    def _new_agent(self, settings: config.Config, device: str, now: float, is_dormant: bool) -> Agent:
        group = settings.group
        folder = self.folder if self.is_one_device else self.folder.of_device(group, device)
        status = replace(
            self._status, gateway="" if self.is_one_device else self.name, timezone=settings.source.timezone or ""
        )
        status = replace(status, has_readings=settings.publish.readings, home_assistant=settings.publish.home_assistant)
        uplink = Uplink(self.link, settings, device, status, is_dormant)
        agent = self.agents[group, device] = Agent(settings, folder, uplink, self.store, self._groups[group].slots, now)
        self._listeners |= dict.fromkeys(agent.uplink.topics, agent)
        if latest := self._groups[group].latest:
            agent.reporter.take_plan(*latest, now)
        log.info('device "%s" of group "%s"; state in %s', device, group, folder.path)
        return agent

    def take_messages(self, now: float) -> Iterator[None]:
        """Hand the broker's messages to the agents, a step at a time.

        A thousand agents need seconds to take a new plan, so the caller may read the sources between the steps.
        """
        while not self._inbox.empty():
            arrival = self._inbox.get()
            if isinstance(arrival, _Connected):
                self._say_online()
                for agent in self.agents.values():
                    agent.uplink.repeat_all()
            else:
                yield from self._take(arrival, now)
                yield

    def answer_questions(self) -> Iterator[None]:
        """Take a step of each answer that is being worked out."""
        for agent in list(self._answering):
            agent.work_on_answer()
            if agent.answer:
                self.wake.set()
            else:
                del self._answering[agent]
            yield

    def tend(self, now: float, system_time: float) -> Iterator[None]:
        """Take a step for each agent and chore, since their writes take seconds too."""
        yield from self.take_messages(now)
        if now >= self._unheard_at:
            yield from self._take_up_unheard(now)
        agents = list(self.agents.values())
        for agent in agents:
            agent.tend(now, system_time)
            yield
        if now - self._logged_at >= min(LOG_SECONDS, self._settings.checkpoint_interval):
            self._logged_at = now
            self.store.save()
            yield from self.store.tidy()
        if now - self._journals_at >= self._pause(_JOURNALS_AN_INTERVAL):
            self._journals_at = now
            for agent in agents:
                agent.reporter.save(now)
                yield
        if now - self._checkpoints_at >= self._pause(_CHECKPOINTS_AN_INTERVAL):
            self._checkpoints_at = now
            for agent in agents:
                agent.save(now)
                yield

    def close(self, now: float) -> None:
        for agent in self.agents.values():
            agent.save(now)
        self.store.close()
        self.folder.end_run()
        self._status = replace(self._status, online=False)
        if not self.is_one_device or any(
            agent.uplink.status.online and not agent.uplink.is_dormant for agent in self.agents.values()
        ):
            self.link.send(self._will_topic, self._will)

    def _pause(self, writes_an_interval: int) -> float:
        return self._settings.checkpoint_interval * max(1, math.ceil(len(self.agents) / writes_an_interval))

    def _enqueue(self, message: Message) -> None:
        if self._inbox.qsize() < _MOST_WAITING:
            self._inbox.put(message)
            self.wake.set()

    def _say_online(self) -> None:
        if not self.is_one_device and self._status.online:
            self.link.send(self._will_topic, encode_json(self._status))

    def _take(self, message: Message, now: float) -> Iterator[None]:
        if message.topic in self._listeners:
            (agent := self._listeners[message.topic]).take(message, now)
            self._answering |= {agent: None} if agent.answer else {}
        elif message.topic == topics.RESEND:
            self._say_online()
            for agent in self.agents.values():
                agent.answer_host(now)
        elif message.topic == self._will_topic:
            if not message.retained and b'"online": false' in message.payload:  # the late will of an earlier connection
                self._say_online()
        else:
            group, _, kind = topics.parse(message.topic)
            yield from self._take_plan(group, kind, message.payload, now)

    def _take_plan(self, name: str, kind: str, payload: bytes, now: float) -> Iterator[None]:
        group, agents = self._groups[name], [agent for (own, _), agent in self.agents.items() if own == name]
        if not payload and kind == topics.PLAN:
            group.latest = None
            for agent in agents:
                agent.reporter.following.withdraw()
            return
        try:
            whole = group.halves.take(topics.FROM_HOST.index(kind), payload)
        except Refusal as error:
            log.warning("%s, so the last one stands", error)
            return
        if whole:
            group.latest = whole
            for agent in agents:
                agent.reporter.take_plan(*whole, now)
                yield
