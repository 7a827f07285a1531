"""Keeps the board on its Wi-Fi network, and sets its clock for TLS."""

import time

_EARLIEST_YEAR = 2025  # a board boots in 2000 or 2021
_CURES = {
    "STAT_WRONG_PASSWORD": "the password is wrong",
    "STAT_HANDSHAKE_TIMEOUT": "the password seems to be wrong",  # as an ESP32 reports it
    "STAT_NO_AP_FOUND": "no such network is in reach; a board needs 2.4 GHz",
    "STAT_CONNECT_FAIL": "it cannot be joined; check the password",
}


class Wifi:
    """Joins the network that `login` gives as (network, password). With no `time_server`, it leaves the clock alone."""

    def __init__(self, login: tuple, time_server: str) -> None:
        self._login = login
        self._time_server = time_server
        self._said = ""

    def tend(self) -> None:
        """Join the network again if it is lost, and report each problem once. Call it now and then."""
        try:
            problem = self._join() or self._set_clock()
        except Exception as error:  # ports raise OSError, RuntimeError and others, even from WLAN() itself
            problem = repr(error)
        if problem and problem != self._said:
            print(f"modeswarm: Wi-Fi {self._login[0]!r}: {problem}; retrying")
        self._said = problem

    def _join(self) -> str:
        import network

        station = network.WLAN(network.STA_IF)
        station.active(True)
        if station.isconnected():
            return ""
        status = station.status()  # of the last attempt
        for name, cure in _CURES.items():
            if status == getattr(network, name, None):
                station.disconnect()  # an ESP32 that is still trying refuses to connect anew
                station.connect(*self._login)
                return cure
        station.connect(*self._login)
        return "not joined yet"

    def _set_clock(self) -> str:
        if not self._time_server or time.gmtime()[0] >= _EARLIEST_YEAR:
            return ""
        import ntptime

        ntptime.host = self._time_server
        try:
            ntptime.settime()
        except (OSError, OverflowError):
            return f"{self._time_server} does not tell the time, which TLS may need; check time_server"
        return ""
