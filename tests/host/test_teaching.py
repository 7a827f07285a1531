"""Readings, examples, offered cuts and cycles, on simulated machines and on the scorecard's real ones."""

import json
import threading
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge import config
from modeswarm_edge.agent import loop
from modeswarm_host import analyse
from programs import wait_for

START = pd.Timestamp("2026-03-02T00:00Z")


def chiller(seed=0):
    """Off, running or defrosting. Only the difference of two drifting temperatures tells the last two apart."""
    rng = np.random.default_rng(seed)
    states = np.tile(np.repeat([0, 1, 2, 1], [200, 300, 40, 300]), 8)
    ambient = 20 + 8 * np.sin(np.arange(len(states)) / 300)
    columns = {"kW": 30.0 * (states > 0), "supply": ambient + 4 * (states == 2), "return": ambient}
    log = pd.DataFrame(columns) + rng.normal(0, 0.2, (len(states), 3))
    return log.round(3).set_axis(pd.date_range(START, periods=len(log), freq="min", name="time")), states


def marks(log, name, rows):
    return [{"device": "data", "mode": name, "from": log.index[a], "to": log.index[b]} for a, b in rows]


DEFROSTS, RUNS = [(500, 539), (1340, 1379), (2180, 2219)], [(250, 450), (1400, 1600), (2800, 3000)]


def test_a_few_stretches_find_the_rest_and_unmarked_states_stay():
    log, states = chiller()
    found = analyse(log, examples=marks(log, "Defrost", DEFROSTS) + marks(log, "Run", RUNS))
    names = np.array(found.rows["name"].to_pylist())
    assert (set(names[states == 2]), set(names[states == 1])) == ({"Defrost"}, {"Run"})
    assert set(names[states == 0]) == {"Off"}
    assert any("supply - return" in text for text in found.modes["description"].to_pylist())


@pytest.mark.parametrize(
    "text",
    [
        "device,mode,from,to\npump,Off,2026-03-02 00:10,2026-03-02 02:00\n",
        "\ufeffMy marks\n\nTo;From;Mode;Device\n02.03.2026 02:00;02.03.2026 00:10;Off;PUMP\n;;;\n",
    ],
)
def test_a_file_of_examples_as_it_is_saved(command, tmp_path, text):
    log, states = chiller()
    log.to_csv(tmp_path / "pump.csv")
    (tmp_path / "marks.csv").write_text(text)
    flags = "--examples", tmp_path / "marks.csv", "--timezone", "UTC", "--json"
    result = json.loads(command("modeswarm", "replay", tmp_path / "pump.csv", *flags, check=True).stdout)
    assert {mode["name"]: mode["share"] for mode in result["details"]}["Off"] == pytest.approx(np.mean(states == 0))


@pytest.mark.parametrize(
    ("mark", "cause"),
    [
        (("other", "Off", 0, 5), "no readings of such a device"),
        (("data", "Off", "2020-01-01", "2020-01-02"), "holds no row"),
        (("data", "Off", "03/02/2026", "04/02/2026"), "day or the month first"),
        (("data", "Off", 9, 5), "ends before"),
    ],
)
def test_a_bad_example_says_why(mark, cause):
    with pytest.raises(ValueError, match=cause):
        analyse(chiller()[0], examples=[mark])


def test_real_machines_are_taught(scorecard):
    teach = import_module("teach")

    def method(fleet, examples):
        tables = {device: pd.DataFrame(rows).add_prefix("ch") for device, rows in fleet.samples.items()}
        return (
            analyse(tables, examples=[(e.device, f"state {e.mode}", e.first, e.last) for e in examples])
            .rows["mode"]
            .to_numpy()
        )

    wanted = "solar_thermal", "dishwashers", "cylinder_heat_pump"
    fleets = [fleet for fleet in scorecard.real_machines() if fleet.name in wanted]
    assert teach.score(method, fleets, seeds=[1], verbose=False) > 0.8


def test_the_host_previews_an_example_and_keeps_it(site):
    log, states = chiller()
    site.upload("data.csv", log.to_csv())
    site.settled()
    stretches = marks(log, "Defrost", DEFROSTS) + marks(log, "Run", RUNS)
    body = {
        "examples": [
            {"device": "data", "mode": m["mode"], "start": m["from"].timestamp(), "end": m["to"].timestamp()}
            for m in stretches
        ]
    }
    trial = site.web.put("/api/examples?preview=true", json=body).json()
    assert {each["name"]: each["seconds"] for each in trial["changes"]}["Defrost"] == 60 * np.sum(states == 2)
    assert not site.settled()["knowledge"]["rules"]
    site.web.put("/api/examples", json=body).raise_for_status()
    site.web.put("/api/knowledge", json={"rules": [{"name": "Off", "when": "kW < 5"}]}).raise_for_status()
    [defrost] = (mode["id"] for mode in site.settled()["modes"] if mode["name"] == "Defrost")
    [usage] = (row for row in site.web.get("/api/usage").json()["usage"] if row["mode"] == defrost)
    assert (usage["seconds"], usage["starts"]) == (60 * np.sum(states == 2), 8)


def test_an_offered_cut_does_what_it_says(site):
    log, _ = chiller()
    site.upload("pump.csv", log.to_csv())
    site.settled()
    cut = site.web.get("/api/cuts").json()["cuts"][0]
    site.web.put("/api/knowledge", json={"rules": [{"name": "Cut", "when": cut["when"]}]}).raise_for_status()
    assert {mode["name"]: mode["share"] for mode in site.settled()["modes"]}["Cut"] == pytest.approx(
        cut["share"], abs=0.04
    )


