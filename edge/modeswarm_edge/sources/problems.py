"""Logs why a source's devices are silent, and says each cause once."""

import logging

log = logging.getLogger(__name__)


class Problems:
    """Keeps each device's present problem. The device "" stands for the source as a whole."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._texts: dict[str, str] = {}

    def of(self, device: str) -> str:
        return self._texts.get("") or self._texts.get(device, "")

    def note(self, device: str, text: str) -> None:
        """Record the device's problem, and log it if it is new. An empty text says that all is well."""
        subject = f"{self._address} ({device!r})" if device else self._address
        if text and text != self._texts.get(device):
            log.warning("%s: %s", subject, text)
            self._texts[device] = text
        elif not text and self._texts.pop(device, ""):
            log.info("%s is well again", subject)
