"""The journal on its own, with a host that is only a table."""

import random
from contextlib import closing

import numpy as np
import pytest

from modeswarm_edge.agent import journal as limits
from modeswarm_edge.agent.journal import Entries, Journal
from modeswarm_edge.agent.stored_journal import decode_journal, encode_journal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.judge import JudgeMemory
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.protocol.journal import Alarm, Receipt, decode_batch
from modeswarm_host.fleet.group import Group
from modeswarm_host.storage.alarms import Wanted
from modeswarm_host.storage.database import Database

NOON = 1_772_452_800.0


class Gateway:
    """One sample a second, on a clock that began at `clock`."""

    def __init__(self, clock=NOON, kept=None):
        self.journal, self.cutter, self.clock, self.now = Journal(kept or Entries(), 10, clock), StayCutter(), clock, 0

    @property
    def time(self):
        return self.clock + self.now

    def run(self, modes):
        times = self.clock + self.now + np.arange(len(modes))
        closed = self.cutter.push(Samples(np.ones((len(modes), 1)), times, np.ones(len(modes))), np.array(modes))
        self.journal.note_stays(closed, self.cutter.open)
        self.now += len(modes)


class Host:
    def __init__(self, database):
        self.database, self.group, self.bytes = database, Group("g"), 0

    def hear(self, gateway, answers=True):
        if payload := gateway.journal.due_batch(gateway.time):
            batch = decode_batch(payload)
            self.bytes += len(payload)
            self.group.receive("d", batch, payload, NOON + gateway.now)
            self.database.save(self.group, NOON + gateway.now)
            if answers:
                receipt = Receipt(1, batch.number, NOON + gateway.now)
                gateway.journal.take_receipt(receipt, gateway.time)

    def drain(self, gateway):
        while not gateway.journal.is_delivered:
            gateway.now += 1
            gateway.journal.hurry(gateway.time)
            self.hear(gateway)

    def stays(self):
        return self.database.history.read("g", "d", 0, np.inf, width=1)

    def totals(self):
        stays = self.stays()
        return [(stays.seconds[stays.mode == mode].sum(), stays.starts[stays.mode == mode].sum()) for mode in (1, 2)]


@pytest.fixture
def host(tmp_path, keep):
    return Host(keep(closing(Database(tmp_path / "host.sqlite"))))


@pytest.mark.parametrize("seed", range(5))
def test_lost_batches_and_lost_receipts_change_no_figure(host, seed):
    rng, gateway = random.Random(seed), Gateway()
    for _ in range(200):
        gateway.run([1] * 100 + [2] * 50)
        if rng.random() < 0.5:
            gateway.journal.due_batch(gateway.time)
        host.hear(gateway, answers=rng.random() < 0.5)
    host.drain(gateway)
    assert host.totals() == [(20_000, 200), (10_000 - 1, 200)]  # the last sample has not lasted yet


def test_a_pi_that_booted_with_no_clock_has_true_times(host):
    gateway = Gateway(clock=20.0)
    gateway.run([1] * 600 + [2] * 600)
    gateway.journal.note_alarms([Alarm("reading", 320.0, 1, end=330.0)], gateway.time)
    host.drain(gateway)
    assert host.stays().start.tolist() == [NOON, NOON + 600]
    assert host.database.alarms.find("g", 1).alarm.start == NOON + 300


def test_a_machine_that_switches_every_second_gets_hourly_sums(host):
    gateway = Gateway()
    for _ in range(6 * 12):
        gateway.run([1, 2] * 150)
        host.hear(gateway)
    host.drain(gateway)
    assert host.totals() == [(10_800, 10_800), (10_799, pytest.approx(10_800, abs=1))]
    assert (len(host.stays().mode) < 6 * 70, host.bytes < 60_000) == (True, True)


def test_a_long_outage_is_summed_and_loses_no_hour(host, monkeypatch):
    monkeypatch.setattr(limits, "MOST_STAYS", 200)
    gateway = Gateway()
    for _ in range(2000):
        gateway.run([1] * 200 + [2] * 100)
    stored = encode_journal(gateway.journal.to_keep(), JudgeMemory({}))
    assert len(stored) < 20_000
    host.drain(Gateway(kept=decode_journal(stored)[0]))
    assert host.totals() == [(400_000, 2000), (199_999, 2000)]


def test_an_alarm_that_comes_twice_is_one_alarm(host):
    gateway, alarm = Gateway(), Alarm("reading", NOON + 5, 1)
    host.drain(gateway)
    gateway.journal.note_alarms([alarm], gateway.time)
    host.hear(gateway, answers=False)
    alarm.end = NOON + 9
    host.drain(gateway)
    assert [(each.alarm.start, each.alarm.end) for each in host.database.alarms.latest("g", Wanted(), 9)] == [
        (NOON + 5, NOON + 9)
    ]
