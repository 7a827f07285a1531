"""The routes of a running host, behind a real mosquitto."""

import csv
import io

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.plan import decode_plan
from modeswarm_host.cli.serving import running
from modeswarm_host.core import capacity
from programs import wait_for
from simulated import centres, fleet, message, stream

THREE = centres(3, 3)


def test_the_fleet_its_map_its_timeline_and_a_device(site):
    assert (site.fleet()["modes"], site.fleet()["devices"]) == ([], [])
    site.learn(fleet(THREE))
    found = site.fleet()
    assert (found["count"]["modes"], [mode["id"] for mode in found["modes"]]) == (3, [1, 2, 3])
    assert [device["samples"] for device in found["devices"]] == [1200, 1200, 1200, 600]
    assert [d["id"] for d in site.fleet(search="PUMP", offset=1, limit=2)["devices"]] == ["pump1", "pump2"]
    assert set(site.web.get("/api/map").json()["modes"]) >= {1, 2, 3}
    assert [e["kind"] for e in site.web.get("/api/timeline").json()["events"]] == ["appeared"] * 3
    assert sum(site.web.get("/api/device?id=pump3").json()["weights"]) == 600
    assert "FleetView" in site.web.get("/openapi.json").json()["components"]["schemas"]
    assert site.web.get("/health").json() == {"ok": True}


def test_naming_and_accepting_reach_the_fleet_model(site):
    site.learn(fleet(THREE))
    assert site.web.patch("/api/modes/2", json={"name": "Idle", "accepted": True}).status_code == 204

    topic = topics.of_host("default", topics.PLAN)

    def model():
        return decode_plan(site.heard[topic]).model

    wait_for(lambda: topic in site.heard and model().names.get(2) == "Idle")
    assert set(model().baseline.mode) == {2}


def test_groups_are_counted_apart_and_can_be_forgotten(site):
    site.learn(fleet(THREE), group="a.b/c")
    site.learn(fleet(THREE[:2]), group="rooms")
    assert [len(site.fleet(group=name)["modes"]) for name in ("a.b/c", "rooms")] == [3, 2]
    site.web.delete("/api/device?group=rooms&id=pump0")
    assert len(site.fleet(group="rooms")["devices"]) == 3
    wait_for(lambda: site.heard[topics.of_device("rooms", "pump0", "snapshot")] == b"")
    site.web.delete("/api/fleet?group=rooms")
    assert site.fleet()["groups"] == ["a.b/c"]


def test_a_bad_request_says_why(site):
    site.learn({"a": stream(THREE[:1], 300)})
    for method, path, body, status, cause in [
        ("GET", "/api/fleet?group=nope", None, 404, "the groups are default"),
        ("GET", "/api/device?id=nope", None, 404, 'no device "nope"'),
        ("GET", "/api/fleet?limit=-1", None, 422, "limit"),
        ("PATCH", "/api/modes/9", {"name": "x"}, 404, "no mode 9"),
        ("PATCH", "/api/modes/1", {"name": "x" * 61}, 422, "60 characters"),
        ("PATCH", "/api/modes/1", {"nmae": "x"}, 422, "nmae"),
        ("PATCH", "/api/modes/1", {"name": "x" * 2_000_000}, 413, "1000000 bytes"),
        ("PUT", "/api/wish", {"fixed": 0}, 422, "fixed"),
    ]:
        answer = site.web.request(method, path, json=body)
        assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), path


def test_garbage_is_refused_with_its_cause_and_the_host_goes_on(site):
    good = message(stream(THREE[:1], 300))
    for device, payload in {"cut": good[:200], "huge": good * 40, "text": b"hello"}.items():
        site.send(device, payload)
    site.send("json", b"[" * 5000, "status")
    site.learn({"a": stream(THREE[:1], 300)})
    wait_for(lambda: site.host.view.refused_messages == 4)
    said = " ".join(concern["text"] for concern in site.fleet()["attention"])
    assert all(cause in said for cause in ("checksum is wrong", "too large", "truncated", "not the JSON"))
    assert [device["id"] for device in site.fleet()["devices"]] == ["a"]


@pytest.mark.parametrize(("limit", "group"), [("MOST_DEVICES", "default"), ("MOST_GROUPS", "other")])
def test_past_a_limit_newcomers_are_refused(site, monkeypatch, limit, group):
    monkeypatch.setattr(capacity, limit, 1)
    site.learn({"a": stream(THREE[:1], 300)})
    site.send("b", message(stream(THREE[:1], 300)), group=group)
    wait_for(lambda: "at its limit of 1 " in site.fleet()["attention"][0]["text"])
    assert site.fleet()["totals"]["devices"] == 1


