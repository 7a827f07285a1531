"""Writes mosquitto's access rules. edge/deploy/acl is a copy of the first part."""

from collections.abc import Iterator, Sequence

from modeswarm_edge.protocol import topics

ANY_DEVICE = "+"
_WRITTEN = topics.EVIDENCE, topics.MODE, topics.JOURNAL, topics.READINGS, *topics.HELD
_READ_BACK = topics.SNAPSHOT, topics.STATUS

FOR_ALL = f"""\
# A gateway logs in under its id. It may use its own topics, and read what the host sends.
pattern readwrite {topics.ROOT}/+/%u/#
pattern read {topics.ROOT}/+/{topics.HOST}/#
pattern write homeassistant/+/%u/+/config

user {topics.HOST}
topic readwrite {topics.ROOT}/#
topic write homeassistant/+/+/+/config
"""


def with_gateway(acl: str, gateway: str, group: str, devices: Sequence[str]) -> str:
    """Return the rules with a paragraph for this gateway's devices, in place of any that it had."""
    paragraphs = [each for each in acl.strip().split("\n\n") if not each.startswith(f"user {gateway}\n")]
    if devices:
        rules = (rule for device in devices for rule in _rules(group, device))
        paragraphs.append("\n".join([f"user {gateway}", *rules]))
    return "\n\n".join(paragraphs) + "\n"


def _rules(group: str, device: str) -> Iterator[str]:
    """Yield a rule for each kind of topic by name, since + also matches the host's level."""
    access = (
        dict.fromkeys(_WRITTEN, "write")
        | dict.fromkeys(_READ_BACK, "readwrite")
        | dict.fromkeys(topics.TO_DEVICE, "read")
    )
    for kind, right in access.items():
        topic = topics.of_devices(group, kind) if device == ANY_DEVICE else topics.of_device(group, device, kind)
        yield f"topic {right} {topic}"
    for entity in topics.DISCOVERED:
        _, component, node, name, _ = topics.discovery(group, device, entity).split("/")
        yield f"topic write homeassistant/{component}/{'+' if device == ANY_DEVICE else node}/{name}/config"
