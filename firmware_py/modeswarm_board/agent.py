"""Runs the board's loop, which reads the sensor, learns, publishes, and now and then saves a checkpoint."""

import binascii
import gc
import json
import os
import sys

from modeswarm_board import flash, wire
from modeswarm_board.dsos import DSOS
from modeswarm_board.memory import check_memory
from modeswarm_board.watchdog import Watchdog

if sys.implementation.name == "micropython":
    from time import sleep_ms, ticks_add, ticks_diff, ticks_ms  # type: ignore[attr-defined]
else:
    from modeswarm_board.cpython import sleep_ms, ticks_add, ticks_diff, ticks_ms

_CHORES_MS = 50
_SILENCE_SECONDS = 60
_WIFI_SECONDS = 15  # between two looks at it
_FIRST_SAVE_SECONDS = 600


def run(
    read: object,
    channels: list,
    *,
    rate: float = 10,
    group: str = "default",
    device: str = "",
    broker: str = "",
    login: tuple = (),
    ca: bytes = b"",
    wifi: tuple = (),
    capacity: int = 64,
    interval: float = 60,
    checkpoint_interval: float = 6 * 3600,
    state: str = "modeswarm",
    time_server: str = "pool.ntp.org",
    watchdog: bool = True,
) -> None:
    """Call `read` `rate` times a second until it raises EOFError. docs/boards.md describes each setting."""
    # These two are compiled before the free memory is measured. A board without a network may lack what they import.
    if broker:
        from modeswarm_board.mqtt import Publisher
    if wifi:
        from modeswarm_board.wifi import Wifi
    check_memory(channels, capacity, has_tls=bool(ca))
    board = Board(channels, capacity, state, group, device)
    if broker:
        board.link = Publisher(broker, (wire.topic(board.where, "status"), _status("offline")), login, ca)
    if wifi:
        board.wifi = Wifi(wifi, time_server if ca else "")
    guard = Watchdog(watchdog)
    try:
        board.run(read, rate, interval, checkpoint_interval, guard)
    except Exception as error:
        guard.restart(error)
        raise
    finally:
        guard.release()


def _status(health: str, detail: str = "") -> str:
    return json.dumps({"online": health != "offline", "health": health, "detail": detail})


