"""Programs written against a release keep working, and what it stored opens whole. The streams are simulated."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from modeswarm_edge import DSOS
from programs import BOARD_ENVIRONMENT, wait_for
from releases import FIRST
from simulated import as_csv, centres, stream

THREE = centres(3, 3)
ROWS = stream(THREE, 400)


def wait_until_counted(host, samples):
    def counted():
        fleet = host.ask()
        return {d["id"]: d["samples"] for d in fleet["devices"] if d["pooled"]} == samples and len(fleet["modes"]) == 3

    wait_for(counted)


def test_its_database_opens_with_names_accepted_modes_and_history(old, new, broker):
    host = old.host()
    old.learn(ROWS)
    wait_until_counted(host, {"pump1": 1200})
    host.ask("/api/modes/2", "PATCH", {"name": "Idle", "accepted": True})
    host.ask("/api/wish", "PUT", {"min_share": 0.01})
    wait_for(lambda: host.ask()["devices"][0]["health"] == "finished")
    before, timeline = host.ask(), host.ask("/api/timeline")
    host.stop()
    broker.kill()  # so that nothing can come from retained messages
    broker.start()

    host = new.host()
    after = host.ask()
    for mode, was in zip(after["modes"], before["modes"], strict=True):
        assert all(mode[key] == was[key] for key in ("id", "name", "colour", "accepted"))
        assert mode["centre"] == pytest.approx(was["centre"], abs=0.1)
    assert [{"name": each["name"], "unit": each["unit"]} for each in after["channels"]] == before["channels"]
    assert after["count"]["min_share"] == 0.01
    assert [(d["id"], d["samples"], d["health"]) for d in after["devices"]] == [("pump1", 1200, "finished")]
    assert host.ask("/api/timeline")["events"] == timeline["events"]
    assert host.ask("/api/timeline")["lanes"][0]["starts"] == pytest.approx(timeline["lanes"][0]["starts"], abs=1e-3)


def test_its_checkpoints_and_config_are_resumed(old, new):
    old.learn(ROWS[:700])
    old.board(ROWS)
    new.learn(ROWS)  # the same file, grown
    new.board(ROWS)
    wait_until_counted(new.host(), {"pump1": 1200, "board1": 2400})


def test_what_its_gateway_and_its_board_send_is_still_taken(old, new, request):
    host = new.host()
    old.gateway("-").child.stdin.write(as_csv(ROWS))
    old.board(ROWS)
    wait_until_counted(host, {"pump1": 1200, "board1": 1200})
    expected = set() if request.node.callspec.id == FIRST else {"old_gateway"}  # the first kept no journal
    wait_for(lambda: {each["kind"] for each in host.ask()["attention"]} - {"offline", "no_baseline"} == expected)


def test_its_routes_fields_columns_and_metrics_are_still_there(old, new, fields):
    def surface(host):
        wait_until_counted(host, {"pump1": 1200})
        description = host.ask("/openapi.json")
        facts = set()
        for path, methods in description["paths"].items():
            for method, route in methods.items():
                facts |= {(method, path), *((method, path, given["name"]) for given in route.get("parameters", []))}
        for path in ("/api/fleet", "/api/map", "/api/timeline", "/api/device?id=pump1", "/health"):
            facts |= fields(host.ask(path), path)
        for path in ("/api/modes.csv", "/api/devices.csv"):
            columns = host.read(path).decode("utf-8-sig").splitlines()[0].split(",")
            facts |= {(path, place, column) for place, column in enumerate(columns)}
        families = text_string_to_metric_families(host.read("/metrics").decode())
        return facts | {(sample.name, *sample.labels) for family in families for sample in family.samples}

    hosts = old.host("old"), new.host("new")
    old.gateway("-").child.stdin.write(as_csv(ROWS))
    before, after = map(surface, hosts)
    assert len(before) > 150
    assert before - after == set()


def test_its_json_output_is_still_there(old, new, fields, tmp_path):
    recording = tmp_path / "pump1.csv"
    recording.write_text(as_csv(np.c_[ROWS, ROWS[:, 0]], ["a", "b", "c", "label"]) + "1,2\n")
    for line in (["modeswarm", "replay", recording, "--json"], ["modeswarm-edge", "probe", recording, "--json"]):
        before, after = (fields(json.loads(programs.output(*line))) for programs in (old, new))
        assert before - after == set()


def test_its_flags_and_python_names_are_still_there(release):
    def surface(environment):
        line = [sys.executable, Path(__file__).with_name("surface.py")]
        return set(subprocess.check_output(line, env=environment, text=True).splitlines())

    before = surface(release.environment | {"PYTHONPATH": f"{release.environment['PYTHONPATH']}:{release.firmware}"})
    assert "modeswarm-edge run --window default=None" in before
    assert before - surface(BOARD_ENVIRONMENT) == set()


def test_its_pickled_learner_and_estimator_go_on(release, tmp_path):
    program = """
import pickle, sys
from modeswarm_edge import DSOS
from modeswarm_host import PLDC
rows = pickle.load(sys.stdin.buffer)
swarm = DSOS(3)
swarm.learn_many(rows)
pickle.dump((swarm, PLDC().fit(rows), swarm.prototypes), sys.stdout.buffer)
"""
    saved = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(ROWS), env=release.environment)
    swarm, estimator, prototypes = pickle.loads(saved)
    assert isinstance(swarm, DSOS) and np.array_equal(swarm.prototypes, prototypes)
    swarm.learn_many(ROWS)
    assert swarm.weights.sum() == 2400
    assert sorted(estimator.predict(THREE)) == [0, 1, 2]
