"""A gateway that is started again on a growing log gives the figures of one that read it whole. It is simulated."""

import numpy as np
import pandas as pd
import pytest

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
