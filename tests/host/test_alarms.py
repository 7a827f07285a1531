"""Alarms on a running host: from gateways, boards and uploads, to the user's edits, notices and Prometheus."""

import json
import threading
import time
from contextlib import closing, contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from aiosmtpd.controller import Controller

from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.alarms import Alarm, Blame
from modeswarm_edge.protocol.plan import decode_plan
from modeswarm_host.fleet.notices import Notice
from modeswarm_host.storage.database import Database
from programs import ROOT, Serve, free_port, listening, wait_for
from simulated import dated_csv, journal, stream

NAMES = ["flow", "amps"]
MIDDLES = np.array([[0, 2.0], [40, 20]])
START = 1_772_438_400


def cycles(count, seed=0):
    return stream(np.tile(MIDDLES, (count, 1)), 100, seed)


def with_fault(rows):
    rows[720:780, 1] += 9
    return rows


def alarms(site, **query):
    return site.web.get("/api/alarms", params=query).json()["alarms"]


def accept_all(site, group="default"):
    for mode in wait_for(lambda: site.fleet(group=group)["modes"]):
        site.web.patch(f"/api/modes/{mode['id']}", params={"group": group}, json={"accepted": True})


def test_a_fault_in_mid_file_reaches_the_host_once_with_the_hours(site, broker, command, tmp_path):
    def run(name, rows, start):
        path = dated_csv(tmp_path / name, rows, NAMES, start)
        command("modeswarm-edge", "run", path, "--broker", broker.url, "--id", "pump1", check=True)

    run("good.csv", cycles(30), START - 86_400)
    accept_all(site)
    wait_for(lambda: len(decode_plan(site.heard[topics.of_host("default", topics.PLAN)]).baseline.norms) == 2)
    for _ in range(2):
        run("later.csv", with_fault(cycles(10, seed=1)), START)
    [alarm] = alarms(site)
    assert (alarm["start"] - START, alarm["end"] - START) == pytest.approx((724, 785), abs=6)
    assert (alarm["channels"][0]["name"], alarm["excerpt_seconds"]) == ("amps", [])  # raw readings stay at home
    usage = site.web.get("/api/usage").json()["usage"]
    assert sum(row["seconds"] for row in usage) == pytest.approx(8000, abs=3)


def test_an_upload_is_previewed_named_judged_and_taught(site, tmp_path):
    def upload(name, rows, **query):
        content = dated_csv(tmp_path / "upload.csv", rows, NAMES, START).read_bytes()
        return site.web.post("/api/recordings", params={"group": "trial", "name": name, **query}, content=content)

    assert "6000 usable rows" in upload("../good.csv", cycles(30), preview=True).json()["text"]
    assert site.fleet()["groups"] == []
    assert upload("../good.csv", cycles(30)).json() == {"device": "good"}
    accept_all(site, "trial")
    upload("later.csv", with_fault(cycles(10, seed=1)))
    [alarm] = wait_for(lambda: alarms(site, search="later"))
    assert alarm["reason"].startswith(("amps 3", "in Mode 3"))

    site.web.patch(f"/api/alarms/{alarm['id']}", json={"acknowledged": True, "note": "a\tblocked filter"})
    assert [(each["acknowledged"], each["note"]) for each in alarms(site)] == [(True, "a blocked filter")]
    assert site.web.patch(f"/api/alarms/{alarm['id']}", json={"normal": True}).status_code == 204
    wait_for(lambda: alarms(site) == [])

    refused = site.web.post("/api/recordings?group=trial&name=photo.csv", content=bytes(range(256)))
    assert (refused.status_code, refused.json()["detail"][:30]) == (422, "photo.csv: it is a binary file")
    site.web.delete("/api/fleet?group=trial")
    assert list((tmp_path / "host/recordings").glob("*/*/*")) == []


def test_the_host_judges_a_board_and_a_shelf_quiets_it(site):
    site.learn({"board": cycles(10), "other": cycles(10, seed=1)}, header=NAMES)
    accept_all(site)
    site.web.patch("/api/modes/2", json={"accepted": False})
    site.web.patch("/api/modes/2", json={"accepted": True})
    assert alarms(site) == []  # the user's own edits are no faults

    site.learn({"board": np.vstack([cycles(10), stream(MIDDLES[1:] + np.array([0, 30]), 200)])}, header=NAMES)
    [alarm] = wait_for(lambda: alarms(site))
    assert (alarm["device"], alarm["end"], alarm["channels"][0]["name"]) == ("board", None, "amps")
    series = 'modeswarm_device_alarm{device="board",group="default"} '
    for seconds, value in ((3600, "0.0"), (0, "1.0")):
        site.web.put("/api/device/shelf?id=board", json={"seconds": seconds})
        assert series + value in site.web.get("/metrics").text
        assert any(each["kind"] == "unfamiliar" for each in site.fleet()["attention"]) == (not seconds)


