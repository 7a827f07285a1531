"""A gateway's agents, and the one link to the broker that they share. It has no thread, and is told the time."""

import logging
import math
import queue
import secrets
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.agent.agent import Agent
from modeswarm_edge.agent.backlog import Room
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.uplink import Uplink
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.status import Health, Status, encode_json
from modeswarm_edge.protocol.version import VERSION

log = logging.getLogger(__name__)

_MOST_WAITING = 20_000  # messages; the gateway takes them several times a second
# So many are written in one checkpoint_interval. More devices wait longer, which spares an SD card.
_CHECKPOINTS_AN_INTERVAL = 10
_JOURNALS_AN_INTERVAL = 50


class _Connected:
    pass


class Gateway:
    """With `is_one_device`, the gateway's id and state folder are that device's.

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
        self._settings = settings
        self.is_one_device = is_one_device
        self._listeners: dict[str, Agent] = {}  # by topic
        self._from_hosts: dict[str, dict[str, bytes]] = {}  # the host's latest, by group and kind
        self._inbox: queue.SimpleQueue[Message | _Connected] = queue.SimpleQueue()
        self._checkpoints_at = self._journals_at = now
        self._backlog_room = Room()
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
        if group not in self._from_hosts:
            self._from_hosts[group] = {}
            for kind in topics.FROM_HOST:
                self.link.subscribe(topics.of_host(group, kind))

    def take_up(self, settings: config.Config, device: str, now: float) -> Agent:
        """`settings` are those of the device's source, whose group has been joined."""
        group = settings.group
        if (group, device) in self.agents:
            raise Refusal(f'two sources have a device "{device}" of the group "{group}"; give one another id or group')
        if len(self.agents) >= self._settings.most_devices:
            raise Refusal(f"the gateway is at its limit of {self._settings.most_devices} devices; raise most_devices")
        folder = self.folder if self.is_one_device else self.folder.of_device(group, device)
        status = replace(self._status, gateway="" if self.is_one_device else self.name)
        status = replace(status, has_readings=settings.publish.readings, home_assistant=settings.publish.home_assistant)
        uplink = Uplink(self.link, settings, device, status)
        agent = self.agents[group, device] = Agent(settings, folder, uplink, self._backlog_room, now)
        self._listeners |= dict.fromkeys(agent.uplink.topics, agent)
        for kind, message in self._from_hosts[group].items():
            agent.reporter.take_from_host(kind, message, now)
        log.info('device "%s" of group "%s"; state in %s', device, group, folder.path)
        return agent

    def take_messages(self, now: float) -> None:
        for _ in self.take_messages_in_steps(now):
            pass

    def take_messages_in_steps(self, now: float) -> Iterator[None]:
        """A thousand agents need seconds to take a new model, so the caller may read the sources between them."""
        while not self._inbox.empty():
            arrival = self._inbox.get()
            if isinstance(arrival, _Connected):
                self._say_online()
                for agent in self.agents.values():
                    agent.uplink.repeat_all()
            else:
                yield from self._take(arrival, now)
                yield

    def tend(self, now: float, system_time: float) -> None:
        for _ in self.tend_in_steps(now, system_time):
            pass

    def tend_in_steps(self, now: float, system_time: float) -> Iterator[None]:
        """A step for each agent and chore. Their writes take seconds too."""
        yield from self.take_messages_in_steps(now)
        agents = list(self.agents.values())
        for agent in agents:
            agent.tend(now, system_time)
            yield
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
        self.folder.end_run()
        self._status = replace(self._status, online=False)
        if not self.is_one_device or any(agent.uplink.status.online for agent in self.agents.values()):
            self.link.send(self._will_topic, self._will)

    def _pause(self, writes_an_interval: int) -> float:
        return self._settings.checkpoint_interval * max(1, math.ceil(len(self.agents) / writes_an_interval))

    def _enqueue(self, message: Message) -> None:
        if self._inbox.qsize() < _MOST_WAITING:
            self._inbox.put(message)

    def _say_online(self) -> None:
        if not self.is_one_device and self._status.online:
            self.link.send(self._will_topic, encode_json(self._status))

    def _take(self, message: Message, now: float) -> Iterator[None]:
        if message.topic in self._listeners:
            self._listeners[message.topic].take(message, now)
        elif message.topic == topics.RESEND:
            self._say_online()
            for agent in self.agents.values():
                agent.answer_host(now)
        elif message.topic == self._will_topic:
            if not message.retained and b'"online": false' in message.payload:  # the late will of an earlier connection
                self._say_online()
        else:
            group, _, kind = topics.parse(message.topic)
            self._from_hosts[group][kind] = message.payload
            for agent in list(self.agents.values()):
                if agent.settings.group == group:
                    agent.reporter.take_from_host(kind, message.payload, now)
                    yield
