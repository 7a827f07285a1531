"""Modes that last, and the order of snapshots."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from modeswarm_edge.judging.judge import assign
from modeswarm_edge.judging.recognise import baseline_score
from modeswarm_edge.protocol.model import decode_model, encode_model
from modeswarm_edge.protocol.snapshot import Stamp, decode_snapshot, encode_snapshot
from modeswarm_edge.rows.block import Block
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet import census
from modeswarm_host.fleet.editing import edit_mode
from modeswarm_host.fleet.group import Changes, Group
from modeswarm_host.views.group import GroupView
from simulated import centres, counted, fleet, learned, message, stream

MIDDLES = centres(5, 4)


def ids(group, middles):
    return assign(middles, group.model()).tolist()


def news(group):
    events, group.changes = [event[:3] for _, event in group.changes.events], Changes()
    return events


def concerns(group):
    return {(concern.kind, concern.device) for concern in GroupView.of(group).concerns}


def test_a_mode_keeps_its_id_colour_and_name_while_devices_come_and_go():
    group = counted(fleet(MIDDLES[:3]))
    before = ids(group, MIDDLES[:3])
    assert {event[0] for event in news(group)} == {"appeared"}

    counted({"late": stream(MIDDLES[3:4], 9000)}, group)
    edit_mode(group, 4, name=" Backwash ")
    assert (ids(group, MIDDLES[:4]), news(group)) == ([*before, 4], [("appeared", 4, None)])
    group.forget("late")
    assert news(counted({}, group)) == [("vanished", 4, None)]

    counted({"other": stream(MIDDLES[[4, 3]], 700, seed=9)}, group)
    assert ids(group, MIDDLES) == [*before, 4, 5]
    assert [(m.name, m.colour) for m in GroupView.of(group).modes][3:] == [("Backwash", 3), ("Mode 5", 4)]


def test_merging_and_splitting_are_events_and_give_the_ids_back():
    middles = np.array([[0, 0], [8, 0], [60, 60.0]])
    group = counted(fleet(middles))
    before, _ = ids(group, middles), news(group)
    [(kind, gone, heir)] = news(counted({}, group, CountSettings(level=-1)))
    assert (kind, {gone, heir}) == ("merged", set(before[:2]))
    assert news(counted({}, group, CountSettings())) == [("split", gone, heir)]
    assert ids(group, middles) == before


@pytest.mark.parametrize("gap", [4.0, 8.0])
def test_the_count_does_not_flap_on_a_steady_fleet(gap):
    middles = centres(4, 3, gap=gap)
    devices, group = [learned(stream(middles, 800, seed)) for seed in range(3)], None
    for turn in range(12):
        for d, device in enumerate(devices):
            device.learn(Block.untimed(stream(middles, 100, 10 * turn + d + 5)), device.channels)
        group = counted({str(d): encode_snapshot(device.snapshot()) for d, device in enumerate(devices)}, group)
        assert len(news(group)) == (0 if turn else 4)


def test_a_mode_is_told_in_physical_units_and_in_words():
    middles = np.array([[40, 5, 60], [10, 20, 60.0]])
    rows = np.vstack([stream(middles[:1], 3000), stream(middles[1:], 1000)])
    first, second = GroupView.of(counted({"a": message(rows, ["flow", "amps", "temp"])})).modes
    assert (first.description, second.description) == ("flow over 25", "flow under 25")
    assert (first.share, first.devices, second.devices_now) == (pytest.approx(0.75, abs=0.01), 1, 1)
    assert second.centre == pytest.approx({"flow": 10, "amps": 20, "temp": 60}, abs=0.15)
    assert list(second.spread.values()) == pytest.approx([1, 1, 1], abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_late_and_repeated_snapshots_do_no_harm(seed):
    device, sent = learned(stream(MIDDLES[:1], 100)), []
    for turn in range(8):
        device.learn(Block.untimed(stream(MIDDLES[:1], 100)), device.channels)
        device.stamp = Stamp(device.stamp.lineage, turn // 3, turn % 3)
        sent.append(encode_snapshot(device.snapshot()))
    group = counted({})
    for payload in random.Random(seed).sample(2 * sent, 16):
        group.receive("a", decode_snapshot(payload), payload, 0)
    assert group.learned.latest["a"].samples == 900

    for payload in (message(stream(MIDDLES[:1], 50)), *sent):  # a reflashed card, and then the old state's echoes
        group.receive("a", decode_snapshot(payload), payload, 0)
    assert group.learned.latest["a"].samples == 50


def test_a_device_with_other_channels_is_shown_and_not_pooled():
    group = counted(fleet(MIDDLES[:2]) | {"odd": message(stream(MIDDLES[4:], 900), list("abcd"))})
    assert (len(group.mode_ids), GroupView.of(group).devices["odd"].pooled) == (2, False)
    assert ("mismatch", "odd") in concerns(group)


def test_devices_with_a_few_more_channels_are_pooled_on_the_shared_ones():
    rows = stream(MIDDLES[:3], 500)
    group = counted({"a": rows, "b": rows, "lean": message(rows[:, :3])})
    assert (len(group.result.channels), len(group.result.device_rows), len(group.mode_ids)) == (3, 3, 3)


def test_a_device_that_lacks_a_channel_takes_no_name_away():
    rows = stream(MIDDLES[:3], 500)
    group = counted({"a": rows, "b": rows})
    edit_mode(group, 1, name="Idle")
    counted({"lean": message(rows[:, :3]), "rich": message(np.c_[rows, rows[:, 0]])}, group)
    assert (set(group.result.device_rows), group.registry.current[0].name) == ({"a", "b", "rich"}, "Idle")


def claim_all(group):
    for mode in group.mode_ids:
        edit_mode(group, mode, name=f"named {mode}", accepted=True)
    return claims(group)


def claims(group):
    return sorted((mode.name, mode.accepted) for mode in GroupView.of(group).modes)


def test_names_last_as_one_engine_becomes_a_fleet(scorecard):
    engines = list(scorecard.recording(scorecard.DATA / "sensors/cmapss_fd002", 1).samples.items())
    group = counted(dict(engines[:1]))
    before = claim_all(group)
    assert len(before) == 6
    for some in (engines[1:3], engines[3:12]):
        assert set(claims(counted(dict(some), group))) >= set(before)
    assert claims(group) == before


@pytest.mark.slow
def test_names_last_through_finer_and_coarser(scorecard):
    group = counted(scorecard.recording(scorecard.DATA / "sensors/hydraulic", 1).samples)
    before = claim_all(group)
    for level in (1, 2, 3, 2, 1, 0, -1, -2, -1, 0):
        counted({}, group, CountSettings(level=level))
    assert claims(group) == before


def test_what_is_accepted_is_what_is_shown_through_a_split_and_a_merge():
    middles = np.array([[0, 0], [8, 0], [60, 60.0]])
    group = counted(fleet(middles), settings=CountSettings(level=-1))
    claim_all(group)
    _, second, _ = ids(counted({}, group, CountSettings()), middles)
    assert all(mode.accepted for mode in GroupView.of(group).modes)
    edit_mode(group, second, accepted=False)
    assert (baseline_score(middles, group.model()) > 1).tolist() == [False, True, False]

    [both, _] = sorted(GroupView.of(counted({}, group, CountSettings(level=-1))).modes, key=lambda m: m.accepted_share)
    assert (both.accepted, both.accepted_share) == (True, pytest.approx(0.5, abs=0.2))
    assert (baseline_score(middles, group.model()) > 1).tolist() == [False, True, False]
    counted({}, group, CountSettings())
    assert [group.registry.modes[mode].baseline is not None for mode in ids(group, middles)] == [True, False, True]


@pytest.mark.parametrize("seed", range(5))
def test_no_two_descriptions_are_alike(seed):
    modes = GroupView.of(counted(fleet(centres(9, 2, seed)), settings=CountSettings(level=4))).modes
    assert len({mode.description for mode in modes}) == len(modes) > 9


def test_devices_that_bring_units_change_no_mode():
    rows = stream(MIDDLES[:2], 600)
    group = counted({"a": rows})
    edit_mode(group, 1, name="Idle", accepted=True)
    for name in "bc":
        snapshot = learned(rows).snapshot()
        channels = tuple(channel._replace(unit="bar") for channel in snapshot.channels)
        counted({name: encode_snapshot(replace(snapshot, channels=channels))}, group)
    assert [(m.id, m.name, m.accepted) for m in GroupView.of(group).modes] == [(1, "Idle", True), (2, "Mode 2", False)]
    assert (group.model().channels, set(group.model().baseline.mode), len(group.result.device_rows)) == (
        channels,
        {1},
        3,
    )


def test_a_mode_that_returns_does_not_share_a_colour():
    group = counted({"a": stream(MIDDLES[:1], 600), "b": stream(MIDDLES[1:2], 500)})
    group.forget("b")
    for devices in ({}, {"c": stream(MIDDLES[2:3], 500)}, {"b": stream(MIDDLES[1:2], 500)}):
        counted(devices, group)
    assert [(m.id, m.colour) for m in GroupView.of(group).modes] == [(1, 0), (2, 2), (3, 1)]


@pytest.mark.parametrize("channels", [64, 200])
def test_the_model_of_a_wide_group_fits_in_a_message(channels):
    group = counted(fleet(centres(6, channels, gap=30)))
    for mode in group.mode_ids:
        edit_mode(group, mode, accepted=True)
    assert len(set(decode_model(encode_model(group.model())).baseline.mode)) == 6


def test_a_lasting_fault_does_not_become_normal_by_being_learned():
    group = counted(fleet(MIDDLES[:3]))
    for mode in group.mode_ids:
        edit_mode(group, mode, accepted=True)
    counted({"pump0": stream(MIDDLES[[0, 1, 4]], 5000)}, group)
    assert concerns(group) == {("unfamiliar", "pump0"), ("new_mode", None)}
    edit_mode(group, 4, accepted=True)
    assert concerns(group) == set()


def test_a_panel_finds_and_keeps_a_mode_of_one_device_and_labels_the_rest(monkeypatch):
    monkeypatch.setattr(census, "_SAMPLED", 5)
    common = [message(stream(MIDDLES[[n % 3, (n + 1) % 3]], 300, n)) for n in range(6)]
    group, view, sequence = Group("default"), None, itertools.count()

    def hear(device, payload):
        snapshot = replace(decode_snapshot(payload), stamp=Stamp(7, 0, next(sequence)))
        group.receive(device, snapshot, encode_snapshot(snapshot), 0)

    def recount():
        nonlocal view
        while group.needs_recount:
            group.finish_count(group.start_count(most_pooled=20).run(), 0)
        changes, group.changes = group.changes, Changes()
        view = GroupView.of(group, None if changes.all_views else view, changes.devices | changes.views)
        assert view.devices == GroupView.of(group).devices
        return changes

    for n in range(60):
        hear(f"d{n}", common[n % 6])
    recount()
    hear("d7", message(stream(MIDDLES[[0, 3]], 400)))
    recount()
    ids = assign(MIDDLES[:4], group.model()).tolist()
    assert (len(set(ids)), len(group.result.counted) < 30, len(group.result.device_rows)) == (4, True, 60)

    hear("d8", message(stream(MIDDLES[[1, 1, 1, 2]], 200)))
    group.forget("d9")
    changes = recount()
    assert (changes.all_views, changes.views, assign(MIDDLES[:4], group.model()).tolist()) == (False, {"d8"}, ids)
    assert view.devices["d8"].shares == pytest.approx({ids[1]: 0.75, ids[2]: 0.25}, abs=0.02)
    assert sum(mode.share for mode in view.modes) == pytest.approx(1, abs=0.02)
