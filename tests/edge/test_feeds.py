"""What a gateway makes of sources that fail, restart or go bad. It runs on a virtual clock, and has no broker."""

from dataclasses import replace
from unittest import mock

import pytest

from modeswarm_edge import config
from modeswarm_edge.agent.arranging import each_source, state_path
from modeswarm_edge.agent.feed import RETRY_SECONDS, Feed
from modeswarm_edge.agent.gateway import Gateway
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.parsing.table import table_of
from modeswarm_edge.sources.transport import Transport

NOON = 1_772_438_400


class Plc(Transport):
    kind = "PLC"
    is_parted = True

    def batches(self):
        yield from ()


class Bench:
    def __init__(self, folder, transport=None, **source):
        settings = config.Config(id="hall", source=config.Source(address="plc", **source))
        self.gateway = Gateway(settings, StateFolder(folder), False, 0, lambda *_, **__: mock.Mock(connected=False))
        self.feed = Feed(settings, self.gateway)
        self.feed.open(transport or Plc(), 0)
        self.now = 0

    def hear(self, seconds, rows_a_second=1, **fields):
        """A field that is True varies."""
        for _ in range(seconds):
            self.now += 1
            values = {name: value and self.now % 3 + 0.5 for name, value in fields.items()}
            records = [values | {"time": NOON + self.now + n / rows_a_second} for n in range(rows_a_second)]
            self.feed.take(replace(table_of(records, range(rows_a_second)), device="pump"), self.now, self.now)
            list(self.gateway.tend(self.now, NOON + self.now))
        return self.feed.agents["pump"]


def test_a_source_that_is_opened_again_goes_on_where_it_was(tmp_path):
    bench = Bench(tmp_path)
    bench.hear(10, rows_a_second=1000, flow=True)
    bench.feed.open(Plc(), bench.now)
    agent = bench.hear(10, flow=True)
    assert (agent.device.samples, agent.uplink.status.health) == (10_010, "ok")


def test_a_channel_without_values_shows_in_the_health(tmp_path):
    bench = Bench(tmp_path)
    bench.hear(20, flow=True, level=True)
    assert bench.hear(70, rows_a_second=100, flow=True, level=None).uplink.status.health == "refusing"
    assert bench.hear(1, flow=True, level=True).uplink.status.health == "ok"


def test_a_device_that_was_left_out_says_why_and_gets_another_try(tmp_path):
    bench = Bench(tmp_path, channels=["flow"])
    assert 'no field "flow"' in bench.hear(10, booting=True).uplink.status.detail
    agent = bench.hear(int(RETRY_SECONDS) + 10, flow=True)
    assert (agent.rows_learned > 0, agent.uplink.status.health) == (True, "ok")


@pytest.mark.parametrize(("is_partial", "channels"), [(True, ["flow", "level"]), (False, ["flow"])])
def test_a_restart_keeps_a_channel_that_has_only_not_been_heard_yet(tmp_path, is_partial, channels):
    first = Bench(tmp_path)
    first.hear(20, flow=True, level=True)
    first.gateway.close(first.now)
    second = Bench(tmp_path, transport := Plc())
    transport.is_partial = lambda _: is_partial
    device = second.hear(10, flow=True).device
    assert ([each.name for each in device.channels], device.samples) == (channels, 30 if is_partial else 10)


def test_the_state_stays_where_it_is_when_the_sources_are_edited():
    configs = [config.load(sources=[{"address": address, "id": "a"}]) for address in ("COM3", "COM4")]
    assert len({state_path(each, each_source(each)) for each in configs}) == 1
