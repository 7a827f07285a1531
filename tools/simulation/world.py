"""The whole simulated site, step by step, with an operator who names modes and answers the page."""

import logging
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from modeswarm_edge.judging.judge import assign
from modeswarm_host.core import edits
from simulation.machines import GROUP, NAMED, PLACES, STEP, Pi, Plant, Server
from simulation.network import Broker

START = 1_798_761_600.0  # a midnight
_WARM_UP_STEPS = 220


class Logbook(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        self.lines[str(record.msg)] += 1

    def count(self, words: str) -> int:
        return sum(count for line, count in self.lines.items() if words in line)


class World:
    def __init__(self, folder: Path, seed: int, logbook: Logbook) -> None:
        self.folder = folder
        self.rng = random.Random(seed)
        self.logbook = logbook
        self.now = START
        self.broker = Broker(self.rng)
        self.plants = {name: Plant(self.rng) for name in ("pump1", "pump2", "pump3", "plug1", "plug2")}
        layout = {"pump1": ["pump1"], "pump2": ["pump2"], "pump3": ["pump3"], "hall": ["plug1", "plug2"]}
        self.pis = [
            Pi(name, {each: self.plants[each] for each in own}, folder / name, self.broker)
            for name, own in layout.items()
        ]
        self.host = Server(folder / "host", self.broker)
        self.intruders: list[Server] = []
        self.clones: list[Pi] = []
        self.names: dict[str, str] = {}  # what the operator calls each true mode
        self.notes: set[str] = set()  # that the operator has left on incidents
        self.errors: list[str] = []
        self.checked: Counter[str] = Counter()
        self._repairs: list[tuple[float, Callable[[], None]]] = []
        self._asleep_until: dict[Pi | Server, float] = {}

    def begin(self) -> None:
        for _ in range(_WARM_UP_STEPS):
            self.step()
        edits.tell_knowledge(self.host.state, GROUP, lambda old: replace(old, renamed_channels={"throughput": "flow"}))
        self.recount()
        while len(self.host.group.mode_ids) != len(NAMED):  # so few samples can give a mode too many
            self.step()
            self.recount()
        self.name_modes(accepts=True)
        self.settle()
        for plant in self.plants.values():
            plant.audited_until = self.now

    def later(self, repair: Callable[[], None], most_steps: int = 8) -> None:
        self._repairs.append((self.now + STEP * self.rng.randint(1, most_steps), repair))

    def keep_down(self, machine: Pi | Server) -> None:
        machine.lose_power()
        self._asleep_until[machine] = self.now + STEP * self.rng.randint(1, 6)

    def step(self) -> None:
        self.now += STEP
        due = [repair for time, repair in self._repairs if time <= self.now]
        self._repairs = [each for each in self._repairs if each[0] > self.now]
        for repair in due:
            repair()
        for pi in (*self.pis, *self.clones):
            if not pi.gateway and self._asleep_until.get(pi, 0) <= self.now:
                pi.boot(self.now)
            watching = {"is_watched": bool(pi.gateway), "was_watched": pi.was_fed, "may_fail": bool(self.names)}
            lines = {name: plant.step(self.now, **watching) for name, plant in pi.plants.items()}
            if pi.gateway:
                pi.feed(lines, self.now)
        if not self.host.state and self._asleep_until.get(self.host, 0) <= self.now:
            self.host.boot(self.now)
        self.broker.release_delayed(share=0.5)
        self.converse(self.now)
        if self.rng.random() < 0.3:
            self._answer_the_page()
        self._check_gateways()

    def converse(self, now: float) -> None:
        for pi in (*self.pis, *self.clones):
            if pi.gateway:
                pi.tend(now)
        before, told = self._host_samples(), self.logbook.count("went back")
        for server in (self.host, *self.intruders):
            if server.state:
                server.work(now)
        if any(0 < count < before.get(name, 0) for name, count in self._host_samples().items()):
            self.expect("setbacks reported", self.logbook.count("went back") > told)
        for pi in (*self.pis, *self.clones):
            if pi.gateway:
                pi.talk(now)

    def settle(self) -> None:
        """Mends everything, and lets all that waits arrive."""
        for _, repair in self._repairs:
            repair()
        self._repairs, self._asleep_until = [], {}
        self.broker.mishaps.clear()
        self.broker.release_delayed(share=1)
        for machine in (self.host, *self.pis):
            machine.disk.steps_until_cut = None
        for link in list(self.broker.links):  # over TCP, a lost message means a lost connection
            link.drop()
        for _ in range(7):
            self.step()
            self._answer_the_page()

    def recount(self) -> None:
        group = self.host.group
        self.host.state.finish_count(group, group.start_count().run(), seconds=0, now=self.now)

    def mode_ids(self) -> dict[str, int]:
        places = np.array([PLACES[mode] for mode in NAMED], float) - [0.5, 0]  # beside the split
        return dict(zip(NAMED, assign(places, self.host.group.model()).tolist(), strict=True))

    def name_modes(self, accepts: bool = False) -> None:
        for mode, number in self.mode_ids().items():
            self.names[mode] = f"{mode} {self.rng.randrange(1000)}"
            edits.edit_mode(self.host.state, GROUP, number, name=self.names[mode], accepted=accepts or None)
        self.converse(self.now + 10)

    def expect(self, what: str, holds: object, detail: object = "") -> None:
        self.checked[what] += 1
        if not holds:
            self.errors.append(f"step {(self.now - START) / STEP:.0f}: not {what} {detail}")

    def _host_samples(self) -> dict[str, int]:
        return {name: each.samples for name, each in self.host.group.learned.latest.items()} if self.host.group else {}

    def _answer_the_page(self) -> None:
        concern = self.host.state and self.host.state.view().of_groups.get(GROUP)
        if concern and concern.kind == "rival":
            self.host.try_command(lambda state: state.take_over(GROUP, keeps_theirs=True))
            self.checked["takeovers"] += 1

    def _check_gateways(self) -> None:
        for pi in self.pis:
            for (_, name), agent in pi.gateway.agents.items() if pi.gateway else ():
                if agent.device:
                    self.expect("gateway's samples exact", agent.device.samples == self.plants[name].samples, name)
                if self.names and agent.reporter.following.plan:  # a new card has none at first
                    self.expect("alarms still on", len(agent.reporter.following.plan.model.baseline.mode), name)
