"""`doctor`: checks each thing that a gateway needs, in the order in which they depend on each other."""

import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

import msgspec

from modeswarm_edge import config
from modeswarm_edge.agent.arranging import each_source, state_path
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.journal import Batch, Receipt, encode_batch
from modeswarm_edge.protocol.status import Health, Status, decode_json
from modeswarm_edge.sources.addresses import open_transport
from modeswarm_edge.sources.sampling import size_of
from modeswarm_edge.sources.wording import duration

_EARLIEST_TIME = 1_767_225_600  # 2026-01-01, which is before any release
_CLOCK_SECONDS = 60.0
_STEADY_SECONDS = 4.0  # within which an agent reports that its source has a problem
_SET_CLOCK = "`timedatectl set-ntp true` sets it. The hours take the host's time, but TLS and dated sources need this"


class Finding(NamedTuple):
    subject: str
    is_well: bool
    text: str

    def __str__(self) -> str:
        return f"{'ok  ' if self.is_well else 'FAIL'}  {self.subject:<6}  {self.text}"


def examine(settings: config.Config, seconds: float) -> Iterator[Finding]:
    """Check the sources, the broker and the host, and give each so many seconds to answer.

    Nothing that it sends is retained, or makes a device.
    """
    try:
        planned = each_source(settings)
    except Refusal as error:
        planned = []
        yield Finding("source", False, str(error))
    yield from (_source(each.source, seconds) for each in planned)
    if time.time() < _EARLIEST_TIME:
        yield Finding("clock", False, f"it shows {time.strftime('%Y-%m-%d')}; {_SET_CLOCK}")
    where = "{}:{}".format(*settings.broker.address())
    try:
        socket.create_connection(settings.broker.address(), seconds).close()
    except OSError as error:
        cure = "check the URL, that the broker runs and listens beyond its own machine, and the firewall"
        yield Finding("broker", False, f"{where} cannot be reached ({error}); {cure}")
        return
    yield Finding("broker", True, f"{where} is reached")
    stored_id = state_path(settings, planned) / "id" if planned else None
    name = settings.id or (stored_id.read_text().strip() if stored_id and stored_id.exists() else "doctor")
    yield from _conversation(settings, name, seconds)


def await_arrival(settings: config.Config, seconds: float) -> Iterator[Finding]:
    """Wait until the running agent says that it has readings, and check that a host listens."""
    if not settings.id:
        raise Refusal("name the gateway with --id")
    own, gateway = topics.of_device(settings.group, settings.id, topics.STATUS), topics.of_gateway(settings.id)
    snapshot = topics.of_device(settings.group, settings.id, topics.SNAPSHOT)
    heard: dict[str, bytes] = {}

    def is_reading() -> bool:
        return any(each.health == Health.OK for each in online()) and bool(heard.get(snapshot) or heard.get(gateway))

    def online() -> list[Status]:
        statuses = (decode_json(payload, Status) for topic in (own, gateway) if (payload := heard.get(topic)))
        return [status for status in statuses if status.online]

    with Link(
        _beside_the_agent(settings), [own, gateway, snapshot], receive=lambda m: heard.update({m.topic: m.payload})
    ):
        # An agent that has run before says "ok" at first, even if it cannot open its source.
        has_arrived = _wait_until(is_reading, seconds) and not _wait_until(lambda: not is_reading(), _STEADY_SECONDS)
    trouble = (
        "; ".join(each.detail or "it runs, but has had no readings" for each in online())
        or "it has not reached the broker"
    )
    yield Finding("agent", has_arrived, "it runs, and has readings" if has_arrived else trouble)
    yield from (each for each in _conversation(settings, settings.id, min(seconds, 10)) if each.subject != "clock")


def _beside_the_agent(settings: config.Config) -> config.Broker:
    """Return the broker's settings under another client id, since with the running agent's the two would evict each
    other.
    """
    own_id = settings.broker.client_id
    return msgspec.structs.replace(settings.broker, client_id=own_id and f"{own_id}-doctor")


def _wait_until(is_done: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not is_done() and time.monotonic() < deadline:
        time.sleep(0.02)
    return bool(is_done())


def _source(settings: config.Source, seconds: float) -> Finding:
    address, began = str(settings.address), time.monotonic()
    try:
        transport = open_transport(address, settings, may_grow=True)
        with closing(transport.batches()) as batches:
            for batch in batches:
                if size_of(batch):
                    return Finding("source", True, f"{address} sends data; `probe` shows how it is read")
                if time.monotonic() - began > seconds:
                    break
    except (Refusal, OSError) as error:
        return Finding("source", False, str(error))
    cure = "check the sensor and the baud rate or the topic, or wait longer with --seconds"
    problem = transport.problem_of(next(iter(transport.known_parts), ""))
    return Finding("source", False, problem or f"{address} sent nothing in {seconds:g} s; {cure}")


def _conversation(settings: config.Config, name: str, seconds: float) -> Iterator[Finding]:
    hello, receipt = (topics.of_device(settings.group, name, kind) for kind in (topics.HELLO, topics.RECEIPT))
    number = secrets.randbits(31)
    heard: set[str] = set()
    clock_errors: list[float] = []
    plan = topics.of_host(settings.group, topics.PLAN)
    broker, wait_until = _beside_the_agent(settings), partial(_wait_until, seconds=seconds)

    def hear(message: Message) -> None:
        """Pick the host's answer out of the receipts, since the running agent gets its own on the same topic."""
        heard.add(message.topic)
        with suppress(Refusal):
            if message.topic == receipt and (answer := decode_json(message.payload, Receipt)).number == number:
                clock_errors.append(abs(answer.time - time.time()))

    with Link(broker, [hello, receipt, plan], receive=hear) as link:
        wait_until(lambda: link.connected or link.problem)
        if not link.connected:
            problem = link.problem.text.removesuffix("; retrying") if link.problem else f"{link.name} does not answer"
            yield Finding("login", False, problem)
            return
        yield Finding("login", True, f"accepted as {broker.login()[0] or 'anonymous'}")
        link.send(hello, encode_batch(Batch(number)), retain=False)
        if not wait_until(lambda: hello in heard) or link.refusal:
            cure = "the username must equal the id, as `modeswarm enrol` makes them"
            yield Finding("ACL", False, link.refusal.text if link.refusal else f"the broker denies {hello}; {cure}")
            return
        yield Finding("ACL", True, f'"{name}" may use its topics')
        if not wait_until(lambda: clock_errors):
            cure = f'start `modeswarm serve` on this broker, and let it serve the group "{settings.group}"'
            if plan in heard:
                cure = "one has been here, but is stopped, is of an older version, or has given way: see its page"
            yield Finding("host", False, f"no host answers; {cure}")
            return
    yield Finding("host", True, "it answers")
    error = clock_errors[0]
    is_right = error < _CLOCK_SECONDS
    text = "it agrees with the host's" if is_right else f"it is {duration(error)} off the host's; {_SET_CLOCK}"
    yield Finding("clock", is_right, text)
