"""After any live rows, uploads, channel changes, edits, undos and restarts, the figures are those of the raw rows.

The machine is simulated. It has one true log, of which its gateway and each upload give a stretch.
"""

import random

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from modeswarm_host import analyse
from plant import FIGURES, MINUTES, Plant, true_log

# Each gives every row a mode. All but the first cut through the noise of a level, or join two.
RULES = [
    {"Off": "flow < 10", "Part": "flow < 60", "Full": "flow >= 60"},
    {"Off": "flow < 10", "High": "kW > 20.1", "Low": "kW <= 20.1"},
    {"Off": "kW < 2", "On": "kW >= 2"},
    {"Off": "flow < 10", "Running": "flow >= 10"},
    {"Off": "flow < 0.3", "Odd": "flow > 40 and kW < 20", "Rest": "flow >= 0.3"},
]
HEADERS = [
    {"kW": "kW", "temp": "temp", "flow": "Flow rate"},  # renamed, and in another order
    {"flow": "flow", "kW": "kW"},
    {"temp": "temp", "flow": "flow", "kW": "kW"},
]


class Operator:
    def __init__(self, plant, seed):
        self.plant, self.rng = plant, random.Random(seed)
        self.fed = 0
        self.earlier_rules = []

    def feed(self):
        first = self.fed + self.rng.choice([0, 0, 50])
        self.fed = first + self.rng.randint(200, 400)
        self.plant.feed(slice(first, self.fed))

    def upload(self):
        first = self.rng.randrange(len(self.plant.log) - 600)
        self.plant.upload(slice(first, first + self.rng.randint(300, 600)))

    def remove(self):
        if len(self.plant.uploads) > 1:
            self.plant.remove(self.rng.choice(sorted(self.plant.uploads)))

    def change_channels(self):
        self.plant.change_columns(**self.rng.choice(HEADERS))
        self.feed() if self.fed else self.upload()

    def edit(self):
        self.earlier_rules.append(self.plant.rules)
        self.plant.tell(self.rng.choice([rules for rules in RULES if rules != self.plant.rules]))

    def undo(self):
        self.plant.tell(self.earlier_rules.pop() if self.earlier_rules else None)

    def restart_host(self):
        self.plant.restart_host()

    def restart_gateway(self):
        self.plant.start_gateway()


def assert_agreement(plant):
    fleet, rows = plant.assert_exact(), plant.known_rows()
    # Where an upload cuts through an hour of a private, slow log, the rest of that hour has the whole hour's means.
    tolerance = 1e-4 if plant.flags or not plant.is_fed.any() else 0.02
    by_name, names = rows.groupby("name"), {mode["id"]: mode["name"] for mode in fleet["modes"]}
    for mode in (mode for mode in fleet["modes"] if mode["share"]):
        own = by_name.get_group(mode["name"])
        assert mode["centre"]["flow"] == pytest.approx(own["flow"].mean(), abs=tolerance)
        assert mode["spread"]["kW"] == pytest.approx(own["kW"].std(ddof=0), rel=0.01, abs=1e-4)

    goes_on = (rows["name"] == rows["name"].shift()) & (rows.index.diff() == np.timedelta64(MINUTES, "m"))
    stays, plain = plant.table("stays.csv"), rows.groupby((~goes_on).cumsum())
    assert stays["name"].tolist() == plain["name"].first().tolist()
    assert stays["energy_kwh"].tolist() == pytest.approx(
        (plain["kW"].sum() * MINUTES / 60).tolist(), rel=1e-5, abs=1e-5
    )

    seconds = (by_name.size() * 60 * MINUTES).to_dict()
    page = plant.ask("history", last=1e10)
    assert {names[mode["mode"]]: mode["seconds"] for mode in page["modes"]} == seconds
    assert {names[row["mode"]]: row["seconds"] for row in page["devices"][0]["usage"]} == seconds
    metrics = {each.name: each.samples for each in text_string_to_metric_families(plant.web.get("/metrics").text)}
    for shares in (
        {names[int(mode)]: share for mode, share in fleet["devices"][0]["shares"].items()},
        {each.labels["name"]: each.value for each in metrics["modeswarm_mode_share"] if each.value},
    ):
        assert shares == pytest.approx((by_name.size() / len(rows)).to_dict(), abs=1e-5)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_any_sequence_gives_the_figures_of_the_raw_rows(broker, keep, tmp_path, seed):
    plant = keep(Plant(broker, tmp_path, true_log(seed), zone=["Europe/Berlin", "Asia/Kathmandu"][seed // 2 % 2]))
    operator, is_live = Operator(plant, seed), seed % 4 != 0
    plant.flags = {"publish__readings": True} if seed in (1, 2) else {}
    operator.feed() if is_live else operator.upload()
    plant.settled()
    plant.tell(RULES[0], renamed_channels={"Flow rate": "flow"}, resting_mode="Off", cycle_pause=0)
    steps = [operator.upload, operator.edit, operator.change_channels] * 2
    steps += [operator.remove, operator.edit, operator.undo, operator.restart_host]
    steps += [operator.feed, operator.feed, operator.restart_gateway] * is_live
    operator.rng.shuffle(steps)
    for step in [lambda: None, *steps]:
        step()
        assert_agreement(plant)
    fresh = analyse(plant.known_rows().drop(columns="name"), rules=plant.rules).usage().to_pandas()
    assert np.allclose(fresh.groupby("name")[FIGURES].sum(), plant.plain_days().groupby("name").sum(), rtol=1e-6)
