"""Months, money, exports and counters, against plain sums of a simulated machine's rows."""

import io
import json
import re
import shutil

import httpx
import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from machines import compressor
from modeswarm_host import analyse
from modeswarm_host.cli import keeping
from programs import ROOT, Process, free_port, wait_for

ZONE = "America/New_York"


@pytest.fixture
def log():
    times = pd.date_range("2026-01-01", "2026-04-10", freq="30min", tz=ZONE, name="time")
    kilowatts = 2 + 10 * ((times.hour >= 18) | (times.hour < 2)) + np.random.default_rng(0).normal(0, 0.1, len(times))
    return pd.DataFrame({"kW": kilowatts.round(3)}, times)


def by_month(log):
    return (log["kW"].groupby(log.index.month).sum() / 2).tolist()


def table(site, path, **query):
    return pd.read_csv(io.BytesIO(site.web.get(f"/api/{path}", params=query).content))


def test_analyse_gives_months_and_their_cost(log):
    usage = analyse(log, price=0.25).usage(by="month").to_pandas().groupby("start")
    assert usage["energy_kwh"].sum().tolist() == pytest.approx(by_month(log), rel=1e-3)
    assert (4 * usage["cost"].sum()).tolist() == pytest.approx(by_month(log), rel=1e-3)
    assert (usage["seconds"].sum() / 3600).tolist()[:3] == [744, 672, 743]


def test_the_host_goes_by_the_plants_months_and_by_whole_ids(site, log):
    for name in ("pump1", "pump10"):
        site.upload(f"{name}.csv", log.to_csv(), timezone=ZONE)
    site.web.put("/api/knowledge", json={"price": 0.25}).raise_for_status()
    site.web.put("/api/knowledge", json={"sensitivity": 2}).raise_for_status()  # as an older program would
    assert site.settled()["timezone"] == ZONE
    months = table(site, "usage.csv", by="month", device="pump1").groupby("start")
    assert (4 * months["cost"].sum()).tolist() == pytest.approx(by_month(log), rel=1e-3)
    assert list(months.groups)[3] == "2026-04-01 00:00:00-04:00"

    march = {"from": "2026-03-01", "to": "2026-04-01", "device": "pump1"}
    history = site.web.get("/api/history", params=march).json()
    assert sum(mode["earlier_seconds"] for mode in history["modes"]) == 672 * 3600
    assert sum(mode["earlier_energy_kwh"] for mode in history["modes"]) == pytest.approx(by_month(log)[1], rel=1e-3)
    stays = table(site, "stays.csv", **march)
    assert (set(stays["device"]), stays["seconds"].sum()) == ({"pump1"}, 743 * 3600)
    assert len(table(site, "cycles.csv", **march)) == 31

    night = {"from": "2026-03-01T00:00", "to": "2026-03-01T04:00", "device": "pump1"}
    report = site.web.get("/api/report", params=night).text
    fleet = json.loads(re.search(r'type="application/json">(.*?)</script>', report)[1])["fleet"]
    assert ([mode["share"] for mode in fleet["modes"]], fleet["timezone"]) == ([0.5, 0.5], ZONE)


def counters(site):
    families = text_string_to_metric_families(site.web.get("/metrics").text)
    samples = [
        each for family in families for each in family.samples if each.name == "modeswarm_device_mode_seconds_total"
    ]
    return {each.labels["mode"]: each.value for each in samples}


def test_counters_rise_with_new_rows_and_never_fall(site, log):
    site.upload("pump.csv", log[1000:2000].to_csv())
    site.settled()
    first = counters(site)
    assert sum(first.values()) == 1000 * 1800
    site.web.put("/api/knowledge", json={"rules": [{"name": "High", "when": "kW > 12"}]})
    site.settled()
    assert counters(site) == first
    site.upload("pump.csv", log.to_csv())
    site.settled()
    assert sum(counters(site).values()) == len(log) * 1800
    assert all(counters(site)[mode] >= seconds for mode, seconds in first.items())


