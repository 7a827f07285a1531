"""Uploads, hours, alarms, notes and rules that a release stored open whole. The streams are simulated."""

import json

import numpy as np
import pytest

from programs import wait_for
from releases import SECOND, THIRD
from simulated import dated_csv, stream

pytestmark = pytest.mark.parametrize("release", [SECOND, THIRD], indirect=True)

NAMES = ["x0", "kW"]
MIDDLES = np.array([[0, 2.0], [40, 20]])
START = 1_772_438_400
KNOWLEDGE = {"rules": [{"name": "Off", "when": "x0 < 10"}], "sensitivity": 0.9}


def cycles(count, seed=0, has_fault=False):
    rows = stream(np.tile(MIDDLES, (count, 1)), 100, seed)
    rows[720:780, 1] += 9 * has_fault
    return rows


def figures(host):
    usage = host.ask("/api/usage")["usage"]
    alarms = host.ask("/api/alarms")["alarms"]
    fleet = host.ask()
    return {
        "modes": sorted((each["id"], each["name"], each["colour"], each["accepted"]) for each in fleet["modes"]),
        "devices": [(each["id"], each["samples"], each["health"], each["detail"]) for each in fleet["devices"]],
        "knowledge": {key: fleet["knowledge"][key] for key in KNOWLEDGE},
        "usage": [(u["device"], u["mode"], round(u["seconds"]), u["starts"], round(u["energy_kwh"], 2)) for u in usage],
        "alarms": sorted((a["id"], a["device"], a["start"], a["end"], a["acknowledged"], a["note"]) for a in alarms),
    }


@pytest.fixture
def worked_in(old, tmp_path):
    """The old host, with two uploads, a gateway, a rule, named and accepted modes, and a note on each alarm."""
    host = old.host()

    def upload(name, rows):
        content = dated_csv(tmp_path / name, rows, NAMES, START).read_bytes()
        host.ask(f"/api/recordings?group=default&name={name}", "POST", content)

    upload("good.csv", cycles(30))
    wait_for(lambda: len(host.ask()["modes"]) == 2)
    host.ask("/api/knowledge", "PUT", KNOWLEDGE)
    wait_for(lambda: "Off" in [mode["name"] for mode in host.ask()["modes"]])
    wait_for(lambda: host.ask("/api/usage")["usage"])
    for mode in host.ask()["modes"]:
        edit = {"accepted": True} if mode["name"] == "Off" else {"accepted": True, "name": "Running"}
        host.ask(f"/api/modes/{mode['id']}", "PATCH", edit)
    host.ask("/api/count", "PUT", {"min_share": 0.05})  # so that the faults make no mode
    upload("later.csv", cycles(10, seed=1, has_fault=True))
    wait_for(lambda: host.ask("/api/alarms")["alarms"])
    old.run(dated_csv(tmp_path / "pump1.csv", cycles(10, seed=2, has_fault=True), NAMES, START))
    wait_for(lambda: len(host.ask("/api/alarms")["alarms"]) == 2 and all(d["pooled"] for d in host.ask()["devices"]))
    wait_for(lambda: all(device["health"] == "finished" for device in host.ask()["devices"]))
    for alarm in host.ask("/api/alarms")["alarms"]:
        host.ask(f"/api/alarms/{alarm['id']}", "PATCH", {"acknowledged": True, "note": f"Filter of {alarm['device']}"})
    return host


@pytest.mark.parametrize("way", ["in place", pytest.param("from a backup", marks=pytest.mark.slow)])
def test_its_work_opens_whole_and_its_uploads_are_still_judged(worked_in, old, new, broker, tmp_path, way):
    before = figures(worked_in)
    assert (len(before["usage"]), len(before["alarms"])) == (8, 2)
    old.output("modeswarm", "backup", tmp_path / "backup", "--state", tmp_path / "host")
    worked_in.stop()
    broker.kill()  # so that nothing can come from retained messages
    broker.start()
    if way == "from a backup":
        new.output("modeswarm", "restore", tmp_path / "backup", "--state", tmp_path / "restored")

    host = new.host("host" if way == "in place" else "restored")
    wait_for(lambda: not host.ask().get("pending"))
    after = figures(host)
    # An upload is labelled again, by the latest model. That moves a few rows of its fault to or from "No mode".
    in_modes = [[row for row in each.pop("usage") if row[1] >= 0] for each in (after, before)]
    assert in_modes[0] == [pytest.approx(row, abs=6) for row in in_modes[1]]
    assert after == before
    host.ask("/api/knowledge", "PUT", KNOWLEDGE | {"sensitivity": 10})
    wait_for(lambda: host.ask("/api/alarms?search=good")["alarms"])


def test_its_fields_of_hours_and_alarms_are_still_there(worked_in, old, new, fields, tmp_path):
    def surface(host, programs):
        facts = set()
        for path in ("/api/fleet", "/api/usage?by=day", "/api/history", "/api/alarms"):
            facts |= fields(host.ask(path), path)
        facts |= set(enumerate(host.read("/api/usage.csv").decode("utf-8-sig").splitlines()[0].split(",")))
        line = "check", tmp_path / "later.csv", "--baseline", tmp_path / "good.csv", "--json"
        return facts | fields(json.loads(programs.output("modeswarm", *line)), "check")

    before = surface(worked_in, old)
    worked_in.stop()
    assert len(before) > 250
    assert {fact for fact in before - surface(new.host(), new) if "seconds.-1" not in str(fact)} == set()  # a mode's id
