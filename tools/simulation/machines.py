"""The real gateway and host, with the virtual link and disk. Each notes what an audit needs to know of it."""

import functools
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modeswarm_edge import config
from modeswarm_edge.agent.feed import Feed
from modeswarm_edge.agent.gateway import Gateway
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.table import Lines
from modeswarm_edge.sources.transport import Transport
from modeswarm_host.core.state import HostState
from modeswarm_host.ingest.messages import decode, filters
from modeswarm_host.readings.uploads import Uploads
from modeswarm_host.runtime.dates import TrustedDate
from modeswarm_host.storage import backups
from modeswarm_host.views.host import HostView
from simulation.disk import Disk, PowerCut
from simulation.network import Broker, VirtualLink

GROUP = "default"
STEP = 1200.0  # seconds between two samples
PLACES = {"Idle": (10, 50), "Run": (40, 20), "Boost": (70, 60), "fault": (100, 100)}
NAMED = "Idle", "Run", "Boost"
SPLIT = "Run high", "flow > 40 and flow < 55"  # a rule that cuts through the noise of "Run"
HEADERS = {"flow": "flow", "amps": "amps"}, {"amps": "amps", "flow": "throughput"}, {"flow": "flow"}
_COUNT_SECONDS = 2 * 86_400.0


class Plant:
    """One device's true modes, and what its gateway was given of them."""

    def __init__(self, rng: random.Random) -> None:
        self.mode = NAMED[0]
        self.samples = 0  # that its gateway should now have
        self.saved_samples = 0
        self.saved_until = 0.0  # the time up to which its samples are on disk
        self.has_saved_true_times = False  # the host had told them
        self.header = HEADERS[0]  # the names under which its logger writes the channels
        self.intervals: list[tuple[float, str, float]] = []  # the start, mode and flow of each step that was seen whole
        self.archived_since = 0.0  # the time before which its gateway's card has lost samples
        self.rows: list[tuple[float, float, float]] = []  # the time, flow and amps since the gateway's start
        self.faults: list[float] = []  # the starts of those that a gateway saw whole
        self.fault_times: list[float] = []  # of all faulty samples
        self.excuses: list[tuple[float, float]] = []  # times whose loss was unavoidable, and reported
        self.doubts: list[tuple[float, float]] = []  # times whose hours were reported as perhaps wrong
        self.audited_until = 0.0
        self._rng = rng
        self._steps_left = 0
        self._steps_seen = 0  # of this stay, in one run of the gateway

    def step(self, now: float, is_watched: bool, was_watched: bool, may_fail: bool) -> str:
        rng = self._rng
        if is_watched and was_watched:
            self.intervals.append((now - STEP, self.mode, self.rows[-1][1]))
        self._steps_seen = self._steps_seen + 1 if is_watched and was_watched else 0
        if not self._steps_left:
            if self.mode == "fault" and self._steps_seen >= 10:
                self.faults.append(now - 10 * STEP)
            is_rested = not self.fault_times or now - self.fault_times[-1] > 40 * STEP
            fails = may_fail and is_rested and rng.random() < 0.05
            self.mode = "fault" if fails else rng.choice([mode for mode in NAMED if mode != self.mode])
            self._steps_left = 10 if fails else rng.randint(6, 12)
            self._steps_seen = 0
        self._steps_left -= 1
        self.fault_times += [now] * (self.mode == "fault")
        self.samples += is_watched
        flow, amps = (value + rng.uniform(-1, 1) for value in PLACES[self.mode])
        if not (is_watched and was_watched):
            self.rows = []
        self.rows.append((now, round(flow, 3), round(amps, 3)))
        readings = {"flow": flow, "amps": amps}
        return " ".join(f"{name}={readings[channel]:.3f}" for channel, name in self.header.items())


class Wire(Transport):
    def batches(self):
        raise NotImplementedError("the simulation hands its batches to the feed itself")