def test_the_grafana_dashboards_queries_give_figures_in_prometheus(site, log, keep, tmp_path):
    site.upload("pump.csv", log.to_csv())
    site.settled()
    target = site.url.removeprefix("http://")
    scrape = {"job_name": "modeswarm", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    address = f"127.0.0.1:{free_port()}"
    flags = (
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    )
    keep(Process(tmp_path / "prometheus.log", "prometheus", *flags))

    def figures(query):
        query = (
            query.replace("$group", "default")
            .replace("$device", ".*")
            .replace("$__range", "1h")
            .replace("$__interval", "1h")
        )
        try:
            return site.web.get(f"http://{address}/api/v1/query", params={"query": query}).json()["data"]["result"]
        except (httpx.TransportError, ValueError):  # it is still starting
            return None

    dashboard = json.loads((ROOT / "host/deploy/grafana.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(queries) >= 6
    for query in queries:
        assert wait_for(lambda query=query: figures(query))


def test_counters_take_a_gap_that_is_filled_later(site, log):
    for name, rows in {"a.csv": log[:1000], "c.csv": log[2000:], "b.csv": log[1000:2000]}.items():
        site.upload(name, rows.to_csv(), device="pump")
        site.settled()
    assert sum(counters(site).values()) == len(log) * 1800


def test_a_later_file_without_a_zone_is_in_the_groups(site, log):
    plain = log[:1000].tz_localize(None)
    site.upload("a.csv", plain.to_csv(), timezone=ZONE)
    site.upload("b.csv", plain.to_csv())
    site.settled()
    assert table(site, "stays.csv").groupby("device")["start"].min().nunique() == 1


def test_a_machine_that_never_stops_has_each_months_own_energy_and_one_stay(site, log):
    log["kW"] = np.linspace(12, 14, len(log)) + np.random.default_rng(0).normal(0, 0.1, len(log))
    site.upload("pump.csv", log.to_csv(), timezone=ZONE)
    site.settled()
    site.web.put("/api/knowledge", json={"rules": [{"name": "On", "when": "kW > 5"}]})
    [mode] = site.settled()["modes"]
    assert table(site, "usage.csv", by="month")["energy_kwh"].tolist() == pytest.approx(by_month(log), rel=1e-4)
    trend = site.web.get("/api/trend", params={"channel": "kW", "mode": mode["id"]}).json()["devices"]["pump"]
    assert trend[:-1] == pytest.approx(log["kW"].resample("D").mean().tolist()[:-1], abs=0.02)
    assert table(site, "stays.csv")["seconds"].tolist() == [len(log) * 1800]
    day = site.web.get("/api/history", params={"from": "2026-02-01", "to": "2026-02-02"}).json()
    assert [each["start"] for each in day["devices"][0]["segments"]] == [log.index[0].timestamp()]


@pytest.mark.parametrize("limit", [1.9, 2.0, 2.1, 2.2])
def test_what_a_rule_leaves_of_a_mode_stays_in_it(log, limit):
    names = analyse(log, rules={"Low": f"kW <= {limit}"}).rows.to_pandas()
    assert ((names["name"] == "Low").sum(), (names["mode"] < 0).sum()) == ((log["kW"] <= limit).sum(), 0)


def test_a_restore_sets_the_counters_to_zero_and_the_shipped_scrape_config_is_valid(site, command, tmp_path):
    def counted():
        site.settled()
        families = text_string_to_metric_families(site.web.get("/metrics").text)
        return sum(s.value for each in families for s in each.samples if s.name.endswith("mode_seconds_total"))

    log = compressor(4)
    site.upload("unit.csv", log[:96].to_csv())
    assert counted() == 86_400
    keeping.back_up(tmp_path / "host", tmp_path / "backup")
    site.upload("unit.csv", log[96:192].to_csv())
    assert counted() == 2 * 86_400
    keeping.restore(tmp_path / "host", tmp_path / "backup")
    assert counted() == 0
    site.upload("unit.csv", log[96:144].to_csv())
    assert counted() == 43_200
    shutil.copytree(ROOT / "host/deploy", tmp_path / "deploy")
    (tmp_path / "deploy/modeswarm-token").write_text("sesame")
    command("promtool", "check", "config", tmp_path / "deploy/prometheus.yml", check=True)
