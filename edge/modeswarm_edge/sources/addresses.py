"""Chooses the transport for an address."""

from collections.abc import Callable
from pathlib import Path

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources import documents
from modeswarm_edge.sources.followed_file import FollowedFile
from modeswarm_edge.sources.mqtt import Topics
from modeswarm_edge.sources.pipe import Pipe
from modeswarm_edge.sources.serial_port import SerialPort
from modeswarm_edge.sources.text_file import TextFile
from modeswarm_edge.sources.transport import Transport

# Any other scheme is pyserial's, such as socket:// and rfc2217://.
SCHEMES: dict[str, Callable[[str, config.Source], Transport]] = {"mqtt": Topics, "mqtts": Topics}


def transport_for(address: str, settings: config.Source, may_grow: bool) -> Transport:
    """`may_grow` says that a file will be read again, so that a last line without an end can wait."""
    scheme, is_url, _ = address.partition("://")
    if is_url:
        return SCHEMES.get(scheme, SerialPort)(address, settings)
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
