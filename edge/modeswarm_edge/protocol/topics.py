"""The MQTT topics: `modeswarm/v1/<group>/<device>/<kind>`.

A device's name fills one whole level, so that a broker's per-user pattern can confine it.
"""

import re
import secrets
from typing import NamedTuple
from urllib.parse import quote, unquote

from modeswarm_edge.errors import Refusal

ROOT = "modeswarm/v1"
SNAPSHOT = "snapshot"
EVIDENCE = "evidence"
STATUS = "status"
MODE = "mode"
JOURNAL = "journal"
READINGS = "readings"
RECEIPT, ASK, OWN_NORMS = TO_DEVICE = "receipt", "ask", "norms"  # which the host writes and the device reads
TODAY = "today"  # the host writes it for Home Assistant
TODAY_SECONDS = 120  # within which it does so again
HELLO = "hello"  # asks the host for a receipt, and makes no device
GATEWAY = "gateway"
PLAN, PLAN_REST = FROM_HOST = "plan", "plan-rest"  # the halves of a group's plan
HELD = "held-model", "held-baseline"  # the same, as a gateway hands them back; ACLs grant these names
HOST = "_host"
RESEND = f"{ROOT}/_all/_host/resend"
LONGEST_NAME = 100
# What a gateway announces to Home Assistant, each with its component
DISCOVERED = {"mode": "sensor", "alert": "binary_sensor"} | dict.fromkeys(
    ["hours", "energy", "cycle", "reason"], "sensor"
)


class Address(NamedTuple):
    group: str
    device: str
    kind: str


def level(name: str) -> str:
    """Return a name as one level of a topic.

    nats-server drops a client for a dot, and a leading underscore is the host's.
    """
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise Refusal(f"{name[:120]!r} cannot name a device or group; use 1 to {LONGEST_NAME} printable characters")
    return re.sub(r"^_|[.~]", lambda match: f"%{ord(match[0]):02X}", quote(name, safe=""))


def temporary_group() -> str:
    """Return a made-up group for a replay's round trip. Hosts leave it alone."""
    return f"replay-{secrets.token_hex(4)}"


def is_temporary(group: str) -> bool:
    return bool(re.fullmatch(r"replay-[0-9a-f]{8}", group))


def of_device(group: str, device: str, kind: str) -> str:
    return f"{ROOT}/{level(group)}/{level(device)}/{kind}"


def for_any_device(topic: str) -> str:
    """Return the filter for this kind of a device's topic in its whole group. Any other topic stays as it is."""
    levels = topic.removeprefix(f"{ROOT}/").split("/")
    is_of_device = topic.startswith(ROOT) and len(levels) == 3 and not any(each[:1] == "_" for each in levels[:2])
    return f"{ROOT}/{levels[0]}/+/{levels[2]}" if is_of_device else topic


def of_devices(group: str, kind: str) -> str:
    """Return the filter for every device of one group or, with no name, of all groups."""
    return f"{ROOT}/{level(group) if group else '+'}/+/{kind}"


def of_host(group: str, kind: str) -> str:
    """Return one of the host's topics or, with no group, the filter for all groups."""
    return f"{ROOT}/{level(group) if group else '+'}/{HOST}/{kind}"


def of_gateway(gateway: str) -> str:
    """Return the topic that says whether a gateway of several devices is online; with no name, the filter for all."""
    return f"{ROOT}/_all/{level(gateway) if gateway else '+'}/{GATEWAY}"


def discovery(group: str, device: str, entity: str) -> str:
    """Return where Home Assistant looks for an entity."""
    node, name = (level(each).replace("%", "_") for each in (device, group))
    ending = "" if entity in ("mode", "alert") else f"__{entity}"
    return f"homeassistant/{DISCOVERED[entity]}/{node}/{name}{ending}/config"


def parse(topic: str) -> Address:
    parts = topic.removeprefix(ROOT + "/").split("/")
    if len(parts) != 3 or (parts[1].startswith("_") and not (parts[1] == HOST and parts[2] in FROM_HOST)):
        raise Refusal(f"{topic[:200]!r} is not a device's topic; use {ROOT}/<group>/<device>/<kind>")
    address = Address(*map(unquote, parts))
    of_device(*address)  # checks the names
    return address
