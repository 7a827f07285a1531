"""A live machine's past is as exact as a recording's, though its readings stay on its gateway. It is simulated."""

import gzip

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge import config
from modeswarm_edge.protocol.readings import READINGS
from modeswarm_host.core import edits
from modeswarm_host.history.usage import shared_out
from plant import FIGURES, MINUTES, START, Plant, true_log
from programs import listening, wait_for
from virtual import NOON, VirtualSite

ROW = 60 * MINUTES


@pytest.fixture
def plant(broker, keep, tmp_path):
    return keep(Plant(broker, tmp_path, true_log(0)))


def name_and_accept(plant):
    modes = sorted(plant.settled()["modes"], key=lambda mode: mode["centre"]["kW"])
    for mode, name in zip(modes, ["Off", "Part", "Full"], strict=True):
        plant.web.patch(f"/api/modes/{mode['id']}", json={"name": name, "accepted": True}).raise_for_status()
    plant.rules = {"Off": "flow < 10", "Part": "flow < 60", "Full": "flow >= 60"}  # only for the plain calculation
    plant.assert_exact()


def accepted(plant):
    return {mode["name"] for mode in plant.settled()["modes"] if mode["accepted"]}


@pytest.mark.parametrize(
    "columns",
    [{"temp": "temp", "kW": "kW", "flow": "Flow rate"}, {"flow": "flow", "kW": "kW"}],
    ids=["renamed", "dropped"],
)
def test_a_changed_channel_costs_no_history_no_name_and_no_alarm(plant, columns):
    plant.feed(slice(0, 1500))
    name_and_accept(plant)
    plant.change_columns(**columns)
    plant.feed(slice(1500, 3000))
    [concern] = [each for each in plant.assert_exact()["attention"] if each["kind"] == "channels"]
    assert (accepted(plant), plant.ask("alarms")["alarms"]) == ({"Off", "Part", "Full"}, [])
    if concern["gained"]:
        plant.web.put("/api/knowledge", json={"renamed_channels": {concern["gained"][0]: concern["lost"][0]}})
        assert (plant.assert_exact()["attention"], accepted(plant)) == ([], {"Off", "Part", "Full"})


def test_an_added_channel_costs_nothing_and_serves_limits_and_rules(tmp_path):
    log, file = true_log(0).assign(vib=np.where(np.arange(3000) % 400 < 200, 1, 5)), tmp_path / "log.csv"
    level, names, times = (
        log["flow"].div(40).round(),
        ["Off", "Part", "Full"],
        START.timestamp() + ROW * np.arange(3000),
    )
    log.drop(columns="vib")[:2000].to_csv(file)
    site = VirtualSite(tmp_path, source__address=str(file))
    site.now = float(times[-1])
    site.read_file()
    registry = site.host.group.registry
    for mode in registry.current:
        edits.edit_mode(
            site.host.state, "default", mode.id, name=names[round(mode.shape.centre[0] / 40)], accepted=True
        )
    site.settle()
    site.settings = config.load(id="pump", source__address=str(file), source__channels=list(log))
    for until in (2010, 2040, 3000):  # at first it has not been in each mode
        log[2000:until].to_csv(file)
        site.read_file()
        expected = dict(zip(names, ROW * level[:until].value_counts().sort_index(), strict=True))
        assert (site.totals(), site.stays().is_relabelled.any(), site.alarms()) == (expected, False, [])
        assert (len(registry.accepted), registry.settings.knowledge.ignored_channels) == (3, ("vib",))
    site.tell({}, limits=("vib > 3",))
    assert sorted(each.alarm.start for each in site.alarms()) == times[[2200, 2600]].tolist()
    site.tell({"Shaking": "vib > 3"})
    assert site.stays().within(times[2000], np.inf).totals[registry.next_id - 1] == 400 * ROW
    site.close()


