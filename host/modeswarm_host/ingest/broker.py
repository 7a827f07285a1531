"""The embedded broker: amqtt in a thread, with a password and with its faults mended."""

import asyncio
import functools
import hmac
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import AMQTTError, MQTTError

from modeswarm_edge.errors import Refusal

_NO_MQTT_5 = (
    "a client was refused as it does not speak MQTT 3.1.1, which is all that the embedded broker does. "
    "Home Assistant needs MQTT 5 from 2027.1; use mosquitto, which `modeswarm setup-broker` sets up"
)
_say_once = functools.cache(logging.getLogger(__name__).warning)


class _Mended(Broker):
    """Overrides private methods, so amqtt is pinned, and tests/host/test_broker.py holds each mend."""

    password: str | None = None

    async def _authenticate(self, session: Any, _: Any) -> bool:
        return not self.password or hmac.compare_digest((session.password or "").encode(), self.password.encode())

    async def _delete_session(self, client_id: str) -> None:
        """Do nothing. amqtt calls this before the login is checked, which would let a stranger evict a client."""

    async def _initialize_client_session(self, reader: Any, writer: Any, *peer: Any, **named: Any) -> Any:
        try:
            handler, session = await super()._initialize_client_session(reader, writer, *peer, **named)
        except MQTTError as error:
            if "protocol" in f"{error} {error.__cause__}".lower():
                _say_once(_NO_MQTT_5)
            raise
        if not await self._authenticate(session, None):
            handler.attach(session, reader, writer)
            await handler.mqtt_connack_authorize(False)
            _hang_up(writer)
            raise AMQTTError("wrong password")
        session.keep_alive *= 1.5
        handler.handle_read_timeout = lambda: asyncio.ensure_future(handler.handle_connection_closed())  # send the will
        old_session, old_handler = self._sessions.get(session.client_id, (session, None))
        if old_session is not session:
            old_session.will_flag = False  # a late will would overwrite the newcomer's "online"
            await old_handler.handle_connection_closed()
            await super()._delete_session(session.client_id)
        return handler, session

    async def _handle_disconnect(self, session: Any, handler: Any, waiter: Any) -> None:
        writer = handler.writer
        await super()._handle_disconnect(session, handler, waiter)
        if session.clean_session and self._sessions.get(session.client_id, [None])[0] is session:
            await super()._delete_session(session.client_id)  # amqtt would keep it for ever
        _hang_up(writer)

    async def _publish_retained_messages_for_subscription(self, subscription: Any, session: Any) -> None:
        if any(subscriber is session for subscriber, _ in self._subscriptions.get(subscription[0], [])):
            await super()._publish_retained_messages_for_subscription(subscription, session)


def _hang_up(writer: Any) -> None:
    """Close a client's socket. amqtt's own `close` raises, and leaves it open, if the peer has already gone."""
    if writer:
        writer._writer.close()


def listening_socket(host: str, port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise Refusal(f"cannot listen on {host}:{port} ({error}); choose another with {flag}") from error


@contextmanager
def embedded_broker(host: str, port: int, password: str | None) -> Iterator[int]:
    """Run a broker in this process, and yield its port. Port 0 asks for a free one."""
    with listening_socket(host, port, "--listen, or name the broker that is there with --broker") as probe:
        port = probe.getsockname()[1]
    for noisy in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    settings = {"listeners": {"default": {"type": "tcp", "bind": f"{host}:{port}"}}, "plugins": {}}
    started, loop, done = threading.Event(), asyncio.new_event_loop(), asyncio.Event()

    async def serve() -> None:
        broker = _Mended(settings)
        broker.password = password
        try:
            await broker.start()
        finally:
            started.set()
        await done.wait()
        for server in broker._servers.values():
            server.instance.close()
        for _, handler in list(broker._sessions.values()):
            _hang_up(handler and handler.writer)

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serve())

    thread = threading.Thread(target=run, name="broker", daemon=True)
    thread.start()
    started.wait()
    try:
        yield port
    finally:
        loop.call_soon_threadsafe(done.set)
        thread.join(timeout=2)