def test_names_stay_text_in_the_csv_and_the_metrics(site):
    name = '=SUM(A1),"x"\\'
    site.learn({name: stream(THREE[:1], 300)}, header=["@a", "b", "c"])
    site.web.patch("/api/modes/1", json={"name": name})
    modes, devices = (
        list(csv.DictReader(io.StringIO(site.web.get(f"/api/{table}.csv").content.decode("utf-8-sig"))))
        for table in ("modes", "devices")
    )
    assert (modes[0]["name"], devices[0]["id"], devices[0]["samples"]) == ("'" + name, "'" + name, "300")
    assert float(modes[0]["'@a centre"]) == pytest.approx(THREE[0, 0], abs=0.3)
    metrics = {family.name: family.samples for family in text_string_to_metric_families(site.web.get("/metrics").text)}
    assert (metrics["modeswarm_modes"][0].value, metrics["modeswarm_mode_share"][0].labels["name"]) == (1, name)


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://other.example"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "other.example"}]
)
def test_another_sites_page_changes_nothing(site, headers):
    site.learn({"a": stream(THREE[:1], 300)})
    assert site.web.delete("/api/device?id=a", headers=headers).status_code == 403
    assert len(site.fleet()["devices"]) == 1


def test_a_token_guards_all_but_the_health_route(broker, keep, tmp_path, monkeypatch):
    monkeypatch.setenv("MODESWARM_TOKEN", "sesame")
    up = keep(running(config.Broker(broker.url), listen=None, bind="127.0.0.1", port=0, folder=tmp_path))
    web = keep(httpx.Client(base_url=up.dashboard, trust_env=False, timeout=60))
    assert {web.get(path).status_code for path in ("/", "/api/fleet", "/metrics", "/static/app.js")} == {401}
    assert web.get("/api/fleet", auth=("me", "wrong")).status_code == 401
    assert web.get("/api/fleet", auth=("me", "sesame")).status_code == 200
    assert web.get("/metrics", headers={"Authorization": "Bearer sesame"}).status_code == 200
    wait_for(lambda: web.get("/health").status_code == 200)
    broker.kill()
    wait_for(lambda: web.get("/health").status_code == 503)


@pytest.mark.parametrize(
    ("listen", "bind", "cure"), [("0", "0.0.0.0", "MODESWARM_TOKEN"), ("0.0.0.0:0", "127.0.0.1", "MODESWARM_PASSWORD")]
)
def test_nothing_listens_off_loopback_without_a_secret(keep, tmp_path, listen, bind, cure):
    with pytest.raises(Refusal, match=cure):
        keep(running(config.Broker(), listen=listen, bind=bind, port=0, folder=tmp_path))


@pytest.mark.parametrize("step", ["count_job.elect_channels", "count_job.count_group", "group.ModeRegistry.renew"])
def test_a_count_that_fails_is_a_concern_until_one_succeeds(site, monkeypatch, step):
    def troubles():
        return [concern["text"] for concern in site.fleet()["attention"] if concern["kind"] == "host"]

    site.learn({"first": stream(THREE, 300)})
    with monkeypatch.context() as patched:
        patched.setattr(f"modeswarm_host.fleet.{step}", lambda *_: 1 / 0)
        site.send("second", message(stream(THREE, 300)))
        assert "could not be found" in wait_for(troubles)[0]
        site.web.patch("/api/modes/1", json={"name": "Idle"})
        assert (len(troubles()), site.fleet()["modes"][0]["name"]) == (1, "Idle")
    site.learn({"third": stream(THREE, 300)})
    assert (troubles(), len(site.fleet()["modes"])) == ([], 3)


@pytest.mark.parametrize("path", ["/api/count", "/api/wish"])
def test_either_path_steers_the_count(site, path):
    site.learn(fleet(THREE))
    assert site.web.put(path, json={"fixed": 1}).status_code == 204
    wait_for(lambda: len(site.fleet()["modes"]) == 1)


def test_an_edit_changes_only_what_it_names(site):
    site.learn({"a": stream(THREE, 300)}, header=["flow", "amps", "bar"])
    rules = [{"name": "Low", "when": "flow < 5"}]
    for edit in ({"rules": rules, "context_channels": ["amps"]}, {"price": 0.3}):
        site.web.put("/api/knowledge", json=edit).raise_for_status()
    known = site.fleet()["knowledge"]
    assert (known["rules"], known["context_channels"], known["price"]) == (rules, ["amps"], 0.3)
