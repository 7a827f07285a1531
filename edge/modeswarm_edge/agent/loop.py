"""Runs a gateway until its sources end or it is told to stop.

Sources and the link have threads that only fill queues. All learning, judging and writing is done here, in turn. It is
paced by a steady clock, so a wrong or jumping date changes nothing.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator

from modeswarm_edge import config
from modeswarm_edge.agent.feed import Feed
from modeswarm_edge.agent.gateway import Gateway
from modeswarm_edge.agent.intake import Intake
from modeswarm_edge.agent.plan import check_ids, each_source, state_path
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.systemd import Watchdog
from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.kernel import judge_rows
from modeswarm_edge.learner.step import learn_rows
from modeswarm_edge.locking import locked
from modeswarm_edge.mqtt.link import Link
from modeswarm_edge.sources.addresses import open_transport
from modeswarm_edge.sources.clock import steady_time
from modeswarm_edge.sources.transport import TICK_SECONDS

log = logging.getLogger(__name__)

_GOODBYE_SECONDS = 3.0
_RETAINED_SECONDS = 5.0
_HOST_SECONDS = 0.5  # for a host to show that it is there, at the end of a source
_MODEL_SECONDS = 20.0  # for it to count, and to store the journal
_LONGEST_UNTENDED_SECONDS = 5.0
_LONGEST_UNREAD_SECONDS = 0.02  # for which other work keeps the sources waiting
_TENDING_COST = 0.1  # the share of its time that the gateway spends on looking after its agents


def run(settings: config.Config, stop: threading.Event) -> None:
    planned = each_source(settings)
    transports = [open_transport(str(each.source.address), each.source, may_grow=True) for each in planned]
    parted = [
        bool(each.source.device_by) or transport.is_parted for each, transport in zip(planned, transports, strict=True)
    ]
    check_ids(settings, [each for each, is_parted in zip(planned, parted, strict=True) if not is_parted])
    path = state_path(settings, planned)
    with locked(path, "agent"):
        learn_rows.load()
        judge_rows.load()
        gateway = Gateway(settings, StateFolder(path), not settings.sources and not any(parted), steady_time())
        wake = threading.Event()
        intakes = [
            Intake(Feed(each, gateway), transport, wake, is_only=len(planned) == 1)
            for each, transport in zip(planned, transports, strict=True)
        ]
        with gateway.link:
            if not all(transport.is_realtime for transport in transports):
                _wait_for_retained(gateway.link, stop)
            _Loop(gateway, intakes, wake, stop).run()


def _wait_for_retained(link: Link, stop: threading.Event) -> None:
    """A file is read in moments, and must be judged by today's baseline, not by the one that the last run stored.

    A broker sends what it retains before it acknowledges the first status.
    """
    deadline = steady_time() + _RETAINED_SECONDS
    while not (link.idle or link.problem) and steady_time() < deadline and not stop.is_set():
        stop.wait(0.01)


class _Loop:
    def __init__(self, gateway: Gateway, intakes: list[Intake], wake: threading.Event, stop: threading.Event) -> None:
        self._gateway = gateway
        self._intakes = intakes
        self._wake = wake
        self._stop = stop
        self._agents = gateway.agents.values()
        self._watchdog = Watchdog()
        self._tend_at = 0.0

    def run(self) -> None:
        link = self._gateway.link
        try:
            self._learn_and_deliver()
        finally:  # a link that is closed in good order sends no last will
            self._gateway.close(steady_time())
            link.flush(_GOODBYE_SECONDS if link.connected else 0)
        refused = sum(source.refused_lines for intake in self._intakes for source in intake.feed.sources.values())
        log.info("%d rows learned and %d refused in this run", sum(a.rows_learned for a in self._agents), refused)
        if failures := [intake.failure for intake in self._intakes if intake.failure and intake.is_over]:
            raise Refusal(f"a source could not be read: {failures[0]}")

    def _learn_and_deliver(self) -> None:
        try:
            self._follow_sources()
        finally:
            for agent in self._agents:
                agent.save(steady_time())
        if any(agent.has_learned for agent in self._agents):
            self._wait_for_delivery()
            self._deliver_journals()
        elif not self._stop.is_set():
            raise Refusal(f"{self._intakes[0].feed.address} has no usable row; `modeswarm-edge probe` shows why")
        for intake in self._intakes:
            self._say_goodbye(intake)

    def _follow_sources(self) -> None:
        while not self._stop.is_set() and not all(intake.is_over for intake in self._intakes):
            for intake in self._intakes:
                if intake.is_over:
                    self._say_goodbye(intake)
            self._take_turn(TICK_SECONDS / 2)
        if self._stop.is_set():
            deadline = steady_time() + 2 * TICK_SECONDS
            for reader in [intake.stop() for intake in self._intakes]:
                if reader:
                    reader.join(deadline - steady_time())

    def _say_goodbye(self, intake: Intake) -> None:
        for agent in intake.feed.agents.values():
            agent.finish(steady_time())
            agent.say_goodbye(was_stopped=not intake.is_over or bool(intake.failure))

    def _take_turn(self, longest_wait: float) -> None:
        self._wake.wait(longest_wait)
        self._wake.clear()
        self._work_through(self._gateway.take_messages_in_steps(steady_time()))
        self._take_in(self._intakes)
        now = steady_time()
        if now >= self._tend_at:
            self._work_through(self._gateway.tend_in_steps(now, time.time()))
            self._tend_at = now + min((steady_time() - now) / _TENDING_COST, _LONGEST_UNTENDED_SECONDS)

    def _work_through(self, steps: Iterator[None]) -> None:
        """A file can wait, and must: its rows are to be judged by all that has come."""
        taken_in_at = steady_time()
        for _ in steps:
            if steady_time() - taken_in_at > _LONGEST_UNREAD_SECONDS:
                self._take_in([intake for intake in self._intakes if intake.is_realtime])
                taken_in_at = steady_time()

    def _take_in(self, intakes: list[Intake]) -> None:
        for intake in intakes:
            if not self._stop.is_set():
                intake.take_turn()
        self._watchdog.feed(steady_time())

    def _wait_for_delivery(self) -> None:
        """Of the last snapshots: for as long as the broker is merely away, unless told to stop."""
        link = self._gateway.link
        echoes = [agent.uplink.echo for agent in self._agents if agent.has_learned]
        has_warned = False
        while not self._stop.is_set() and not (link.idle and all(echo.is_heard for echo in echoes)):
            for problem in filter(None, [link.permanent_problem, *(echo.denial for echo in echoes)]):
                raise Refusal(f"the last snapshot was not delivered: {problem.text}")
            if link.problem and not has_warned:
                has_warned = True
                log.warning("the last snapshot waits for the broker; start `modeswarm serve`, or check --broker")
            self._take_turn(0.01)

    def _deliver_journals(self) -> None:
        """If a host is there. Otherwise they wait on disk for the next run."""
        journals = [agent.reporter.journal for agent in self._agents]
        for journal in journals:
            journal.hurry(steady_time())
        if not self._wait_until(lambda: any(journal.has_heard_host for journal in journals), _HOST_SECONDS):
            return
        reporters = [agent.reporter for agent in self._agents if agent.has_learned]
        self._wait_until(lambda: all(each.watch.model or not each.backlog for each in reporters), _MODEL_SECONDS)
        while not self._stop.is_set() and any(each.is_catching_up for each in reporters):
            self._take_turn(0.01)
        for journal in journals:
            journal.hurry(steady_time())
        self._wait_until(lambda: all(journal.is_delivered for journal in journals), _MODEL_SECONDS)

    def _wait_until(self, is_done: Callable[[], bool], seconds: float) -> bool:
        began = steady_time()
        while not is_done() and self._gateway.link.connected:
            if steady_time() - began > (min(seconds, _HOST_SECONDS) if self._stop.is_set() else seconds):
                break
            self._take_turn(0.01)
        return is_done()
