"""The threads of a running host.

One thread owns the state. The link, the web server and the counting thread only put events into its queue, and the
web server reads the finished `view` that it leaves. So nothing takes a lock.
"""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from modeswarm_edge import config
from modeswarm_edge.judging.kernel import judge_rows
from modeswarm_edge.locking import locked
from modeswarm_edge.mqtt.bulk_client import BulkClient
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE
from modeswarm_host.core.capacity import MOST_POOLED
from modeswarm_host.core.parts import adopt_earlier_uploads
from modeswarm_host.core.state import HostState
from modeswarm_host.core.today import restart_counters
from modeswarm_host.fleet.count_job import Counted
from modeswarm_host.fleet.group import Group
from modeswarm_host.ingest.messages import decode, filters
from modeswarm_host.runtime.copier import Copier
from modeswarm_host.runtime.dates import TrustedDate
from modeswarm_host.runtime.fetching import Fetcher
from modeswarm_host.runtime.threads import Threads
from modeswarm_host.storage import backups
from modeswarm_host.storage.upload_files import RECORDINGS
from modeswarm_host.views.host import HostView

log = logging.getLogger(__name__)
T = TypeVar("T")

_MOST_WAITING = 20_000  # messages; past that, the link waits
_MESSAGES_A_TURN = 500
_TURN_SECONDS = 0.05
_SUMMING_SECONDS = 0.02  # of each turn in which no message waits
_TICK_SECONDS = 1.0
_PAUSE_SECONDS = 0.2  # after a command, in which more may follow
_REST_SECONDS = 1.0  # between two recounts of a group, or as long as the last one took
_RESTORATION_SECONDS = 86_400.0  # for which a restored database is shown as such
_VIEW_COST = 0.2  # the share of its time that the owner may spend on renewing the view


@dataclass(frozen=True)
class _Command:
    action: Callable[[HostState], Any]
    answer: Future
    changes_state: bool


@dataclass(frozen=True)
class _Counted:
    group: Group
    outcome: "Future[Counted]"
    began_at: float


class _Connected:
    pass


class _MessagesWaiting:
    pass


