"""Chooses the transport for an address."""

import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.rows.zones import find_zone
from modeswarm_edge.sources import documents
from modeswarm_edge.sources.followed_file import FollowedFile
from modeswarm_edge.sources.pipe import Pipe
from modeswarm_edge.sources.serial_port import SerialPort
from modeswarm_edge.sources.text_file import TextFile
from modeswarm_edge.sources.transport import Transport

_WINDOWS_PORT = re.compile(r"(\\\\\.\\)?COM\d+", re.I)
# Any other scheme is pyserial's, such as socket:// and rfc2217://.
# Each is imported only when it is used, which keeps `probe` quick.
SCHEMES = {
    "mqtt": "mqtt:Topics",
    "mqtts": "mqtt:Topics",
    "modbus": "modbus:Modbus",
    "modbus-rtu": "modbus:Modbus",
    "opc.tcp": "opcua:OpcUa",
    "sparkplug": "sparkplug:Sparkplug",
    "sparkplugs": "sparkplug:Sparkplug",
}


@contextmanager
def naming(address: str) -> Iterator[None]:
    """Put the source's address in front of each refusal from within."""
    try:
        yield
    except Refusal as error:
        if str(error).startswith(address):
            raise
        raise Refusal(f"{address}: {error}") from error


def open_transport(address: str, settings: config.Source, may_grow: bool) -> Transport:
    """Return the address's transport. With `may_grow`, a file's last line waits until it has an end."""
    find_zone(settings.timezone)  # so that a wrong name is refused at once
    with naming(address):
        transport = _transport_for(address, settings, may_grow)
    if settings.period and not transport.is_live:
        raise Refusal(f"{address} is a file, and period joins live sources by the clock; leave period out")
    return transport


def _transport_for(address: str, settings: config.Source, may_grow: bool) -> Transport:
    scheme, is_url, _ = address.partition("://")
    if is_url:
        transport = pkgutil.resolve_name(f"{__package__}.{SCHEMES[scheme]}") if scheme in SCHEMES else SerialPort
        return transport(address, settings)
    if _WINDOWS_PORT.fullmatch(address):
        return SerialPort(address, settings)
    path = Path(address)
    if address == "-" or path.is_fifo():
        return Pipe(address)
    if path.is_dir():
        raise Refusal(f"{address} is a folder; name one file, or give the folder to `modeswarm replay`")
    if path.is_file() and settings.follow:
        return FollowedFile(path, settings)
    if path.is_file():
        if not path.stat().st_size:
            raise Refusal(f"{path} is empty; name another")
        return documents.open_document(path, settings) or TextFile(path, settings, may_grow)
    if address.startswith("/dev/") or path.is_char_device() or path.is_symlink():
        return SerialPort(address, settings)
    if settings.follow and path.parent.is_dir():  # between two rotations
        return FollowedFile(path, settings)
    raise Refusal(f"{address} does not exist; name a file, a serial port, mqtt://host/topic, or - for standard input")
