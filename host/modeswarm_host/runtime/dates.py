"""The host's date. Gateways time their journals by it, so a wrong one would be in the history for good."""

_SMALL_STEP_SECONDS = 60.0
_PROOF_SECONDS = 120.0


class TrustedDate:
    """Follows the system's clock, but believes a jump only once it has lasted."""

    def __init__(self) -> None:
        self._offset: float | None = None  # the date less the steady clock
        self._doubted_since: float | None = None

    def read(self, system_time: float, steady_time: float) -> float:
        offset = system_time - steady_time
        if self._offset is not None and abs(offset - self._offset) > _SMALL_STEP_SECONDS:
            self._doubted_since = steady_time if self._doubted_since is None else self._doubted_since
            if steady_time - self._doubted_since < _PROOF_SECONDS:
                return steady_time + self._offset
        self._offset, self._doubted_since = offset, None
        return system_time
