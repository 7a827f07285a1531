"""Puts a running host together: the broker if it is ours, the host itself, and the web server."""

import gc
import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn
from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_host.ingest.broker import embedded_broker, listening_socket
from modeswarm_host.readings.uploads import Uploads
from modeswarm_host.runtime.host import Host
from modeswarm_host.runtime.notifier import Notifier
from modeswarm_host.web.api import build
from modeswarm_host.web.asking import Services
from modeswarm_host.web.guard import is_loopback

log = logging.getLogger(__name__)

_USUAL_GC_THRESHOLD = 700  # Python's own; the far higher one for the start would let garbage pile up
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Running:
    host: Host
    dashboard: str  # URLs
    broker: str


def _url(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def _listen_address(listen: str) -> tuple[str, int]:
    try:
        url = urlsplit(f"//:{listen}" if listen.isdigit() else "//" + listen.removeprefix("mqtt://"))
        return url.hostname or "127.0.0.1", 1883 if url.port is None else url.port
    except ValueError as error:
        raise Refusal(f"--listen is {listen!r}; write host:port, such as 0.0.0.0:1883") from error


@contextmanager
def running(
    broker: config.Broker,
    *,
    listen: str | None,
    bind: str,
    port: int,
    folder: Path,
    groups: Sequence[str] = (),
    notice_urls: Sequence[str] = (),
) -> Iterator[Running]:
    """Run a host for as long as the context lasts. With `listen`, an embedded broker stands in for `broker.url`."""
    token = os.environ.get(config.TOKEN_VARIABLE) or None
    if not token and not is_loopback(bind):
        raise Refusal(
            f"on {bind} the dashboard is open to the network; set a secret in the variable {config.TOKEN_VARIABLE}"
        )
    if not token:
        log.info(
            "anyone who reaches the page can read and edit. Set %s before you put a proxy in front: not every proxy "
            "shows itself",
            config.TOKEN_VARIABLE,
        )
    with ExitStack() as stack:
        listener = stack.enter_context(listening_socket(bind, port, "--port"))
        outside = broker.url
        if listen:
            address, wanted = _listen_address(listen)
            _, password = broker.login()
            if not password and not is_loopback(address):
                cure = f"set a password in the variable {broker.password_env}, here and on the devices"
                raise Refusal(f"on {address} the broker is open to the network; {cure}")
            chosen = stack.enter_context(embedded_broker(address, wanted, password))
            broker = replace(broker, url=_url("mqtt", _EVERYWHERE.get(address, address), chosen))
            outside = _url("mqtt", socket.gethostname(), chosen) if address in _EVERYWHERE else broker.url
        host = stack.enter_context(Host(broker, folder, groups, sends_notices=bool(notice_urls)))
        notifier = stack.enter_context(Notifier(host, notice_urls))
        uploads = stack.enter_context(Uploads(host, folder))
        join = f"modeswarm-edge run /dev/ttyUSB0 --broker {outside}"
        app = build(Services(host, notifier, uploads, join, served=list(groups)), token)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
        dashboard = _url("http", _EVERYWHERE.get(bind, bind), listener.getsockname()[1])
        thread = host.threads.start("web", lambda: server.run([listener]))
        gc.set_threshold(_USUAL_GC_THRESHOLD)
        try:
            yield Running(host, dashboard, outside)
        finally:
            server.should_exit = True
            thread.join(timeout=3)
