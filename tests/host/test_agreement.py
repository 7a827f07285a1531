"""After any sequence of uploads, live rows, edits, undos and restarts, the figures are those of the raw rows.

The machine is simulated. It has one true log, of which each upload and each run of its gateway gives a stretch.
"""

import io
import random
import threading
from contextlib import ExitStack

import httpx
import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from modeswarm_edge import config
from modeswarm_edge.agent import loop
from modeswarm_host import analyse
from modeswarm_host.cli.serving import running
from programs import wait_for

START = pd.Timestamp("2026-03-02T00:00Z")
LEVELS = np.array([[0, 2.0], [40, 20], [80, 60]])
ROWS_A_DAY = 288
DAYS = 16
RULES = ["flow < 10", "flow > 60", "flow >= 40 and flow < 60", "kW > 2 and kW < 10"]  # the last two cut a mode


def true_log(seed):
    rng = np.random.default_rng(seed)
    levels = np.repeat(np.arange(1000) % 3, rng.integers(10, 40, 1000))[: DAYS * ROWS_A_DAY]
    log = pd.DataFrame(rng.normal(LEVELS[levels]).round(3), columns=["flow", "kW"])
    return log.set_axis(pd.date_range(START, periods=len(log), freq="5min", name="time")), levels


class Plant:
    def __init__(self, seed, broker, folder):
        self.rng, self.broker, self.folder = random.Random(seed), broker, folder
        self.log, self.levels = true_log(seed)
        self.rules = []
        self.uploads = set()  # first and last days
        self.is_fed = np.zeros(len(self.log), bool)
        self.fed_days = 0
        self.stack = ExitStack()
        self.restart()

    def restart(self):
        self.stack.close()
        options = {"listen": None, "bind": "127.0.0.1", "port": 0, "folder": self.folder / "host"}
        up = self.stack.enter_context(running(config.Broker(self.broker.url), **options))
        self.web = self.stack.enter_context(httpx.Client(base_url=up.dashboard, trust_env=False, timeout=60))
        wait_for(lambda: up.host.healthy)

    def upload(self):
        first = self.rng.randrange(DAYS - 3)
        days = first, first + self.rng.randint(2, 3)
        content = self.log[days[0] * ROWS_A_DAY : days[1] * ROWS_A_DAY].to_csv()
        self.web.post("/api/recordings?group=default&name=pump.csv", content=content).raise_for_status()
        self.uploads.add(days)

    def remove(self):
        parts = [part for part in self.web.get("/api/recordings").json()["parts"] if part["id"] != "live"]
        if len(parts) > 1:
            part = self.rng.choice(parts)
            self.web.delete("/api/recordings", params={"id": "pump", "part": part["id"]}).raise_for_status()
            first = round((part["start"] - START.timestamp()) / 86_400)
            self.uploads.remove((first, first + part["rows"] // ROWS_A_DAY))

    def feed(self):
        rows = slice(self.fed_days * ROWS_A_DAY, (self.fed_days + 2) * ROWS_A_DAY)
        self.fed_days += 3
        self.log[rows].to_csv(file := self.folder / f"log-{self.fed_days}.csv")
        flags = {"id": "pump", "state": str(self.folder / "gateway"), "broker__url": self.broker.url}
        loop.run(config.load(source__address=str(file), **flags), threading.Event())
        self.is_fed[rows.start : rows.stop - 1] = True  # the last row has not lasted yet

    def add_rule(self):
        self.tell([*self.rules, (f"Rule {self.rng.randrange(10**6)}", self.rng.choice(RULES))])

    def edit_rule(self):
        self.tell([(name, self.rng.choice(RULES)) for name, _ in self.rules])

    def undo_rule(self):
        self.tell(self.rules[:-1])

    def tell(self, rules):
        self.rules = rules
        body = {"rules": [{"name": name, "when": when} for name, when in rules]}
        self.web.put("/api/knowledge", json=body).raise_for_status()

    def known_rows(self):
        is_known = self.is_fed.copy()
        for first, last in self.uploads:
            is_known[first * ROWS_A_DAY : last * ROWS_A_DAY] = True
        return is_known

    def plain_figures(self):
        """Seconds, starts and kWh by the name of a rule, or by the number of a level."""
        names = pd.Series(self.levels.astype(str), self.log.index)
        for name, when in reversed(self.rules):
            names[self.log.eval(when)] = name
        rows = self.log.assign(name=names)[self.known_rows()]
        rows = rows.assign(seconds=300, starts=rows["name"] != rows["name"].shift(), energy_kwh=rows["kW"] / 12)
        return rows.groupby("name")[["seconds", "starts", "energy_kwh"]].sum()


def by_name(usage, modes):
    def name_of(mode):
        return mode["name"] if mode["by_rule"] else str(np.abs(LEVELS[:, 0] - mode["centre"]["flow"]).argmin())

    usage = pd.DataFrame(usage)
    usage["name"] = usage["mode"].map({mode["id"]: name_of(mode) for mode in modes}).fillna("none")
    return usage.groupby("name")[["seconds", "starts", "energy_kwh", "relabelled_seconds"]].sum()


def assert_agreement(plant):
    web, plain = plant.web, plant.plain_figures()

    def when_settled():
        fleet, usage, after = (web.get(f"/api/{path}").json() for path in ("fleet", "usage", "fleet"))
        seconds = sum(row["seconds"] for row in usage["usage"]) or 1
        shares = {row["mode"]: row["seconds"] / seconds for row in usage["usage"] if row["mode"] >= 0}
        is_shared = {mode["id"]: mode["share"] for mode in fleet["modes"] if mode["share"]} == pytest.approx(shares)
        is_steady = not (fleet["pending"] or after["pending"]) and fleet["modes"] == after["modes"]
        return is_steady and is_shared and seconds == pytest.approx(plain["seconds"].sum()) and (fleet, usage["usage"])

    fleet, usage = wait_for(when_settled, 20)
    found = by_name(usage, fleet["modes"])
    misplaced = (found["seconds"].sub(plain["seconds"], fill_value=0)).abs().sum() / 2
    assert misplaced <= found["relabelled_seconds"].sum() + 0.01  # exact, but for what it says is not
    assert found["energy_kwh"].sum() == pytest.approx(plain["energy_kwh"].sum(), rel=1e-3)
    if not plant.is_fed.any():
        fresh = analyse(plant.log[plant.known_rows()], rules=dict(plant.rules))
        for figures in (found, by_name(fresh.usage().to_pylist(), fresh.modes.to_pylist())):
            pd.testing.assert_frame_equal(figures[list(plain)], plain, check_dtype=False, rtol=1e-5)

    seconds = {row["mode"]: row["seconds"] for row in usage}
    shares = {mode: each / sum(seconds.values()) for mode, each in seconds.items() if mode >= 0}
    days = pd.read_csv(io.BytesIO(web.get("/api/usage.csv?by=day").content)).groupby("mode")
    page = web.get("/api/history?last=1e10").json()
    metrics = {family.name: family.samples for family in text_string_to_metric_families(web.get("/metrics").text)}
    for others in (
        days["seconds"].sum().to_dict(),
        {mode["mode"]: mode["seconds"] for mode in page["modes"]},
        {row["mode"]: row["seconds"] for row in page["devices"][0]["usage"]},
    ):
        assert others == pytest.approx(seconds, abs=0.1)
    for others in (
        {mode["id"]: mode["share"] for mode in fleet["modes"] if mode["share"]},
        {int(mode): share for mode, share in fleet["devices"][0]["shares"].items()},
        {int(each.labels["mode"]): each.value for each in metrics["modeswarm_mode_share"] if each.value},
    ):
        assert others == pytest.approx(shares, abs=1e-5)
    assert days["starts"].sum().to_dict() == {row["mode"]: row["starts"] for row in usage}


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_gives_the_figures_of_the_raw_rows(broker, keep, tmp_path, seed):
    plant = Plant(seed, broker, tmp_path)
    keep(plant.stack)
    steps = [plant.upload] * 3 + [plant.add_rule] * 2 + [plant.remove, plant.edit_rule, plant.undo_rule, plant.restart]
    steps += [plant.feed] * 3 * (seed % 2)
    plant.rng.shuffle(steps)
    for step in [plant.feed if seed == 1 else plant.upload, *steps]:
        step()
        assert_agreement(plant)
