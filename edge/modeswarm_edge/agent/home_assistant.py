"""The messages by which Home Assistant discovers a gateway's mode and alert."""

import json
from collections.abc import Iterator

from modeswarm_edge.protocol import topics

_ENTITIES = {
    "sensor": {"name": "Mode", "value_template": "{{ value_json.name }}"},
    "binary_sensor": {
        "name": "Unfamiliar",
        "device_class": "problem",
        "value_template": "{{ 'ON' if value_json.unfamiliar else 'OFF' }}",
    },
}


def announcements(group: str, device: str, gateway: str) -> Iterator[tuple[str, bytes]]:
    """Each entity's topic and payload."""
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
    for component, entity in _ENTITIES.items():
        message = shared | entity | {"unique_id": f"{key}/{component}"}
        yield topics.discovery(group, device, component), json.dumps(message).encode()
