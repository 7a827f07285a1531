"""Restarts a board that hangs or fails. Where there is no such hardware, as on a Pi, it does nothing."""

import time

try:
    import machine
except ImportError:
    machine = None

# An ESP32 runs no timer during a name look-up, which takes 7 s for each name server that is silent.
_HARDWARE_MS = 30_000
_PICO_HARDWARE_MS = 8000  # the longest that a Pico allows
_PATIENCE = 120  # seconds for which the loop may stand still, as in a name look-up or a slow driver
_GRACE = 60  # seconds before it is armed: it cannot be stopped, and would break off the copying of new files
_RESTART_SECONDS = 10


class Watchdog:
    """Has a timer feed the hardware's watchdog for as long as the loop calls `feed`."""

    def __init__(self, is_wanted: bool) -> None:
        self._is_on = is_wanted and hasattr(machine, "WDT")
        self._hardware = None
        self._age = 0
        self._hunger = 0
        self._is_watching = True
        if self._is_on:
            try:
                self._timer = machine.Timer(-1)
            except ValueError:  # an ESP32 has only numbered timers
                self._timer = machine.Timer(0)
            self._timer.init(period=1000, mode=machine.Timer.PERIODIC, callback=self._tick)

    def feed(self) -> None:
        self._hunger = 0

    def release(self) -> None:
        """Keep the board from restarting after a run that has ended on purpose."""
        self._is_watching = False

    def restart(self, error: Exception) -> None:
        """Restart the board after an error. It returns only if it cannot."""
        if self._is_on:
            print(f"modeswarm: {error!r}; restarting in {_RESTART_SECONDS} s")
            time.sleep(_RESTART_SECONDS)
            machine.reset()

    def _tick(self, _: object) -> None:
        if self._is_watching:
            self._age = min(self._age + 1, _GRACE)
            self._hunger += 1
        if not self._hardware and self._age == _GRACE:
            try:
                self._hardware = machine.WDT(timeout=_HARDWARE_MS)
            except ValueError:
                self._hardware = machine.WDT(timeout=_PICO_HARDWARE_MS)
        if self._hardware and self._hunger < _PATIENCE:
            self._hardware.feed()
