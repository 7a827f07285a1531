"""Why a source's devices are silent, each said once."""

import logging

log = logging.getLogger(__name__)


class Problems:
    """The device "" is the source as a whole."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._texts: dict[str, str] = {}

    def of(self, device: str) -> str:
        return self._texts.get("") or self._texts.get(device, "")

    def note(self, device: str, text: str) -> None:
        """An empty text says that all is well."""
        subject = f"{self._address} ({device!r})" if device else self._address
        if text and text != self._texts.get(device):
            log.warning("%s: %s", subject, text)
            self._texts[device] = text
        elif not text and self._texts.pop(device, ""):
            log.info("%s is well again", subject)
