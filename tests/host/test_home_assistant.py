"""The payloads that Home Assistant 2026.12 was seen to book rightly."""

import json
from contextlib import closing

import numpy as np
import pytest

from modeswarm_edge.agent.home_assistant import announcements
from modeswarm_host.core import edits
from virtual import VirtualSite

TODAY = "modeswarm/v1/default/pump/today"


def test_sums_may_fall_and_what_the_host_feeds_ends_with_it():
    entities = {each["name"]: each for each in (json.loads(m) for _, m in announcements("default", "pump", "hall"))}
    sums = {
        name: (e["state_class"], e["last_reset_value_template"]) for name, e in entities.items() if "state_class" in e
    }
    assert sums == dict.fromkeys(["Running today", "Energy today"], ("total", "{{ value_json.since }}"))
    is_fresh = "{{ 'online' if as_timestamp(now()) - value_json.time | default(0) < 360 else 'offline' }}"
    for name, entity in entities.items():
        status, gateway, *of_host = entity["availability"]
        assert (status["topic"], gateway["topic"]) == (
            "modeswarm/v1/default/pump/status",
            "modeswarm/v1/_all/hall/gateway",
        )
        expected = (None, []) if name in ("Mode", "In alarm") else (360, [{"topic": TODAY, "value_template": is_fresh}])
        assert (entity["availability_mode"], entity.get("expire_after"), of_host) == ("all", *expected)


def figures_two_minutes_later(site):
    site.now += 120
    for _ in range(3):
        site.host.state.view()
        site.talk()
    return json.loads(site.broker.retained[TODAY])


def test_an_edit_lowers_todays_hours_within_the_same_day_and_an_idle_host_repeats_them(tmp_path):
    kilowatts = np.random.default_rng(0).normal(np.tile(np.repeat([5.0, 11.0], 30), 2), 0.05)
    with closing(VirtualSite(tmp_path, publish__home_assistant=True)) as site:
        site.hear(({"kW": each} for each in kilowatts.tolist()), talks_every=120)
        site.settle()
        first, second = site.host.group.registry.current
        for mode in first, second:
            edits.edit_mode(site.host.state, "default", mode.id, resting=False)
        before = figures_two_minutes_later(site)
        edits.edit_mode(site.host.state, "default", first.id, resting=True)
        after = figures_two_minutes_later(site)
        assert (before["running_hours"], after["running_hours"]) == pytest.approx((2, 1), abs=0.05)
        assert before["since"] == after["since"] == "2026-03-02T00:00:00+00:00"
        assert figures_two_minutes_later(site)["time"] == site.now
