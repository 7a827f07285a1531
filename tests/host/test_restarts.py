"""Restarts and outages of a gateway leave all of its machine's time accounted for. The machine is simulated."""

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge.rows.stopwatch import SILENT
from modeswarm_host.core import listing
from virtual import NOON, VirtualSite

ROWS = 600


def irregular_log(kind):
    """Return the log, and each row's true kW."""
    rng = np.random.default_rng(0)
    is_on = np.arange(ROWS) % 2 if kind == "on change" else np.arange(ROWS) // 7 % 2
    kilowatts = rng.normal(2 + 20 * is_on, 0.1).round(2)
    seconds = rng.integers(60, 4000, ROWS) if kind == "on change" else rng.integers(200, 400, ROWS)
    times = NOON - seconds[::-1].cumsum()[::-1]
    total = 1000 + np.r_[0, np.cumsum(kilowatts * seconds / 3600)[:-1]]
    columns = {"Meter (kWh)": total.round(6)} if kind == "meter" else {"kW": kilowatts}
    return pd.DataFrame({"time": pd.to_datetime(times, unit="s", utc=True), **columns}), kilowatts, seconds


@pytest.mark.parametrize("kind", ["on change", "uneven", "meter"])
def test_restarts_cost_no_time_no_start_and_no_energy(tmp_path, kind):
    (log, kilowatts, seconds), file = irregular_log(kind), tmp_path / "log.csv"
    log[:300].to_csv(file, index=False)
    site = VirtualSite(tmp_path, source__address=str(file))

    def assert_exact(rows):
        stays, is_on = site.stays(), kilowatts[:rows] > 10
        lengths = np.r_[seconds[: rows - 1], stays.end[-1] - log["time"][rows - 1].timestamp()]
        on, was_on = stays.take(stays.kilowatts > 10), is_on & (lengths > 0)
        assert stays.seconds.sum() == lengths.sum() and lengths[-1] < 400 and not stays.is_relabelled.any()
        assert (on.seconds.sum(), on.starts.sum()) == (lengths[is_on].sum(), (was_on[1:] > was_on[:-1]).sum())
        assert stays.energy.sum() == pytest.approx(kilowatts[:rows] @ lengths / 3600, rel=1e-6)

    for rows in (300, 301, 301, 308, 315, 316, 450, ROWS):
        log[:rows].to_csv(file, index=False)
        site.read_file()
        assert_exact(rows)
    site.tell({"On": f'"{site.host.group.registry.channels[0].name}" > 10'})
    site.read_file()
    assert_exact(ROWS)
    site.close()


def test_a_feed_lists_its_unknown_time_by_cause_and_gives_a_new_group_its_zone(tmp_path):
    site, rng = VirtualSite(tmp_path, source__timezone="Asia/Tokyo"), np.random.default_rng(0)
    site.hear({"kW": each} for each in rng.normal(5, 1, 60).round(3).tolist())
    site.settle()
    silent_from = site.heard_at + 60
    site.hear([{"kW": 5.0}], seconds=7200)
    silent_until = site.heard_at
    site.hear({"kW": each} for each in rng.normal(5, 1, 10).round(3).tolist())
    site.settle()
    site.gateway.close(site.now)
    stopped_at, site.now = site.heard_at, site.now + 3600
    site.boot()
    site.talk(turns=3)
    started_at = site.now + 60
    site.hear({"kW": each} for each in rng.normal(5, 1, 30).round(3).tolist())
    site.settle()
    [feed] = listing.parts(site.host.state, "default", ["pump"])
    assert feed.unknown == [(silent_from, silent_until, SILENT), (stopped_at, started_at, SILENT)]
    assert site.host.group.registry.settings.knowledge.timezone == "Asia/Tokyo"
    site.close()


def test_a_feed_names_the_channel_that_had_no_value(tmp_path):
    (log, *_), file = irregular_log("uneven"), tmp_path / "log.csv"
    log.assign(kW=log["kW"].mask(log.index.isin(range(200, 260)), -9999)).to_csv(file, index=False)
    site = VirtualSite(tmp_path, source__address=str(file))
    site.read_file()
    site.read_file()
    [(_, end, cause)] = listing.parts(site.host.state, "default", ["pump"])[0].unknown
    assert (end, cause) == (log["time"][260].timestamp(), "kW had no value")
    site.close()


def test_a_sensor_that_is_dead_after_a_restart_is_soon_reported(tmp_path):
    site = VirtualSite(tmp_path, source__silence=60)
    site.hear(({"kW": n % 7} for n in range(40)), seconds=10)
    site.settle()
    site.gateway.close(site.now)
    site.boot()
    site.now += 70
    site.talk(turns=3)
    assert site.host.group.devices["pump"].status.health == "silent"
    site.close()
