"""Keeps one source flowing into its feed, a short turn at a time, and opens it again if it fails."""

import logging
import threading

from modeswarm_edge.agent.feed import RETRY_SECONDS, Feed
from modeswarm_edge.agent.reader import Arrival, Reader
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.addresses import naming, open_transport
from modeswarm_edge.sources.clock import steady_time
from modeswarm_edge.sources.transport import TICK_SECONDS, Transport

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.05  # so that a source that floods leaves time for the others


class Intake:
    """An only source that fails ends the run. One of several is tried again if it is live, and else given up."""

    def __init__(self, feed: Feed, transport: Transport, wake: threading.Event, is_only: bool) -> None:
        self.feed = feed
        self.is_over = False
        self.failure: Exception | None = None
        self.is_realtime = transport.is_realtime
        self._is_live = transport.is_live
        self._is_parted = transport.is_parted
        self._wake = wake
        self._is_only = is_only
        self._heard_at = self._ticked_at = self._retry_at = steady_time()
        self._has_had_turn = threading.Event()
        self._reader: Reader | None = self._open(transport)

    def take_turn(self) -> None:
        if not self._has_had_turn.is_set():
            self.feed.heed_plan()
            self._has_had_turn.set()
        try:
            if self._reader:
                self._read(self._reader)
            elif not self.is_over and steady_time() >= self._retry_at:
                self._reader = self._open(open_transport(self.feed.address, self.feed.settings.source, may_grow=True))
        except (Refusal, OSError) as error:
            if self._is_only:
                raise
            self._fail(error)

    def stop(self) -> Reader | None:
        """Stop reading, and learn what has been read. Return the reader, whose thread needs a moment to end."""
        reader, self._reader = self._reader, None
        if reader:
            reader.stop()
            while isinstance(item := reader.poll(), Arrival):
                self.feed.take(item.batch, item.time, steady_time())
        if not self.is_over:
            self.feed.finish(steady_time(), was_stopped=True)
        return reader

    def _open(self, transport: Transport) -> Reader:
        self.feed.open(transport, steady_time())
        return Reader(transport, self._prepare, self._wake)

    def _prepare(self) -> None:
        """Find a file's layout, once the retained plan has said what its fields are."""
        if not self._is_live:
            self._has_had_turn.wait()
        self.feed.prepare()

    def _read(self, reader: Reader) -> None:
        began = steady_time()
        while item := reader.poll():
            if not isinstance(item, Arrival):
                self._end(item.error)
                return
            self.feed.take(item.batch, item.time, steady_time())
            self._heard_at = steady_time()
            if self._heard_at - began > _TURN_SECONDS:
                self._wake.set()
                break
        now = steady_time()
        # Within a busy transport, some of its devices may be silent.
        is_silent = self._is_parted or now - self._heard_at >= TICK_SECONDS
        if now - self._ticked_at >= TICK_SECONDS and is_silent:
            self._ticked_at = now
            self.feed.pass_time(now)
        self.feed.announce(now)

    def _end(self, error: BaseException | None) -> None:
        if error:
            with naming(self.feed.address):
                raise error
        self.feed.finish(steady_time(), was_stopped=False)
        self._reader = None
        self.is_over = True

    def _fail(self, error: Exception) -> None:
        if str(error) != str(self.failure):
            log.error("%s%s", error, f". Retrying every {RETRY_SECONDS:.0f} s" * self._is_live)
        self.failure = error
        if self._reader:
            self._reader.stop()
        self._reader = None
        self._retry_at = steady_time() + RETRY_SECONDS
        self.is_over = not self._is_live
