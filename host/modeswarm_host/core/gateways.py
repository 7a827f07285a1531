"""A gateway of several devices has one last will for them all."""

from msgspec.structs import replace

from modeswarm_edge.protocol.status import Health, Status

_MOST_GATEWAYS = 100_000


class Gateways:
    """A device is online only while its gateway is, and in the same run. The two statuses may come in any order."""

    def __init__(self) -> None:
        self._own: dict[str, Status] = {}  # by gateway
        self._of_devices: dict[tuple[str, str], Status] = {}  # by group and device, as they said it

    def take_device(self, group: str, device: str, status: Status) -> Status:
        """Note a device's status, and return the one that holds."""
        self._of_devices.pop((group, device), None)
        if status.gateway:
            self._of_devices[group, device] = status
        return self._in_effect(status)

    def take_gateway(self, gateway: str, status: Status) -> dict[tuple[str, str], Status]:
        """Note a gateway's status, and return the one that now holds for each of its devices."""
        if self._own.get(gateway) == status or (gateway not in self._own and len(self._own) >= _MOST_GATEWAYS):
            return {}
        self._own[gateway] = status
        return {key: self._in_effect(said) for key, said in self._of_devices.items() if said.gateway == gateway}

    def _in_effect(self, status: Status) -> Status:
        gateway = self._own.get(status.gateway)
        if not status.online or not gateway or (gateway.online and gateway.instance == status.instance):
            return status
        cause = "has not heard it since starting" if gateway.online else "is offline"
        return replace(status, online=False, health=Health.OFFLINE, detail=f'its gateway "{status.gateway}" {cause}')
