"""The agent's settings, as the TOML file holds them. See docs/gateway.md."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Meta, Struct, field

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.roles import Role

Positive = Annotated[float, Meta(gt=0, le=1e15)]
DateOrder = Literal["day-first", "month-first", "year-first"]
TimeFormat = Literal["date", "month", "clock", "parts", "unix", "spreadsheet", "ns", "us", "ms", "s", "min", "h"]
PASSWORD_VARIABLE = "MODESWARM_PASSWORD"
SOURCE_PASSWORD_VARIABLE = "MODESWARM_SOURCE_PASSWORD"
TOKEN_VARIABLE = "MODESWARM_TOKEN"  # of the dashboard
DEFAULT_FEATURES = "mean", "spread"
_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


class _Section(Struct, forbid_unknown_fields=True, frozen=True):
    pass


class Broker(_Section, frozen=True):
    url: str = "mqtt://127.0.0.1:1883"
    username: str | None = None
    password_env: str = PASSWORD_VARIABLE
    password_file: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    client_id: Annotated[str, Meta(min_length=1, max_length=256)] | None = None
    alpn: Annotated[str, Meta(pattern="^[!-~]{1,255}$")] | None = None

    def address(self) -> tuple[str, int]:
        try:
            url = urlsplit(self.url)
            if url.scheme in _PORTS and url.hostname:
                return url.hostname, url.port or _PORTS[url.scheme]
        except ValueError:
            pass
        cure = "write mqtt://host:port, or the same with mqtts://, ws:// or wss://"
        raise Refusal(f"{self.url.rpartition('@')[2]!r} is not a broker URL; {cure}")

    @property
    def secure(self) -> bool:
        return self.url.lower().startswith(("mqtts", "wss"))

    @property
    def websocket_path(self) -> str | None:
        url = urlsplit(self.url)
        return (url.path or "/mqtt") + f"?{url.query}" * bool(url.query) if url.scheme in ("ws", "wss") else None

    def login(self) -> tuple[str | None, str | None]:
        url = urlsplit(self.url)
        if url.password:
            raise Refusal(f"other users can read a password in a URL; put it in the variable {self.password_env}")
        stored = self.password_file and Path(self.password_file).read_text().rstrip("\r\n")
        return self.username or (url.username and unquote(url.username)), stored or os.environ.get(self.password_env)


class SourceBroker(Broker, frozen=True):
    password_env: str = SOURCE_PASSWORD_VARIABLE  # the fleet's password must not reach the sensors' broker


class Register(_Section, frozen=True):
    name: str
    address: Annotated[int, Meta(ge=0, le=65_535)]  # as on the wire, from 0
    table: Literal["holding", "input", "coil", "discrete"] = "holding"
    type: Literal["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"] = "uint16"
    word_order: Literal["big", "little"] = "big"
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""
    scale_register: Annotated[int, Meta(ge=0, le=65_535)] | None = None  # holds a power of ten, as in SunSpec


class ModbusUnit(_Section, frozen=True):
    unit_id: Annotated[int, Meta(ge=0, le=255)]
    device: str
    registers: list[Register] = []  # in place of the bus's


class Modbus(_Section, frozen=True):
    registers: list[Register] = []
    unit_id: Annotated[int, Meta(ge=0, le=255)] = 1
    devices: list[ModbusUnit] = []  # several on one bus
    timeout: Annotated[float, Meta(gt=0, le=60)] = 1.0
    parity: Literal["N", "E", "O"] = "N"
    stop_bits: Literal[1, 2] = 1


class OpcUaDevice(_Section, frozen=True):
    device: str
    nodes: dict[str, str]


class OpcUa(_Section, frozen=True):
    nodes: dict[str, str] = {}  # node ids, by channel
    username: str | None = None
    password_env: str = SOURCE_PASSWORD_VARIABLE
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] | None = None
    cert_file: str | None = None
    key_file: str | None = None
    server_cert_file: str | None = None
    devices: list[OpcUaDevice] = []  # several on one server
    timeout: Annotated[float, Meta(gt=0, le=600)] = 10.0


class Sparkplug(_Section, frozen=True):
    request_births: bool = True
    reorder_timeout: Annotated[float, Meta(ge=0, le=600)] = 2.0


class Source(_Section, frozen=True):
    address: str | None = None
    baud: Annotated[int, Meta(gt=0)] = 115200
    channels: list[str] = []
    drop: list[str] = []
    rename: dict[str, str] = {}
    derived: dict[Annotated[str, Meta(min_length=1, max_length=100)], str] = {}  # formulas, by the new channel's name
    units: dict[str, str] = {}
    roles: dict[str, Role] = {}
    ranges: dict[str, tuple[float, float]] = {}
    missing: list[float] = []
    keep_codes: bool = False
    where: dict[str, str | int] = {}
    decimal: Literal[".", ","] | None = None
    period: Positive | None = None
    silence: Positive = 60.0
    broker: SourceBroker = field(default_factory=SourceBroker)  # the login for an mqtt:// source
    interval: Annotated[float, Meta(ge=0.01, le=86_400)] = 1.0  # seconds between two rows of the next three
    modbus: Modbus = field(default_factory=Modbus)
    opcua: OpcUa = field(default_factory=OpcUa)
    sparkplug: Sparkplug = field(default_factory=Sparkplug)
    follow: bool = False
    device_by: str | None = None
    rate: Positive | None = None
    gap: Positive | None = None
    on_change: bool | None = None
    keep_frozen: bool = False
    meters: list[str] | None = None
    sheet: str | None = None
    timezone: str | None = None
    # The rest, with `channels` and `decimal`, pin what would otherwise be detected.
    encoding: str | None = None
    format: Literal["delimited", "JSON", "line protocol", "SHDR", "name:value"] | None = None
    delimiter: Annotated[str, Meta(pattern=r'^[^"\r\n]$')] | None = None
    time: list[str] | str | None = None
    time_format: TimeFormat | None = None
    date_order: DateOrder | None = None
    tag: str | None = None
    value: str | None = None
    quality: list[str] | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise ValueError(f'"{self.encoding}" is no text encoding') from error

    @property
    def time_fields(self) -> list[str] | None:
        return [self.time] if isinstance(self.time, str) else self.time


class Learner(_Section, frozen=True):
    capacity: Annotated[int, Meta(ge=2, le=4096)] = 128
    half_life: Positive | None = None
    window: int = 1
    features: tuple[str, ...] = DEFAULT_FEATURES


class ListedSource(Source, frozen=True):
    """One of several. What it leaves out is taken from the top of the config."""

    id: str | None = None
    group: str | None = None
    learner: Learner | None = None


class Publish(_Section, frozen=True):
    interval: Positive = 10.0
    heartbeat: Positive | None = None
    home_assistant: bool = False
    readings: bool = False  # the host may fetch the raw readings that the user looks at
    excerpts: bool = False  # an alarm carries raw readings from around its start


class Notify(_Section, frozen=True):
    urls: list[str] = []  # as Apprise takes them


class Config(_Section, frozen=True):
    version: Literal[1] = 1
    id: str | None = None
    group: str = "default"
    state: str | None = None
    checkpoint_interval: Positive = 300.0
    archive_mb: Annotated[float, Meta(ge=1, le=1e9)] | None = None  # by default 1,000, or a quarter of the free disk
    source: Source = field(default_factory=Source)
    sources: list[ListedSource] = []
    most_devices: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    learner: Learner = field(default_factory=Learner)
    broker: Broker = field(default_factory=Broker)
    publish: Publish = field(default_factory=Publish)
    notify: Notify = field(default_factory=Notify)  # for `modeswarm serve`
    count: dict[str, Any] = {}  # the host's package reads it, in `replay` and `check`


def load(path: Path | None = None, /, **flags: object) -> Config:
    """Return the file's settings, with the flags that were given laid over them.

    A flag `section__key` goes into that section.
    """
    try:
        settings = msgspec.toml.decode(path.read_text("utf-8-sig")) if path else {}
        for name, value in flags.items():
            if value not in (None, [], {}):
                section, _, key = name.rpartition("__")
                (settings.setdefault(section, {}) if section else settings)[key] = value
        loaded = msgspec.convert(settings, Config)
    except (msgspec.MsgspecError, UnicodeError, TypeError) as error:
        raise Refusal(f"{path or 'a flag'}: {error}; docs/gateway.md lists the settings") from error
    if flags.get("learner__features") and "window" not in settings["learner"]:
        raise Refusal("--features describes windows; add --window N")
    return loaded


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "modeswarm")