class Pi:
    """A gateway. With several plants, their lines share one stream."""

    def __init__(self, name: str, plants: dict[str, Plant], folder: Path, broker: Broker) -> None:
        self.name, self.plants, self.folder = name, plants, folder
        self.disk = Disk(self._note_write)
        self.gateway: Gateway | None = None
        self.is_cut_off = False
        self.clock_error = 0.0  # of the system's clock
        self.was_fed = False
        self._link_class = functools.partial(VirtualLink, broker)
        self._settings = config.load(
            id=name,
            checkpoint_interval=3 * STEP,
            learner__capacity=32,
            source__address="wire",
            source__silence=3 * STEP,
            source__device_by="machine" if len(plants) > 1 else None,
        )

    def boot(self, now: float) -> None:
        self._now = self._booted_at = now
        self._boot_error = self.clock_error
        self._had_wrong_clock = bool(self.clock_error)
        for plant in self.plants.values():
            plant.has_saved_true_times = False
        with self._running():
            steady = now + self._boot_error
            self.gateway = Gateway(
                self._settings, StateFolder(self.folder), len(self.plants) == 1, steady, self._link_class
            )
            if self.name == "pump2":  # its archive is soon full
                self.gateway.store.budget = 60_000
            self._feed = Feed(self._settings, self.gateway)
            self._feed.open(Wire(), steady)

    def feed(self, lines: dict[str, str], now: float) -> None:
        self._now = now
        texts = [f"machine={name} {line}" if len(lines) > 1 else line for name, line in lines.items()]
        self.was_fed = True
        with self._running():
            self._feed.take(Lines(texts), now + self._boot_error, now + self._boot_error)

    def tend(self, now: float) -> None:
        self._had_wrong_clock |= bool(self.clock_error)
        with self._running():
            list(self.gateway.tend(now + self._boot_error, now + self.clock_error))
            for (_, name), agent in self.gateway.agents.items():
                if agent.device and not self.disk.is_full:
                    self.plants[name].saved_until = self._now
            self.talk(now)

    def talk(self, now: float) -> None:
        with self._running():
            if self.is_cut_off:
                self.gateway.link.drop()
            else:
                self.gateway.link.work()
            list(self.gateway.take_messages(now + self._boot_error))

    def shut_down(self, now: float) -> None:
        with self._running():
            for agent in self.gateway.agents.values():
                agent.finish(now + self._boot_error)
            self.talk(now)
            if self.gateway:
                self.gateway.close(now + self._boot_error)
        self.lose_power()

    def lose_power(self) -> None:
        if not self.gateway:
            return
        self.gateway.link.drop()
        for plant in self.plants.values():
            plant.samples = plant.saved_samples
            plant.excuses.append((max(plant.saved_until, self._booted_at), self._now))
            if self._had_wrong_clock and not plant.has_saved_true_times:
                plant.doubts.append((self._booted_at, float("inf")))
        self.gateway = None
        self.was_fed = False

    @contextmanager
    def _running(self) -> Iterator[None]:
        outer = Disk.in_use
        try:
            with self.disk:
                yield
        except PowerCut:
            if outer:
                raise
            self.lose_power()
        finally:
            Disk.in_use = outer

    def _note_write(self, path: Path) -> None:
        name = self.name if self.name in self.plants else path.parent.name.rpartition("-")[0]
        agent = self.gateway and self.gateway.agents.get((GROUP, name))
        if agent and agent.device and path.name == "checkpoint":
            self.plants[name].saved_samples = agent.device.samples
        elif agent and agent.device and path.name == "journal":
            self.plants[name].has_saved_true_times = agent.reporter.courier.dating.has_heard_host


class Server:
    """A host."""

    def __init__(self, folder: Path, broker: Broker) -> None:
        self.folder = folder
        self.disk = Disk()
        self.state: HostState | None = None
        self.restoration = ""
        self.clock_error = 0.0  # of the system's clock, for one turn
        self._broker = broker

    @property
    def group(self):
        return self.state and self.state.groups.get(GROUP)

    @property
    def view(self) -> HostView:
        return self.state.view()

    def boot(self, now: float) -> None:
        self._inbox, self._has_connected, self._counted_at = [], False, -_COUNT_SECONDS
        self.link = VirtualLink(
            self._broker, None, filters([]), receive=self._inbox.append, on_connect=self._note_connection
        )
        self.folder.mkdir(exist_ok=True)
        database, self.restoration = backups.open_database(self.folder)
        database._connection.execute("PRAGMA synchronous = OFF")
        database.save = functools.partial(self._save, database.save)
        self.state = HostState(database, self.link.send)
        # It has no thread here, so `work` gives it its turns.
        self.uploads = Uploads(self, self.folder)
        self._date = TrustedDate()
        self._date.read(now, now)

    def work(self, now: float) -> None:
        state = self.state
        now, self.clock_error = self._date.read(now + self.clock_error, now), 0.0
        state.database._connection.execute(f"PRAGMA query_only = {int(self.disk.is_full)}")
        try:
            self.link.work()
            if self._has_connected:
                self._has_connected = False
                state.take_connection(now)
                self.link.work()
            messages = [decode(each.topic, each.payload, each.retained) for each in self._inbox if each.payload]
            self._inbox.clear()
            state.take_messages(messages, now)
            group = self.group
            if group and group.needs_recount and (not group.result or now - self._counted_at > _COUNT_SECONDS):
                self._counted_at = now
                state.finish_count(group, group.start_count().run(), seconds=0, now=now)
            while group and group.recordings and self.uploads._work_on(self.view.groups[GROUP]):
                pass
            state.send_edits()
            state.sum_hours(seconds=60)
            state.tick(now, self.link.connected)
            self.link.work()
        except PowerCut:
            self.lose_power()

    def command(self, action) -> None:
        action(self.state)

    def query(self, question):
        return question(self.state)

    def try_command(self, action) -> None:
        try:
            with suppress(Refusal):
                action(self.state)
        except PowerCut:
            self.lose_power()

    def lose_power(self) -> None:
        if self.state:
            self.link.drop()
            self.state.database.close()
            self.state = None

    def _note_connection(self) -> None:
        self._has_connected = True

    def _save(self, save, *given) -> None:
        self.disk.step()
        save(*given)
        self.disk.step()