class Board:
    def __init__(self, channels: list, capacity: int, state: str, group: str, device: str) -> None:
        if not device:
            if not flash.exists(state + ".id"):
                flash.write(state + ".id", b"board-" + binascii.hexlify(os.urandom(4)))
            with open(state + ".id") as file:
                device = file.read().strip()
        self.where = wire.address(group, device)
        self.link = self.wifi = None
        self._channels, self._path, self._health = channels, state + ".checkpoint", ""
        self._complain_at = 1  # skipped readings
        self._rejected_at_last_sample = 0
        ranges = [channel[2:4] for channel in channels]
        self._declared = binascii.crc32(
            wire.names(channels) + " ".join(f"{low:g} {high:g}" for low, high in ranges).encode()
        )
        self.swarm, stored = DSOS(ranges, capacity), ()
        if flash.exists(self._path) and not (stored := flash.load(self._path, self.swarm, self._declared)):
            del self.swarm  # make room first
            self.swarm = DSOS(ranges, capacity)
        self._buffer = bytearray(wire.snapshot_size(channels, capacity))
        self._state, self._boot = stored or (int.from_bytes(os.urandom(8), "little"), -1)
        self._boot, self._sequence = self._boot + 1, 0

    def run(self, read: object, rate: float, interval: float, checkpoint_interval: float, guard: Watchdog) -> None:
        # Time is kept as countdowns of seconds, since the tick counter wraps within days.
        period_us, owed_us = int(1e6 / rate), 0
        next_sample = last_chores = ticks_ms()
        pause, save_pause = min(1, interval), min(_FIRST_SAVE_SECONDS, checkpoint_interval)
        to_publish, to_save, to_join, quiet, seen = pause, save_pause, 0.0, 0.0, self.swarm.samples
        while True:
            now = ticks_ms()
            if ticks_diff(now, next_sample) >= 0:
                owed_us = owed_us % 1000 + period_us
                late = ticks_diff(now, next_sample) > 1000
                next_sample = ticks_add(now if late else next_sample, owed_us // 1000)
                try:
                    self._sample(read)
                except EOFError:
                    return self._finish(guard)
            if ticks_diff(now, last_chores) >= _CHORES_MS:
                passed, last_chores = ticks_diff(now, last_chores) / 1000, now
                to_publish, to_save, to_join = to_publish - passed, to_save - passed, to_join - passed
                quiet += passed
                if seen != self.swarm.samples:
                    quiet, seen = 0, self.swarm.samples
                    self._rejected_at_last_sample = self.swarm.rejected
                guard.feed()
                if self.wifi and to_join <= 0:
                    to_join = _WIFI_SECONDS
                    self.wifi.tend()
                self._report_health(is_quiet=quiet > max(_SILENCE_SECONDS, 5 / rate))
                if to_publish <= 0 and not self._is_buffer_busy():
                    to_publish = pause = min(2 * pause, interval)  # often at first, so that a new board shows at once
                    self._publish()
                    self._health = ""  # say it again: the will of the connection before a power cut comes late
                if to_save <= 0:
                    to_save = save_pause = min(2 * save_pause, checkpoint_interval)  # so that short shifts are kept
                    self._save()
                if self.link:
                    self.link.poll()
            if (wait := ticks_diff(next_sample, ticks_ms())) > 0:
                sleep_ms(min(wait, _CHORES_MS))

    def _sample(self, read: object) -> None:
        try:
            sample = read()  # type: ignore[operator]
            if sample is not None:
                self.swarm.learn_one(sample)
        except EOFError:
            raise
        except Exception as error:  # drivers raise all kinds, and return all kinds; if it lasts, the health says so
            self.swarm.rejected += 1
            if self.swarm.rejected >= self._complain_at:
                self._complain_at *= 8
                print(f"modeswarm: {self.swarm.rejected} readings skipped so far; the last: {error!r}")

    def _report_health(self, is_quiet: bool) -> None:
        if not is_quiet:
            self._report("ok")
        elif self.swarm.rejected > self._rejected_at_last_sample:
            self._report("refusing")
        else:
            self._report("silent")

    def _report(self, health: str) -> None:
        if self.link and health != self._health:
            self._health = health
            detail = f"{self.swarm.rejected} readings skipped" if self.swarm.rejected else ""
            if health == "silent":
                detail = "no reading from the sensor"
            self.link.send(wire.topic(self.where, "status"), _status(health, detail).encode())

    def _is_buffer_busy(self) -> bool:
        return bool(self.link and self.link.is_writing)

    def _publish(self) -> None:
        if not self.swarm.samples:
            return
        if not self._sequence:
            self._save()  # the host must never see a boot number that a reset could bring again
        self._sequence += 1
        gc.collect()
        stamp = self._state, self._boot, self._sequence
        self._send("evidence", wire.encode_evidence(self.swarm, len(self._channels), stamp))
        self._send("snapshot", wire.encode_snapshot(self.swarm, self._channels, stamp, self._buffer))

    def _send(self, kind: str, message: memoryview) -> None:
        if self.link:
            self.link.send(wire.topic(self.where, kind), message)
        else:
            wire.print_frame(self.where, kind, message)

    def _save(self) -> None:
        try:
            flash.save(self._path, self.swarm, self._declared, self._state, self._boot)
        except OSError as error:
            print("modeswarm: the checkpoint cannot be written; free some space. Learning goes on:", error)
            if not self._sequence:  # the boot number is not kept, so go on under a new state id
                self._state = int.from_bytes(os.urandom(8), "little")

    def _finish(self, guard: Watchdog) -> None:
        while self._is_buffer_busy():
            self.link.poll()
        self._publish()
        self._save()
        self._report("offline")
        while self.link and not self.link.idle:
            self.link.poll()
            guard.feed()
            sleep_ms(5)