@contextmanager
def webhook():
    hook = SimpleNamespace(status=200, attempts=0, bodies=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            hook.bodies += [body] * (hook.status == 200)
            self.send_response(hook.status)
            self.end_headers()
            hook.attempts += 1

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hook.url = f"json://127.0.0.1:{server.server_port}/"
        yield hook
        server.shutdown()


@contextmanager
def mailbox():
    box = SimpleNamespace(mails=[])

    async def take(_server, _session, envelope):
        box.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    server = Controller(SimpleNamespace(handle_DATA=take), hostname="127.0.0.1", port=free_port())
    server.start()
    box.url = f"mailto://127.0.0.1:{server.port}?from=host@example.org&to=operator@example.org"
    yield box
    server.stop()


def test_a_fleet_wide_event_is_one_notice_that_outlasts_a_failure_and_a_restart(broker, keep, tmp_path):
    hook, box, (link, _) = keep(webhook()), keep(mailbox()), keep(listening(broker.url))
    (tmp_path / "host.toml").write_text(f"notify.urls = {json.dumps([hook.url, box.url])}")
    host = keep(Serve(tmp_path, "--broker", broker.url, "--config", tmp_path / "host.toml"))
    assert list(host.ask("/api/notices/test", "POST").values()) == [True, True]
    hook.status = 500

    names = ["<b>pump</b>", *(f"pump{n}" for n in range(4))]
    alarm = Alarm("reading", time.time(), 1, channels=[Blame("amps", 14.1, 8.0, 0.4)])
    for name in names:
        link.send(topics.of_device("default", name, "journal"), journal(alarms=[alarm]), False)
    wait_for(lambda: hook.attempts > 1 and len(box.mails) == 2)
    wait_for(lambda: any("fails; its notices wait" in each["text"] for each in host.ask()["attention"]))
    time.sleep(0.5)
    host.kill()
    hook.status = 200
    host.start()
    text = wait_for(lambda: hook.bodies[1:])[0]["message"]
    assert all(name in text for name in names) and "amps 14.1, expected 8.0 ± 0.4" in text
    assert len(box.mails) == 2
    assert "<b>" not in box.mails[1].get_body(("html", "plain")).get_content() or not box.mails[1].get_body("html")


@pytest.mark.parametrize("changes", [49, 50])
def test_a_flapping_device_is_told_seldom_and_the_last_word_is_true(tmp_path, keep, changes):
    notices = keep(closing(Database(tmp_path / "host.sqlite"))).notices
    notices.is_on = True
    for minute in range(changes):
        notices.add(Notice("pump1", ["on", "ended"][minute % 2], is_trouble=minute % 2 == 0), now=60 * minute)
    told = [each.text for each in notices.waiting("target", now=7200)]
    assert told == ["on", "ended", "on", "ended"][: 3 if changes % 2 else 4]


def test_prometheus_fires_the_example_rules(command, tmp_path):
    labels = {"group": "pumps", "device": "pump7"}
    test = {
        "interval": "1m",
        "input_series": [{"series": 'modeswarm_device_alarm{group="pumps",device="pump7"}', "values": "0 0 1 1"}],
        "alert_rule_test": [
            {"eval_time": "1m", "alertname": "MachineInAlarm", "exp_alerts": []},
            {
                "eval_time": "3m",
                "alertname": "MachineInAlarm",
                "exp_alerts": [{"exp_labels": labels, "exp_annotations": {"summary": "pump7 of pumps is in alarm"}}],
            },
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [f"{ROOT}/host/deploy/alerts.yml"], "tests": [test]}))
    done = command("promtool", "test", "rules", tmp_path / "test.yml")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_use_only_series_that_exist(site):
    site.learn({"a": cycles(2)})
    words = (ROOT / "host/deploy/alerts.yml").read_text().split()
    used, metrics = {word for word in words if word.startswith("modeswarm_")}, site.web.get("/metrics").text
    assert (len(used), [name for name in used if f"\n{name}" not in metrics]) == (4, [])