def test_a_derived_channel_is_counted_by(command, tmp_path):
    chiller()[0].to_csv(tmp_path / "pump.csv")
    done = command("modeswarm", "replay", tmp_path / "pump.csv", "--derive", "lift = supply - return", "--json")
    assert sorted(round(mode["centre"]["lift"]) for mode in json.loads(done.stdout)["details"]) == [0, 0, 4]


def test_peaks_survive_thinning_and_a_zoom_gives_single_rows(site):
    log, _ = chiller()
    log.iloc[3333, 0] = 99
    site.upload("pump.csv", log.to_csv())
    site.settled()
    whole = site.web.get("/api/readings", params={"id": "pump", "rows": 200, "formula": "supply - return"}).json()
    assert whole["thinned"] and len(whole["times"]) <= 200
    assert (max(whole["channels"]["kW"]), min(whole["channels"]["kW"])) == (99, log["kW"].min())
    assert max(whole["channels"]["supply - return"]) == pytest.approx((log["supply"] - log["return"]).max())
    near = site.web.get(
        "/api/readings", params={"id": "pump", "from": "2026-03-02T01:00Z", "to": "2026-03-02T01:09Z"}
    ).json()
    assert near["channels"]["kW"] == log["kW"][60:70].tolist()

    [running] = (mode["id"] for mode in site.fleet()["modes"] if mode["centre"]["kW"] > 20)
    trend = site.web.get("/api/trend", params={"channel": "supply", "mode": running, "timezone": "UTC"}).json()
    assert np.mean(trend["devices"]["pump"]) == pytest.approx(
        log["supply"][log["kW"] > 20].resample("D").mean().mean(), abs=0.5
    )


@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_gateway_gives_its_readings_only_where_its_config_allows(site, broker, tmp_path, is_allowed):
    log, stop = chiller()[0], threading.Event()
    log.to_csv(tmp_path / "log.csv")
    flags = {"source__address": str(tmp_path / "log.csv"), "source__follow": True, "publish__readings": is_allowed}
    settings = config.load(
        id="pump", state=str(tmp_path / "edge"), broker__url=broker.url, publish__interval=0.5, **flags
    )
    agent = threading.Thread(target=loop.run, args=(settings, stop))
    agent.start()
    try:
        wait_for(lambda: sum(row["seconds"] for row in site.web.get("/api/usage").json()["usage"]) > 3e5)
        answer = site.web.get(
            "/api/readings", params={"id": "pump", "from": "2026-03-02T01:00Z", "to": "2026-03-02T01:09Z"}
        ).json()
    finally:
        stop.set()
        agent.join()
    if is_allowed:
        assert (answer["source"], answer["channels"]["kW"]) == ("gateway", log["kW"][60:70].tolist())
    else:
        assert answer["source"] == "means" and "readings = true" in answer["advice"]
        assert not any(topic.endswith("/readings") for topic in site.heard)


def test_cycles_bridge_pauses_and_point_out_the_odd_one():
    wash = np.tile(np.repeat([150, 1], [6, 2]), 8)
    days = [np.r_[np.ones(500), np.full(60 if day == 4 else 15, 2000), wash, np.ones(700)] for day in range(9)]
    watts = np.concatenate(days) + np.random.default_rng(0).uniform(0, 0.5, sum(map(len, days)))
    log = pd.DataFrame({"power (W)": watts}, pd.date_range(START, periods=len(watts), freq="min"))
    cycles = analyse(log).cycles.to_pandas()
    assert cycles["seconds"].tolist() == [60 * (62 + (60 if day == 4 else 15)) for day in range(9)]
    assert cycles["energy_kwh"][0] == pytest.approx(watts[500:577].sum() / 60_000)
    assert cycles["unlike"].astype(bool).tolist() == [day == 4 for day in range(9)]


def test_the_dishwashers_ran_nineteen_times(shared):
    assert analyse(shared / "data/more_machines/dishwashers").cycles.num_rows == 19


def test_one_marked_mode_is_parted_from_its_state_only_where_it_stands_apart():
    log, states = chiller()
    for name, state, rows in [("Defrost", 2, DEFROSTS), ("Off", 0, [(10, 30)])]:
        names = np.array(analyse(log, examples=marks(log, name, rows)).rows["name"].to_pylist())
        assert ((names == name) == (states == state)).all()


def test_long_marked_stays_do_not_teach_a_channel_that_lags(shared):
    """In the long stops of an air conditioner the supply air is warm. In the short ones it is not."""
    log = pd.read_csv(shared / "data/more_machines/two_stage_air_conditioner/unit.csv.gz", parse_dates=["timestamp"])
    marks = {
        "off": [("04 01:00", "04 04:00"), ("08 01:00", "08 04:00"), ("07 00:30", "07 02:00")],
        "low stage": [("03 13:20", "03 15:00"), ("08 09:00", "08 12:00"), ("11 07:45", "11 09:50")],
        "high stage": [("06 12:08", "06 12:45"), ("10 04:10", "10 05:00"), ("11 12:07", "11 12:48")],
    }
    examples = [("ac", mode, f"2022-08-{a}", f"2022-08-{b}") for mode, own in marks.items() for a, b in own]
    truth = log.pop("label")
    rows = analyse({"ac": log}, examples=examples).rows.to_pandas()
    assert (rows["name"] == truth)[rows["mode"] >= 0].mean() > 0.94
