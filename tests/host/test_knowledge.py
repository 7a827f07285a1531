"""What the engineer knows shapes the count, and is kept."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.plan import decode_plan
from modeswarm_edge.protocol.snapshot import encode_snapshot
from modeswarm_edge.protocol.stays import Stays
from modeswarm_edge.rows.block import Block
from modeswarm_host.core.broadcast import Broadcast
from modeswarm_host.counting.settings import CountSettings, Knowledge, Rule
from modeswarm_host.fleet import editing
from modeswarm_host.fleet.accepting import baseline_of, teach
from modeswarm_host.fleet.adopting import adopted
from modeswarm_host.fleet.editing import edit_mode
from modeswarm_host.fleet.modes import ModeRegistry
from modeswarm_host.storage.records import decode_registry, encode
from modeswarm_host.views.group import GroupView
from programs import wait_for
from simulated import counted, fleet, learned, messages, stream, write_csv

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
    assert decode_registry(encode(group.registry)).settings == group.registry.settings


def test_a_rule_names_and_describes_its_mode_and_is_renamed_with_it():
    group = told(rules=(Rule("Off", "x0 < 5"),))
    [off] = [mode for mode in GroupView.of(group).modes if mode.name == "Off"]
    assert (off.description, off.centre["x0"]) == ("x0 < 5", pytest.approx(0, abs=0.2))
    edit_mode(group, off.id, name="Stopped")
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


def shown(group):
    return {mode.name: mode for mode in GroupView.of(group).modes}


def tell(group, **changes):
    editing.tell(group, replace(group.registry.settings.knowledge, **changes))
    return counted({}, group)


def names_at(group, points):
    return [group.registry.title_of(mode) for mode in assign(np.array(points, float), group.model()).tolist()]


@pytest.fixture
def named():
    group = told()
    for mode, name in zip(assign(MIDDLES, group.model()).tolist(), "ABCD", strict=True):
        edit_mode(group, mode, name=name, accepted=True)
    return group


@pytest.mark.parametrize("when", ["x0 < 0", "x0 <= 5", "x1 > 29.5 and x2 < 14", "x0 > -100", "x0 > 1e9"])
def test_a_rule_takes_just_its_samples_here_and_on_a_gateway_and_gives_them_back(named, when):
    rows, before = stream(MIDDLES, 500, seed=9).round(1), shown(named)
    expected = np.where(pd.DataFrame(rows, columns=["x0", "x1", "x2"]).eval(when), "R", names_at(named, rows))
    tell(named, rules=(Rule("R", when),))
    assert names_at(named, rows) == expected.tolist()
    assert (shown(named)["R"].accepted, named.plan().baseline.unaccepted) == (True, ())

    sent = {}
    Broadcast(lambda topic, message: sent.update({topic.rpartition("/")[2]: message})).send_changes(named)
    plan = decode_plan(sent["plan"])
    assert plan.model.fingerprint == named.model().fingerprint
    assert adopted(ModeRegistry(), plan).settings.knowledge.rules[0].name == "R"
    assert shown(tell(named, rules=())) == before


def test_a_rule_with_the_name_of_a_mode_is_still_exact(named):
    tell(named, rules=(Rule("A", "x0 < 0"),))
    assert names_at(named, [[-1, 0, 0], [1, 0, 0]]) == ["A", "A (outside its rule)"]


def test_a_merge_on_a_rules_mode_merges_that_mode(named):
    modes = shown(tell(named, rules=(Rule("Low", "x0 < 0"),)))
    tell(named, merges=((modes["Low"].place, modes["C"].place),))
    assert names_at(named, [[-1, 0, 0], [1, 0, 0], *MIDDLES[1:]]) == ["Low", "A", "B", "Low", "D"]
    with pytest.raises(Refusal, match="cannot be split"):
        tell(named, splits=(modes["Low"].place,))
    assert decode_registry(encode(named.registry)).settings == named.registry.settings
    assert names_at(tell(named, rules=()), MIDDLES) == list("ABCD")


@pytest.mark.parametrize("pair", ["AB", "BA", "CD", "AD"])
def test_a_split_after_a_merge_gives_the_modes_back_under_their_names(named, pair):
    tell(named, merges=(tuple(shown(named)[name].place for name in pair),))
    count, [merged] = GroupView.of(named).count, [mode for name, mode in shown(named).items() if name in pair]
    assert (count.modes, count.edited, count.unsure) == (3, True, False)
    assert names_at(tell(named, splits=(merged.place,)), MIDDLES) == list("ABCD")


def test_a_name_stays_with_the_readings_that_it_was_given_to():
    def days(flow, count, seed):
        return stream(np.tile([[0, 2], [flow, 20.0]], (count, 1)), 24, seed)

    device = learned(days(40, 90, 0))
    group = counted({"pump": encode_snapshot(device.snapshot())})
    edit_mode(group, assign(np.array([[40, 20.0]]), group.model())[0], name="Run")
    for month, modes in enumerate([2, 2, 2, 3]):  # at first the two flows are one mode, which grows away from its name
        device.learn(Block.untimed(days(34, 30, month + 1)), device.channels)
        counted({"pump": encode_snapshot(device.snapshot())}, group, CountSettings(modes=modes))
    assert names_at(group, [[40, 20], [34, 20]]) == ["Run", "Mode 3"]


def test_accepting_again_keeps_what_was_taught(named):
    mode = named.registry.modes[shown(named)["A"].id]
    teach(mode, Alarm("reading", 0, mode.id, centre=[0, 0, -9], spread=[1, 1, 1]))
    edit_mode(named, mode.id, accepted=True)  # as "This is normal" does for a notice of wear
    registry = decode_registry(encode(named.registry))
    assert [0, 0, -9] in [norm.centre.tolist() for norm in baseline_of(registry).norms]


def test_stored_labels_follow_a_merge_exactly_and_a_new_rule_only_by_their_means(named):
    def labelled(stays):
        found = named.registry.interpretation.read(named.registry.channels, stays)
        return list(map(named.registry.title_of, found.mode.tolist())), found.is_relabelled.tolist()

    stays = Stays.of(*np.array([[0], [1], [shown(named)["A"].id]]), MIDDLES[1:2])  # its mean lies in B
    stays.edit[0] = named.labelling.edit
    assert labelled(stays) == (["A"], [False])
    tell(named, merges=((place(MIDDLES[0]), place(MIDDLES[2])),))
    assert labelled(stays) == (names_at(named, MIDDLES[:1]), [False])
    tell(named, rules=(Rule("R", "x0 > 15 and x0 < 20.5"),))
    assert labelled(stays) == (["R"], [True])


@pytest.mark.parametrize("seed", range(12))
def test_any_threshold_gives_a_model_in_which_the_rest_keep_a_mode(seed):
    rng = np.random.default_rng(seed)
    rows = stream(np.array([[0.0, 0], [30, 30]]), 300, seed)
    rule = Rule("R", f"a > {rng.uniform(-3, 0):.2f}")
    sent = messages(rows, ["a", "b"], learner__capacity=8)
    model = counted({"d": sent}, settings=CountSettings(knowledge=Knowledge(rules=(rule,)))).model()
    assert (assign(rows, model) < 0).mean() < 0.02
