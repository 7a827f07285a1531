"""The messages by which Home Assistant discovers a device's mode, alarm, hours, energy and cycles."""

import json
from collections.abc import Iterator

from modeswarm_edge.protocol import topics

_ENTITIES = {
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
_OF_TODAY = {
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
    is_online = "{{ 'online' if value_json.online else 'offline' }}"
    status = topics.of_device(group, device, topics.STATUS)
    availability: dict[str, object] = {"availability_topic": status, "availability_template": is_online}
    if gateway:
        listed = [{"topic": topic, "value_template": is_online} for topic in (status, topics.of_gateway(gateway))]
        availability = {"availability": listed, "availability_mode": "all"}
    shared = availability | {
        "state_topic": topics.of_device(group, device, topics.MODE),
        "device": {"identifiers": [key], "name": device},
    }
    today = topics.of_device(group, device, topics.TODAY)
    for name, entity in (_ENTITIES | _OF_TODAY).items():
        message = shared | entity | {"unique_id": f"{key}/{name if name in _OF_TODAY else topics.DISCOVERED[name]}"}
        message |= {"state_topic": today, "expire_after": 3 * topics.TODAY_SECONDS} if name in _OF_TODAY else {}
        message |= {"json_attributes_topic": today} if "json_attributes_template" in entity else {}
        yield topics.discovery(group, device, name), json.dumps(message).encode()
