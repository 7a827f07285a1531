"""Makes the messages by which Home Assistant discovers a device's mode, alarm, hours, energy and cycles."""

import json
from collections.abc import Iterator

from modeswarm_edge.protocol import topics

_FRESH_SECONDS = 3 * topics.TODAY_SECONDS
_IS_ONLINE = "{{ 'online' if value_json.online else 'offline' }}"
# A dead host's retained message comes again whenever Home Assistant connects, and `expire_after` takes it for new.
_IS_FRESH = (
    f"{{{{ 'online' if as_timestamp(now()) - value_json.time | default(0) < {_FRESH_SECONDS} else 'offline' }}}}"
)
_ENTITIES: dict[str, dict] = {
    "mode": {"name": "Mode", "value_template": "{{ value_json.name }}"},
    "alert": {
        "name": "In alarm",
        "device_class": "problem",
        "value_template": "{{ 'ON' if value_json.unfamiliar else 'OFF' }}",
    },
}
# An edit can lower these, which Home Assistant would take for a new meter if they were "total_increasing".
_SUM_OF_TODAY = {"state_class": "total", "last_reset_value_template": "{{ value_json.since }}"}
# The host works these out, from the journal.
_OF_TODAY: dict[str, dict] = {
    "hours": {
        "name": "Running today",
        "device_class": "duration",
        "unit_of_measurement": "h",
        **_SUM_OF_TODAY,
        "value_template": "{{ value_json.running_hours }}",
        "json_attributes_template": "{{ value_json.hours | tojson }}",
    },
    "energy": {
        "name": "Energy today",
        "device_class": "energy",
        "unit_of_measurement": "kWh",
        **_SUM_OF_TODAY,
        "value_template": "{{ value_json.energy_kwh }}",
    },
    "cycle": {
        "name": "Last cycle ended",
        "device_class": "timestamp",
        "value_template": "{{ value_json.cycle_ended }}",
    },
    "reason": {"name": "Alarm", "value_template": "{{ value_json.alarm or 'none' }}"},
}


def announcements(group: str, device: str, gateway: str) -> Iterator[tuple[str, bytes]]:
    """Yield each entity's topic and payload."""
    key = f"modeswarm/{topics.level(group)}/{topics.level(device)}"
    statuses = [topics.of_device(group, device, topics.STATUS), *([topics.of_gateway(gateway)] if gateway else [])]
    online = [{"topic": topic, "value_template": _IS_ONLINE} for topic in statuses]
    shared = {"device": {"identifiers": [key], "name": device}, "availability_mode": "all"}
    today = topics.of_device(group, device, topics.TODAY)
    of_gateway = {"state_topic": topics.of_device(group, device, topics.MODE), "availability": online}
    of_host = {
        "state_topic": today,
        "availability": [*online, {"topic": today, "value_template": _IS_FRESH}],
        "expire_after": _FRESH_SECONDS,
    }
    for name, entity in (_ENTITIES | _OF_TODAY).items():
        message = shared | entity | (of_host if name in _OF_TODAY else of_gateway)
        message |= {"unique_id": f"{key}/{name if name in _OF_TODAY else topics.DISCOVERED[name]}"}
        message |= {"json_attributes_topic": today} if "json_attributes_template" in entity else {}
        yield topics.discovery(group, device, name), json.dumps(message).encode()