def test_a_file_that_is_read_again_without_a_channel_takes_nothing_from_the_past(plant):
    plant.feed(slice(0, 1500))
    plant.settled()
    plant.tell({"High": "kW > 20.1", "Low": "kW <= 20.1"})
    plant.assert_exact()
    plant.flags = {"source__drop": ["kW"]}
    plant.stop_gateway()
    plant.feed(slice(1500, 3000))
    plant.settled()
    days, last_whole_day = plant.reported_days(), "2026-03-28"
    before = plant.plain_days()[:last_whole_day]
    pd.testing.assert_frame_equal(days[FIGURES][:last_whole_day], before, check_dtype=False, rtol=1e-6)
    assert days["relabelled_seconds"].sum() == ROW * 1499  # the rules can only guess at the later rows


@pytest.mark.parametrize("is_named", [False, True])
def test_a_pi_that_is_replaced_while_the_pump_rests_costs_no_running_hour(plant, is_named):
    plant.log.iloc[2000:] = np.random.default_rng(1).normal([0, 2, 20], size=(1000, 3)).round(3)
    plant.feed(slice(0, 2000))
    name_and_accept(plant) if is_named else plant.settled()
    plant.start_gateway()  # so that the last row has lasted, and is delivered
    plant.settled()
    plant.replace_pi()
    plant.feed(slice(2000, 3000))
    wait_for(lambda: plant.settled()["devices"][0]["samples"] == 1000)
    seconds = sorted(row["seconds"] for row in plant.ask("usage")["usage"])
    assert seconds == sorted(ROW * plant.known_rows()["flow"].div(40).round().value_counts())


@pytest.mark.slow
def test_the_cycles_of_long_ago_are_all_there(broker, keep, tmp_path):
    plant = keep(Plant(broker, tmp_path, true_log(0, rows=30_000)))
    plant.feed(slice(0, 30_000))
    plant.settled()
    plant.tell({"Off": "flow < 10", "On": "flow >= 10"}, resting_mode="Off", cycle_pause=0)
    plant.assert_exact()
    first_month = {"from": START.timestamp(), "to": START.timestamp() + 30 * 86_400}
    is_on = plant.log["flow"] >= 10
    starts = plant.log.index[is_on & ~is_on.shift(fill_value=False)].map(lambda time: time.timestamp())
    found = sorted(each["start"] for each in plant.ask("cycles", limit=10_000, **first_month)["cycles"])
    assert found == [start for start in starts if start < first_month["to"]]


def test_a_card_is_true_of_its_rows(plant):
    plant.log["kW"] = plant.log["kW"].where(np.arange(3000) % 7 > 0, 0)  # it drops out in every mode
    plant.feed(slice(0, 3000))
    plant.settled()
    plant.tell({"Dark": "kW == 0"})
    [card] = [mode for mode in plant.settled()["modes"] if mode["name"] == "Dark"]
    assert (card["centre"]["kW"], card["spread"]["kW"]) == (0, 0)
    assert card["centre"]["flow"] == pytest.approx(plant.log["flow"][:-1][plant.log["kW"] == 0].mean(), abs=1e-3)


def test_teaching_and_its_preview_need_no_raw_rows(plant, broker, keep):
    _, heard = keep(listening(broker.url, "#"))
    level = plant.log["flow"].div(40).round()
    stays = (level != level.shift()).cumsum()
    is_warm = (level == 1) & (stays % 2 == 0)
    plant.log["temp"] += 8 * is_warm
    plant.feed(slice(0, 3000))
    plant.settled()
    plant.web.put("/api/count", json={"fixed": 3}).raise_for_status()
    marked = [rows.index for _, rows in plant.log[level == 1].groupby(stays)][:8]
    examples = [
        {"device": "pump", "mode": "Warm" if is_warm[rows[0]] else "Cool"}
        | {"start": rows[0].timestamp(), "end": rows[-1].timestamp()}
        for rows in marked
    ]
    plant.settled()
    trial = plant.web.put("/api/examples?preview=true", json={"examples": examples}).json()
    promised = {each["name"]: each["seconds"] for each in trial["changes"]}["Warm"]
    assert (promised, trial["relabelled_seconds"]) == (pytest.approx(ROW * is_warm[:-1].sum(), rel=0.01), 0)
    plant.web.put("/api/examples", json={"examples": examples}).raise_for_status()
    plant.settled()
    assert plant.reported_days().groupby("name")["seconds"].sum()["Warm"] == promised
    assert not any(payload.startswith(READINGS.magic) for payload in heard.values())


