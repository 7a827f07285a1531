"""A simulated machine with one true log, a real gateway beside it, and a real host."""

import io
import shutil
import threading
from contextlib import ExitStack

import httpx
import numpy as np
import pandas as pd
import pytest

from modeswarm_edge import config
from modeswarm_edge.agent import loop
from modeswarm_host.cli.serving import running
from programs import wait_for

START = pd.Timestamp("2026-03-22T00:00Z")
LEVELS = np.array([[0, 2.0, 20], [40, 20, 45], [80, 60, 70]])
MINUTES = 7  # a row, so that rows cross the quarters of an hour and midnight
FIGURES = ["seconds", "starts", "energy_kwh"]


def true_log(seed, rows=3000):
    rng = np.random.default_rng(seed)
    levels = np.repeat(np.arange(rows) % 3, rng.integers(10, 40, rows))[:rows]
    log = pd.DataFrame(rng.normal(LEVELS[levels]).round(3), columns=["flow", "kW", "temp"])
    return log.set_axis(pd.date_range(START, periods=rows, freq=f"{MINUTES}min", name="time"))


class Plant:
    """`columns` are the names under which the logger writes the log's channels, in their order."""

    def __init__(self, broker, folder, log, zone="Europe/Berlin"):
        self.broker, self.folder, self.log, self.zone = broker, folder, log, zone
        self.columns = {name: name for name in log}
        self.rules = {}
        self.is_fed = np.zeros(len(log), bool)
        self.uploads = {}  # the rows of each, by its file's name
        self.flags = {}  # of the gateway
        self._file = None
        self._host, self._gateway = ExitStack(), ExitStack()
        self._files = 0
        self._held = None  # the latest row, which has not lasted yet
        self.restart_host()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._gateway.close()
        self._host.close()

    def stop_host(self):
        self._host.close()

    def restart_host(self):
        self._host.close()
        options = {"listen": None, "bind": "127.0.0.1", "port": 0, "folder": self.folder / "host"}
        up = self._host.enter_context(running(config.Broker(self.broker.url), **options))
        self.web = self._host.enter_context(httpx.Client(base_url=up.dashboard, trust_env=False, timeout=90))
        wait_for(lambda: up.host.healthy)

    def start_gateway(self):
        """It follows the logger's file, and stays there."""
        self.stop_gateway()
        flags = {"id": "pump", "state": str(self.folder / "gateway"), "broker__url": self.broker.url, **self.flags}
        settings = config.load(source__address=str(self._file), source__follow=True, publish__interval=0.2, **flags)
        stop = threading.Event()
        thread = threading.Thread(target=loop.run, args=(settings, stop), daemon=True)
        thread.start()
        self._gateway.callback(thread.join)
        self._gateway.callback(stop.set)
        self._is_running = True

    def stop_gateway(self):
        self._gateway.close()
        self._held, self._is_running = None, False

    def replace_pi(self):
        self.stop_gateway()
        shutil.rmtree(self.folder / "gateway")
        self._file = None

    def change_columns(self, **columns):
        self.stop_gateway()
        self.columns, self._file = columns, None

    def as_csv(self, rows, header=True):
        return self.log[rows][list(self.columns)].rename(columns=self.columns).to_csv(header=header)

    def feed(self, rows):
        """The logger writes these rows."""
        is_new = not self._file
        if is_new:
            self._files += 1
            self._file = self.folder / f"log-{self._files}.csv"
        with self._file.open("a") as file:
            file.write(self.as_csv(rows, header=is_new))
        if is_new or not self._is_running:
            self.start_gateway()
        self.is_fed[rows], self._held = True, rows.stop - 1

    def upload(self, rows):
        name = f"{rows.start}-{rows.stop}.csv"
        query = {"group": "default", "device": "pump", "name": name}
        self.web.post("/api/recordings", params=query, content=self.as_csv(rows)).raise_for_status()
        self.uploads[name] = rows

    def remove(self, name):
        [part] = [part for part in self.ask("recordings")["parts"] if part["name"] == name]
        self.web.delete("/api/recordings", params={"id": "pump", "part": part["id"]}).raise_for_status()
        del self.uploads[name]

    def tell(self, rules=None, **more):
        self.rules = self.rules if rules is None else rules
        body = {"rules": [{"name": name, "when": when} for name, when in self.rules.items()], **more}
        self.web.put("/api/knowledge", json=body).raise_for_status()

    def ask(self, path, **query):
        return self.web.get(f"/api/{path}", params=query).raise_for_status().json()

    def table(self, path, **query):
        return pd.read_csv(io.BytesIO(self.web.get(f"/api/{path}", params=query).content))

    def known_rows(self):
        """Return them with the name of the first rule that holds for each."""
        is_known = self.is_fed.copy()
        is_known[self._held or slice(0)] = False
        for rows in self.uploads.values():
            is_known[rows] = True
        names = pd.Series("", self.log.index)
        for name, when in reversed(self.rules.items()):
            names[self.log.eval(when)] = name
        return self.log.assign(name=names)[is_known]

    def plain_days(self):
        """Return the seconds, starts and kWh of each local day and rule, from the rows' single minutes."""
        rows = self.known_rows()
        minutes = rows.iloc[np.arange(len(rows)).repeat(MINUTES)]
        times = minutes.index + pd.to_timedelta(np.tile(np.arange(MINUTES), len(rows)), "min")
        minutes = minutes.assign(
            day=times.tz_convert(self.zone).strftime("%F"), seconds=60, energy_kwh=minutes["kW"] / 60
        )
        minutes["starts"] = minutes["name"] != minutes["name"].shift()
        return minutes.groupby(["day", "name"])[FIGURES].sum()

    def settled(self):
        """Return the fleet, once the host has all the rows that there are, and nothing is being worked out."""
        seconds = 60 * MINUTES * len(self.known_rows())

        def when_settled():
            fleet, usage, after = (self.ask(path) for path in ("fleet", "usage", "fleet"))
            totals = {row["mode"]: row["seconds"] / seconds for row in usage["usage"]}
            shares = {mode["id"]: mode["share"] for mode in fleet["modes"] if mode["share"]}
            is_whole = sum(totals.values()) == pytest.approx(1) and shares == pytest.approx(
                {k: v for k, v in totals.items() if k >= 0}
            )
            return (
                is_whole and not (fleet["pending"] or after["pending"]) and fleet["modes"] == after["modes"] and fleet
            )

        return wait_for(when_settled, 40)

    def reported_days(self):
        days = self.table("usage.csv", by="day", timezone=self.zone)
        return days.assign(day=days["start"].str[:10]).groupby(["day", "name"])[[*FIGURES, "relabelled_seconds"]].sum()

    def assert_exact(self):
        """The rules must give every row a mode."""
        fleet, days = self.settled(), self.reported_days()
        pd.testing.assert_frame_equal(days[FIGURES], self.plain_days(), check_dtype=False, rtol=1e-6, atol=1e-4)
        assert (days["relabelled_seconds"].sum(), fleet["exact_since"]) == (0, None)
        return fleet
