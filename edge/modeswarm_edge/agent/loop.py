"""Runs a gateway until its sources end or it is told to stop.

Sources and the link have threads that only fill queues. All learning, judging and writing is done here, in turn. It is
paced by a steady clock, so a wrong or jumping date changes nothing.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator

from modeswarm_edge import config
from modeswarm_edge.agent.arranging import check_ids, each_source, state_path
from modeswarm_edge.agent.feed import Feed
from modeswarm_edge.agent.gateway import Gateway
from modeswarm_edge.agent.guessing import decide_devices
from modeswarm_edge.agent.intake import Intake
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
from modeswarm_edge.sources.wording import counted

log = logging.getLogger(__name__)

_GOODBYE_SECONDS = 3.0
_RETAINED_SECONDS = 5.0
# At the end of a source, for a host to show that it is there: in a group that has never had one, and in one that has
_HOST_SECONDS, _KNOWN_HOST_SECONDS = 0.5, 5.0
_STALLED_SECONDS = 300.0  # for which a host that has answered may then bring nothing forward
_ASKING_SECONDS = 0.25  # between two batches that only ask whether it has found the modes yet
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
        folder, first = StateFolder(path), transports[0]
        if first.is_undecided and not decide_devices(first, str(planned[0].source.address), folder, stop):
            return
        gateway = Gateway(settings, folder, not (settings.sources or parted[0] or first.is_parted), steady_time())
        intakes = [
            Intake(Feed(each, gateway), transport, gateway.wake, is_only=len(planned) == 1)
            for each, transport in zip(planned, transports, strict=True)
        ]
        with gateway.link:
            if not all(transport.is_realtime for transport in transports):
                _wait_for_retained(gateway.link, stop)
            _Loop(gateway, intakes, stop).run()


def _wait_for_retained(link: Link, stop: threading.Event) -> None:
    """Wait a moment for the retained plan.

    A file is read in moments, and must be judged by today's baseline, not by the one that the last run stored.

    A broker sends what it retains before it acknowledges the first status.
    """
    deadline = steady_time() + _RETAINED_SECONDS
    while not (link.idle or link.problem) and steady_time() < deadline and not stop.is_set():
        stop.wait(0.01)


class _Loop:
    def __init__(self, gateway: Gateway, intakes: list[Intake], stop: threading.Event) -> None:
        self._gateway = gateway
        self._intakes = intakes
        self._wake = gateway.wake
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
        is_stalled = False
        if any(agent.has_learned for agent in self._agents):
            self._wait_for_delivery()
            is_stalled = not self._deliver_journals()
        elif not self._stop.is_set():
            raise Refusal(f"{self._intakes[0].feed.address} has no usable row; `modeswarm-edge probe` shows why")
        for intake in self._intakes:
            self._say_goodbye(intake)
        if waiting := sum(sum(agent.reporter.courier.undelivered()) for agent in self._agents):
            cause = f"the hours of {counted(waiting, 'sample')} wait in {self._gateway.folder.path}"
            if is_stalled:
                raise Refusal(f"the host has stopped taking the journal, so {cause}; run this again once it is back")
            log.warning("%s until a host takes them from the next run", cause)

    def _follow_sources(self) -> None:
        while not self._stop.is_set() and not all(intake.is_over for intake in self._intakes):
            for intake in self._intakes:
                if intake.is_over and (intake.failure or intake.feed.is_delivered):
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
        self._work_through(self._gateway.take_messages(steady_time()))
        self._work_through(self._gateway.answer_questions())
        self._take_in(self._intakes)
        now = steady_time()
        if now >= self._tend_at:
            self._work_through(self._gateway.tend(now, time.time()))
            self._tend_at = now + min((steady_time() - now) / _TENDING_COST, _LONGEST_UNTENDED_SECONDS)

    def _work_through(self, steps: Iterator[None]) -> None:
        """Take these steps, and read the live sources between them.

        A file waits, since its rows are to be judged by all that has come.
        """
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
        """Wait until the broker has the last snapshots. That goes on while it is merely away, unless told to stop."""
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

    def _deliver_journals(self) -> bool:
        """Wait for a host that is there, however slow it is. Return False if it has answered, and then stalled."""
        agents = [agent for agent in self._agents if agent.has_learned and not agent.uplink.is_dormant]
        couriers = [agent.reporter.courier for agent in agents]
        for courier in couriers:
            courier.hurry(steady_time())
        has_had_host = any(agent.reporter.following.plan for agent in agents)
        seconds = _KNOWN_HOST_SECONDS if has_had_host else _HOST_SECONDS
        if not self._wait_until(lambda: any(courier.receipt for courier in couriers), seconds):
            return True
        progress, progress_at = None, steady_time()
        while not self._wait_until(lambda: all(agent.is_delivered for agent in agents), _ASKING_SECONDS):
            if self._stop.is_set():
                self._wait_until(lambda: all(courier.is_delivered for courier in couriers), _HOST_SECONDS)
                return True
            if progress != (progress := [(each.historian.cursor, each.dating.has_heard_host) for each in couriers]):
                progress_at = steady_time()
            if steady_time() - progress_at > _STALLED_SECONDS:
                return False
            for agent in agents:
                if not agent.is_delivered and not agent.reporter.courier.awaits_receipt:
                    agent.reporter.courier.hurry(steady_time())
        return True

    def _wait_until(self, is_done: Callable[[], bool], seconds: float) -> bool:
        began = steady_time()
        while not is_done():
            if steady_time() - began > (min(seconds, _HOST_SECONDS) if self._stop.is_set() else seconds):
                break
            self._take_turn(0.01)
        return is_done()