class Host:
    """Runs while used as a context manager."""

    def __init__(
        self, broker: config.Broker, folder: Path, served: Sequence[str] = (), sends_notices: bool = False
    ) -> None:
        self._events: queue.SimpleQueue[_Command | _Counted | _Connected | _MessagesWaiting] = queue.SimpleQueue()
        self._messages: queue.Queue[Message] = queue.Queue(_MOST_WAITING)  # apart, so that commands need not wait
        self.fetcher = Fetcher()
        self.link = Link(
            broker,
            filters(served),
            receive=self._enqueue,
            on_connect=lambda: self._events.put(_Connected()),
            client_class=BulkClient,
        )
        self.threads = Threads()
        self._folder = folder
        self._date = TrustedDate()
        self._served = served
        self._sends_notices = sends_notices
        with ExitStack() as opened:
            opened.enter_context(locked(folder, "host"))
            self._open_state()
            opened.callback(lambda: self._state.database.close())
            self._cleanup = opened.pop_all()
        self.copier = self._cleanup.enter_context(Copier(folder, self.threads))
        self._counter = self._cleanup.enter_context(ThreadPoolExecutor(1, "counting"))
        self._stop = threading.Event()
        self._is_counting = False
        self._next_count_at: dict[str, float] = {}  # by group
        self._next_view_at = 0.0
        self._next_tick_at = 0.0
        self._commanded_at = 0.0
        self.view = HostView()

    def __enter__(self) -> Self:
        judge_rows.load()  # now, and not while messages and commands wait
        for group in self._state.groups.values():  # so that the first page shows all that the last one did
            began_at = time.monotonic()
            self._take_count(_Counted(group, self._counter.submit(group.start_count(MOST_POOLED).run), began_at))
        self._renew_view()
        self._cleanup.callback(self.threads.start("state", self._own_state).join)
        self._cleanup.callback(self._stop.set)
        self._cleanup.enter_context(self.link)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def healthy(self) -> bool:
        is_hearing = self.link.connected and not self.link.refusal and not self.view.is_deaf
        return is_hearing and not self.view.disk_error and not self.threads.failures

    def command(self, action: Callable[[HostState], T]) -> T:
        """Have the owner change the state. When this returns, `view` shows the change."""
        return self._call(action, changes_state=True)

    def query(self, action: Callable[[HostState], T]) -> T:
        """Have the owner read or write what no view holds, such as the history."""
        return self._call(action, changes_state=False)

    def _call(self, action: Callable[[HostState], T], changes_state: bool) -> T:
        answer: Future[T] = Future()
        self._events.put(_Command(action, answer, changes_state))
        return answer.result(timeout=120)

    def _enqueue(self, message: Message) -> None:
        if message.topic.endswith(f"/{topics.READINGS}"):
            self.fetcher.take(message)
        elif message.payload:
            self._messages.put(message._replace(payload=message.payload[: LARGEST_MESSAGE + 1]))
            if self._events.empty():
                self._events.put(_MessagesWaiting())

    # From here on, only the owner's thread

    def _now(self) -> float:
        return self._date.read(time.time(), time.monotonic())

    def _open_state(self) -> None:
        database, self._restoration = backups.open_database(self._folder)
        database.notices.is_on = self._sends_notices
        self._state = HostState(database, self.link.send, self._served)
        for group in self._state.groups.values() if self._restoration else ():
            restart_counters(group, self._now())
            self._state.save(group)
        adopt_earlier_uploads(self._state, self._folder / RECORDINGS)
        self._opened_at = time.monotonic()

    def _take_backup(self) -> None:
        """Take the backup that `modeswarm restore` has staged."""
        with self.copier.busy:
            self._state.database.close()
            self._open_state()
        self.link.reconnect()  # so that what the broker retains comes again
        self._renew_view()

    def _own_state(self) -> None:
        while not self._stop.is_set() or not self._messages.empty():
            try:
                self._tick()
                self._take_events()
                self._take_messages()
                self._start_count()
                self._state.sum_hours(_SUMMING_SECONDS if self._messages.empty() else 0)
                if time.monotonic() >= self._next_view_at:
                    self._renew_view()
            except Exception:  # one odd message or group must not end the host
                log.exception("the host met an error, and goes on")

    def _tick(self) -> None:
        if time.monotonic() >= self._commanded_at + _PAUSE_SECONDS:
            self._state.send_edits()
        if time.monotonic() >= self._next_tick_at:
            self._next_tick_at = time.monotonic() + _TICK_SECONDS
            if (self._folder / backups.STAGED).exists():
                self._take_backup()
            self._state.tick(self._now(), is_connected=self.link.connected)

    def _take_events(self) -> None:
        with suppress(queue.Empty):
            event = self._events.get(block=self._messages.empty(), timeout=_TURN_SECONDS)
            while True:
                match event:
                    case _Command():
                        self._obey(event)
                    case _Counted():
                        self._take_count(event)
                    case _Connected():
                        self._state.take_connection(self._now())
                event = self._events.get_nowait()

    def _take_messages(self) -> None:
        messages = [self._messages.get() for _ in range(min(self._messages.qsize(), _MESSAGES_A_TURN))]
        self._state.take_messages([decode(each.topic, each.payload, each.retained) for each in messages], self._now())

    def _obey(self, command: _Command) -> None:
        try:
            try:
                result = command.action(self._state)
            finally:
                if command.changes_state:
                    self._commanded_at = time.monotonic()
                    self._next_count_at = {}  # the user is waiting
                    self._renew_view()
            command.answer.set_result(result)
        except Exception as error:
            command.answer.set_exception(error)

    def _start_count(self) -> None:
        """Start to find the modes of the group that has waited longest."""
        now = time.monotonic()
        waiting = {group: self._next_count_at.get(name, 0) for name, group in self._state.groups.items()}
        due = [group for group, since in waiting.items() if group.needs_recount and since <= now]
        if due and not self._is_counting and not self._stop.is_set():
            group = min(due, key=waiting.__getitem__)
            outcome = self._counter.submit(group.start_count(MOST_POOLED).run)
            self._is_counting = True
            outcome.add_done_callback(lambda _: self._events.put(_Counted(group, outcome, began_at=now)))

    def _take_count(self, counted: _Counted) -> None:
        self._is_counting = False
        group = counted.group
        try:
            result = counted.outcome.result()
            self._state.finish_count(group, result, seconds=time.monotonic() - counted.began_at, now=self._now())
        except Exception as error:
            self._state.fail_count(group, error)
        now = time.monotonic()
        may_rest = group.result and not group.awaits_count
        self._next_count_at[group.name] = now + max(_REST_SECONDS, now - counted.began_at) if may_rest else now

    def _renew_view(self) -> None:
        began_at = time.monotonic()
        is_recent = began_at - self._opened_at < _RESTORATION_SECONDS
        self.view = replace(self._state.view(), restoration=self._restoration if is_recent else "")
        self._next_view_at = began_at + (time.monotonic() - began_at) / _VIEW_COST