def test_normal_by_dates_finds_the_faults_of_the_rest(plant):
    is_worn = (np.arange(3000) >= 2000) & (plant.log["flow"] > 60)
    plant.log["temp"] += 7 * is_worn
    plant.feed(slice(0, 3000))
    plant.settled()
    plant.web.put("/api/count", json={"fixed": 3}).raise_for_status()
    name_and_accept(plant)
    assert plant.ask("alarms")["alarms"] == []
    good = [START.timestamp(), plant.log.index[2000].timestamp()]
    plant.web.put("/api/normal", json={"periods": [good]}).raise_for_status()
    plant.settled()
    alarms = wait_for(lambda: plant.ask("alarms")["alarms"])
    assert {(each["start"] > good[1], each["live"], each["channels"][0]["name"]) for each in alarms} == {
        (True, False, "temp")
    }


def test_a_merge_of_two_of_the_real_boilers_modes_is_their_sum(site, shared):
    def seconds():
        site.settled()
        return {row["mode"]: row["seconds"] for row in site.web.get("/api/usage").json()["usage"]}

    content = gzip.decompress((shared / "data/alarms/boiler_healthy/jan2025.csv.gz").read_bytes())
    site.upload("boiler.csv", content, timezone="UTC")
    site.settled()
    site.web.put("/api/count", json={"fixed": 4}).raise_for_status()
    before, modes = seconds(), site.settled()["modes"]
    for pair in (modes[:2], modes[1:3], modes[::3]):
        site.web.put("/api/knowledge", json={"merges": [[mode["place"] for mode in pair]]}).raise_for_status()
        merged = [before[mode["id"]] for mode in pair]
        others = [each for mode, each in before.items() if mode not in [own["id"] for own in pair]]
        assert sorted(seconds().values()) == sorted([sum(merged), *others])


@pytest.mark.parametrize("minutes", [5, 15, 60])
def test_a_slow_logs_rows_stay_on_the_gateway_and_its_energy_is_exact(tmp_path, minutes):
    log = true_log(0, rows=300).rename(columns={"temp": "heater"})
    times = NOON - 60 * minutes * np.arange(300, 0, -1)
    site = VirtualSite(tmp_path)
    for first in range(0, 300, 20):
        site.hear(log.assign(time=times)[first : first + 20].to_dict("records"), talks_every=3)
        site.settle()

    def count_rows_on_host(name):
        means = site.stays().means[:, log.columns.get_loc(name)]
        return np.isin(log[name].astype("f4"), means.astype("f4")).sum()

    def assert_energy_of(name):
        edges = np.arange(times[0], times[-1], 3600 if minutes == 60 else 900)
        expected = log[name].groupby(np.searchsorted(edges, times, "right")).sum()[:-1] * minutes / 60
        assert shared_out(site.stays(), site.stays().energy, edges) == pytest.approx(expected.to_numpy(), rel=1e-5)

    assert count_rows_on_host("flow") < 20 and count_rows_on_host("heater") < 20  # a mode's only row in its period
    assert np.average(site.stays().means[:, 0], weights=site.stays().seconds) == pytest.approx(log["flow"][:-1].mean())
    assert_energy_of("kW")
    site.tell({}, energy="heater in kW")
    assert_energy_of("heater")
    assert count_rows_on_host("kW") < 20
    site.close()
