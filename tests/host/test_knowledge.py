"""What the engineer knows shapes the count, and is kept."""

import json

import numpy as np
import pytest

from modeswarm_host.counting.settings import CountSettings, Knowledge, Rule
from modeswarm_host.storage.records import decode_registry, encode_registry
from modeswarm_host.views.group import GroupView
from programs import wait_for
from simulated import counted, fleet, stream, write_csv

MIDDLES = np.array([[0, 0, 0], [20, 0, 0], [40, 30, 0], [40, 30, 15.0]])


def place(middle):
    return {f"x{c}": value for c, value in enumerate(middle.tolist())}


def told(streams=None, **knowledge):
    return counted(streams or fleet(MIDDLES), settings=CountSettings(knowledge=Knowledge(**knowledge)))


@pytest.mark.parametrize(
    ("knowledge", "modes"),
    [
        ({}, 4),
        ({"ignored_channels": ("X2",)}, 3),
        ({"merges": ((place(MIDDLES[0]), place(MIDDLES[3])),)}, 3),
        ({"splits": (place(MIDDLES[1]),)}, 5),
        ({"rules": (Rule("Low", "x0 < 30"),)}, 3),
        ({"rules": (Rule("Top", "x0 > 30 and x2 >= 8"),)}, 4),
    ],
)
def test_each_kind_moves_the_count_and_is_stored(knowledge, modes):
    group = told(**knowledge)
    assert len(group.mode_ids) == modes
    assert decode_registry(encode_registry(group.registry)).settings == group.registry.settings


def test_a_rule_names_and_describes_its_mode_and_is_renamed_with_it():
    group = told(rules=(Rule("Off", "x0 < 5"),))
    [off] = [mode for mode in GroupView.of(group).modes if mode.name == "Off"]
    assert (off.description, off.centre["x0"]) == ("x0 < 5", pytest.approx(0, abs=0.2))
    group.edit_mode(off.id, name="Stopped")
    assert counted({}, group).registry.modes[off.id].title == "Stopped"


def test_machines_that_differ_in_size_share_their_modes():
    cycle = np.tile([[30, 50], [70, 20], [90, 90.0]], (3, 1))
    streams = {str(size): stream(100 + cycle * size - 30 * (size - 1) * np.array([1, 5 / 3]), 300) for size in (1, 2)}
    assert (len(told(streams).mode_ids), len(told(streams, sizes_differ=True).mode_ids)) == (5, 3)


def test_the_api_keeps_it_beside_the_level_and_names_a_mistake(site):
    site.learn(fleet(MIDDLES))
    assert site.web.put("/api/knowledge", json={"rules": [{"name": "Low", "when": "x0 < 30"}]}).status_code == 204
    site.web.put("/api/count", json={})
    wait_for(lambda: sorted(mode["name"] for mode in site.fleet()["modes"])[0] == "Low")
    assert site.fleet()["knowledge"]["rules"] == [{"name": "Low", "when": "x0 < 30"}]
    for body, cause in [({"ignored_channels": ["x9"]}, "x9"), ({"rules": [{"name": "a", "when": "x0 5"}]}, "kW < 5")]:
        answer = site.web.put("/api/knowledge", json=body)
        assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)


def test_replay_reads_it_from_the_config(command, tmp_path):
    recording = write_csv(tmp_path / "pump.csv", stream(MIDDLES, 600))

    def replay(text):
        (tmp_path / "count.toml").write_text(f"[count]\n{text}")
        return command("modeswarm", "replay", recording, "--json", "--config", tmp_path / "count.toml")

    found = json.loads(replay('ignored_channels = ["x2"]\nrules = [{name = "Off", when = "x0 < 5"}]').stdout)
    assert (found["modes"], found["channels_without_say"]) == (3, ["x2"])
    assert "Off" in [mode["name"] for mode in found["details"]]
    assert 'no channel "flwo"' in replay('ignored_channels = ["flwo"]').stderr
    assert "[count] is wrong at ignore" in replay("ignore = 1").stderr
