"""A backup and two gateways' state folders, as 0.3.0 left them, open whole. The pumps are simulated.

Each has a row every five minutes. The backup has five days of pump7 and an upload of two more machines. One state
folder has a sixth day in its unsent journal, and the other has a seventh in its backlog.
"""

import shutil
from pathlib import Path

import pytest

from modeswarm_host.cli import keeping
from programs import Process, wait_for

SAMPLES = Path(__file__).with_name("0.3.0")
SIXTH_DAY, DAY = 1_772_841_600, 86_400


@pytest.fixture
def restored(site, tmp_path):
    keeping.restore(tmp_path / "host", SAMPLES / "backup.sqlite")
    site.settled("pumps")
    return site


def usage(site, **query):
    return site.web.get("/api/usage", params=query).json()["usage"]


def test_the_backup(restored, tmp_path):
    fleet = restored.settled("pumps")
    names = {mode["id"]: mode["name"] for mode in fleet["modes"] if mode["accepted"]} | {-1: "No mode"}
    assert {(u["device"], names[u["mode"]]): (u["seconds"], u["starts"], u["energy_kwh"]) for u in usage(restored)} == {
        key: pytest.approx(figures, abs=1e-3)
        for key, figures in {
            ("north", "Run"): (43_200, 6, 240.361),
            ("north", "Off"): (43_200, 6, 23.91),
            ("south", "Run"): (43_200, 6, 239.226),
            ("south", "Off"): (43_200, 6, 23.767),
            ("pump7", "No mode"): (4500, 1, 36.368),
            ("pump7", "Run"): (210_900, 30, 1172.043),
            ("pump7", "Off"): (216_000, 30, 120.015),
        }.items()
    }
    assert [fleet["knowledge"][key] for key in ("limits", "price", "timezone")] == [["kW > 27"], 0.3, "Europe/Berlin"]
    alarms = restored.web.get("/api/alarms").json()["alarms"]
    assert sorted((each["kind"], each["note"]) for each in alarms) == [("limit", ""), ("reading", "Filter changed")]
    assert len([path for path in tmp_path.glob("host/recordings/**/*") if path.is_file()]) == 1


@pytest.mark.parametrize(
    ("name", "day", "kwh"), [("gateway", 0, 273.294), ("gateway-without-host", 1, 263.638)], ids=["journal", "backlog"]
)
def test_what_a_gateway_had_not_delivered(restored, broker, keep, tmp_path, name, day, kwh):
    state, log = shutil.copytree(SAMPLES / name, tmp_path / "gateway"), tmp_path / "log.csv"
    log.write_text("time,flow,kW\n" + "".join(f"2026-04-01T00:0{n}Z,0.{n},2.{n}\n" for n in range(9)))
    (tmp_path / "edge.toml").write_text("publish.readings = true")
    flags = "--broker", broker.url, "--id", "pump7", "--group", "pumps", "--config", tmp_path / "edge.toml"
    keep(Process(tmp_path / "log", "modeswarm-edge", "run", log, "--follow", "--state", state, *flags))
    when = {"from": SIXTH_DAY + day * DAY, "to": SIXTH_DAY + (day + 1) * DAY}
    wait_for(lambda: sum(row["energy_kwh"] for row in usage(restored, **when)) == pytest.approx(kwh, abs=0.01), 20)
    traced = restored.web.get("/api/readings", params={"id": "pump7", **when}).json()
    assert (traced["source"], len(traced["times"]) >= 287) == ("gateway", True)
    assert {path.name for path in state.iterdir()}.isdisjoint(["backlog", "trace", "owner", "rules", "model"])
