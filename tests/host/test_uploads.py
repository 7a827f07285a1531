"""One history for each machine, and what the user said of it. The streams are simulated unless a test says not."""

import errno
import gzip
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import simulated
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_host import analyse
from modeswarm_host.core import edits
from modeswarm_host.fleet.group import Group
from modeswarm_host.ingest.messages import decode
from modeswarm_host.readings import archives, uploads
from modeswarm_host.storage import upload_files
from plant import Plant, true_log
from programs import Serve, wait_for
from simulated import as_csv, dated_csv, stream

NAMES = ["flow", "amps"]
MIDDLES = np.array([[0, 2.0], [40, 20]])
START = 1_772_438_400


def cycles(count, seed=0):
    return stream(np.tile(MIDDLES, (count, 1)), 100, seed)


@pytest.fixture
def dated(tmp_path):
    return lambda rows, start=START, names=NAMES: dated_csv(tmp_path / "upload.csv", rows, names, start).read_bytes()


def seconds(site):
    site.settled()
    return sum(row["seconds"] for row in site.web.get("/api/usage").json()["usage"])


def parts(site):
    return site.web.get("/api/recordings").json()["parts"]


def alarms(site, kind="alarms"):
    site.settled()
    return site.web.get("/api/alarms?limit=10000").json()[kind]


def accept_all(site):
    for mode in site.settled()["modes"]:
        site.web.patch(f"/api/modes/{mode['id']}", json={"accepted": True})


def journal(site, device, **fields):
    site.send(device, simulated.journal(NAMES, is_whole=True, **fields), "journal")


def test_exports_add_up_count_once_and_can_be_removed(site, dated):
    rows = cycles(20)
    for first, last in ((0, 2000), (1500, 3000), (1500, 3000)):
        site.upload("pump.csv", dated(rows[first:last], START + first))
    site.upload("april.csv", dated(rows[3000:], START + 3000), device="pump")
    assert (seconds(site), site.fleet()["totals"]["samples"]) == (4000, 4000)
    assert [(part["name"], part["rows"]) for part in parts(site)] == [
        ("pump.csv", 2000),
        ("pump.csv", 1500),
        ("april.csv", 1000),
    ]
    for left in (2500, 1000):
        site.web.delete("/api/recordings", params={"id": "pump", "part": parts(site)[0]["id"]})
        assert seconds(site) == left
    assert site.web.delete("/api/recordings?id=pump&part=nope").status_code == 404
    site.web.delete("/api/recordings", params={"id": "pump", "part": parts(site)[0]["id"]})
    assert site.fleet()["devices"] == []


def test_only_an_undated_file_replaces_its_namesake_and_says_so_first(site, dated):
    site.upload("pump.csv", dated(cycles(5)))
    site.upload("pump.csv", as_csv(cycles(2), NAMES))
    assert site.upload("pump.csv", dated(cycles(1), START + 5000), preview=True).json()["warnings"][0][:7] == "It adds"
    assert (
        "replaces the earlier pump.csv"
        in site.upload("pump.csv", as_csv(cycles(3), NAMES), preview=True).json()["text"]
    )
    site.upload("pump.csv", as_csv(cycles(3), NAMES))
    assert ([part["rows"] for part in parts(site)], seconds(site)) == ([1000, 600], 1000)


def test_a_file_that_does_not_fit_its_machine_is_refused_and_costs_nothing(site, dated, tmp_path):
    site.upload("泵" * 40 + ".csv", dated(cycles(5)))
    refused = site.upload("泵" * 40 + ".csv", dated(cycles(5), START + 5000, ["rpm", "volts"]))
    assert (refused.status_code, "another machine's name" in refused.json()["detail"]) == (422, True)
    assert (seconds(site), len(list(tmp_path.glob("host/recordings/*/*/*")))) == (1000, 1)


def test_a_feed_and_a_recording_share_one_history(site, dated):
    site.upload("pump.csv", dated(cycles(5)))
    stay = START + 500, START + 3000, 1, MIDDLES[0]
    journal(site, "pump", stays=[stay], alarms=[Alarm("reading", START + 2000, 1)])
    wait_for(lambda: seconds(site) == 3000)
    accept_all(site)
    assert (seconds(site), [alarm["end"] for alarm in alarms(site)]) == (3000, [None])

    journal(site, "pump", stays=[(START - 900, START - 800, 1, [0, 2])])  # an old file, back-filled
    wait_for(lambda: seconds(site) == 3100)
    assert [alarm["end"] for alarm in alarms(site)] == [None]

    recording, live = parts(site)
    site.upload("more.csv", dated(cycles(1), START + 9000), device="pump")
    site.web.delete("/api/recordings", params={"id": "pump", "part": recording["id"]})
    assert seconds(site) == 2600 + 200
    site.web.delete("/api/recordings", params={"id": "pump", "part": live["id"]})
    assert (seconds(site), alarms(site)) == (200, [])


def test_notes_outlast_the_sensitivity(site, dated):
    site.upload("good.csv", dated(cycles(30)))
    accept_all(site)
    site.web.put("/api/count", json={"min_share": 0.05})
    rows = cycles(10, seed=1)
    rows[720:780, 1] += 6
    site.upload("later.csv", dated(rows))
    [alarm] = alarms(site)
    site.web.patch(f"/api/alarms/{alarm['id']}", json={"acknowledged": True, "note": "Filter"})
    for sensitivity, kind in ((1.3, "alarms"), (0.1, "withdrawn"), (6, "alarms"), (1, "alarms")):
        site.web.put("/api/knowledge", json={"sensitivity": sensitivity})
        [noted] = [each for each in alarms(site, kind) if each["note"]]
        assert (noted["id"], noted["acknowledged"]) == (alarm["id"], True)
    assert (noted["start"], noted["end"]) == (alarm["start"], alarm["end"])


def test_every_alarm_of_an_upload_is_kept(site, dated, monkeypatch):
    monkeypatch.setattr(uploads, "_PLOTTED_ALARMS", 3)
    site.upload("good.csv", dated(cycles(30)))
    accept_all(site)
    rows = cycles(10, seed=1)
    rows[np.arange(2000) % 200 // 20 == 6, 1] += 9
    site.upload("later.csv", dated(rows))
    assert [bool(alarm["excerpt_seconds"]) for alarm in alarms(site)] == [True] * 3 + [False] * 7


def test_other_machines_files_do_not_take_a_named_group_over(site, dated):
    site.upload("pump.csv", dated(cycles(5)))
    site.web.patch(f"/api/modes/{site.settled()['modes'][0]['id']}", json={"name": "Idle"})
    fan = dated(cycles(9), names=["rpm", "volts"])
    assert "name a new group" in site.upload("fan.csv", fan, preview=True).json()["warnings"][0]
    for number in range(3):
        site.upload(f"fan{number}.csv", fan)
    fleet = site.settled()
    assert ([channel["name"] for channel in fleet["channels"]], fleet["modes"][0]["name"]) == (NAMES, "Idle")


def test_many_uploads_at_once_are_all_judged(site, dated):
    content = dated(cycles(3))
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda number: site.upload(f"pump{number}.csv", content), range(24)))
    assert ({answer.status_code for answer in answers}, seconds(site)) == ({200}, 24 * 600)


def test_a_recording_that_cannot_be_judged_is_a_concern(site, dated, monkeypatch):
    monkeypatch.setattr(uploads, "judge_blocks", lambda *_, **__: 1 / 0)
    site.upload("pump.csv", dated(cycles(3)))
    assert "ZeroDivisionError" in next(c["text"] for c in site.settled()["attention"] if c["kind"] == "recordings")


@pytest.mark.parametrize("thread", ["uploads", "notices"])
def test_no_thread_dies_unseen(site, dated, monkeypatch, thread):
    def die(*_):
        raise MemoryError

    site.upload("pump.csv", dated(cycles(3)))
    if thread == "uploads":
        monkeypatch.setattr(uploads.Uploads, "_work_on", die)
    else:
        site.host.threads.start(thread, die)
    wait_for(lambda: site.web.get("/health").status_code == 503)
    assert f'"{thread}" has stopped' in site.fleet()["attention"][0]["text"]
    assert thread != "uploads" or wait_for(lambda: "uploads" not in [each.name for each in threading.enumerate()])


def test_a_restart_neither_parses_nor_judges_an_upload_again(broker, keep, tmp_path, monkeypatch):
    plant = keep(Plant(broker, tmp_path, true_log(0)))
    plant.upload(slice(0, 500))
    before = plant.settled()["attention"], plant.ask("usage")["usage"]
    monkeypatch.setattr(archives, "archive_file", lambda *_: 1 / 0)
    with mock.patch.object(uploads, "judge_blocks", lambda *_, **__: 1 / 0):
        plant.restart_host()
        assert (plant.settled()["attention"], plant.ask("usage")["usage"]) == before
    plant.tell({"Off": "kW < 2", "On": "kW >= 2"})
    plant.assert_exact()


def test_a_file_of_several_machines_is_kept_once_and_can_go_with_any_of_them(site, tmp_path):
    def files(folder):
        return [path for path in (tmp_path / "host" / folder).rglob("*") if path.is_file()]

    log = pd.concat([true_log(seed, rows=300).assign(machine=name) for seed, name in enumerate("abc")])
    site.upload(
        "hall.csv", log.sort_index(kind="stable").to_csv(), options='{"device_by": "machine"}'
    ).raise_for_status()
    archived = len(files("archives"))
    assert (len(files("recordings")), parts(site)[0]["shared_with"]) == (1, ["b", "c"])
    site.web.delete("/api/device?id=a")
    assert (seconds(site), len(files("recordings")), len(files("archives"))) == (2 * 300 * 420, 1, archived - 1)
    site.web.delete("/api/device?id=b&shared=true")
    assert (site.fleet()["devices"], files("recordings"), list(tmp_path.glob("host/archives/*/*"))) == ([], [], [])


def test_uploads_outlast_a_full_disk(site, dated, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(uploads, "RETRY_SECONDS", 0.2)
    with mock.patch.object(upload_files, "store", full):
        refused = site.upload("pump.csv", dated(cycles(3)))
    assert (refused.status_code, "space" in refused.json()["detail"]) == (503, True)
    with mock.patch.object(uploads, "judge_blocks", full):
        site.upload("pump.csv", dated(cycles(3)))
        wait_for(lambda: any("space" in each["text"] for each in site.fleet()["attention"]))
    wait_for(lambda: seconds(site) == 600 and "space" not in str(site.fleet()["attention"]))


def test_what_a_killed_host_left_of_an_upload_is_removed(broker, keep, tmp_path):
    host = keep(Serve(tmp_path, "--broker", broker.url, "--state", tmp_path / "host"))
    with socket.create_connection(("127.0.0.1", host.port)) as sender:
        head = f"POST /api/recordings?group=g&name=a.csv HTTP/1.1\r\nHost: 127.0.0.1:{host.port}\r\nContent-Length: 999"
        sender.sendall(f"{head}\r\n\r\nflow\n1\n".encode())
        wait_for(lambda: list(tmp_path.glob("host/incoming/*/*")))
        host.kill()
    host.start()
    wait_for(lambda: not list(tmp_path.glob("host/incoming/*")))


def test_an_uploaded_device_that_goes_live_keeps_its_shelf_and_its_retirement(site, dated):
    for name in ("shelved", "retired"):
        site.upload(f"{name}.csv", dated(cycles(3)))
    site.web.put("/api/device/shelf?id=shelved", json={"seconds": 3600}).raise_for_status()
    site.host.command(lambda state: edits.retire(state, "default", "retired", True))
    site.learn({"shelved": cycles(4), "retired": cycles(4)}, header=NAMES)
    wait_for(lambda: site.fleet()["totals"]["samples"] == 2 * 1400)
    devices = {each["id"]: each for each in site.fleet()["devices"]}
    assert (bool(devices["shelved"]["shelved_until"]), devices["retired"]["retired"]) == (True, True)


def test_one_message_that_fails_drops_no_other(site):
    def receive(group, device, *given):
        return 1 / 0 if device == "b" else real(group, device, *given)

    real, payload = Group.receive, simulated.message(cycles(2), NAMES)
    messages = [decode(topics.of_device("default", name, "snapshot"), payload, False) for name in "abc"]
    with mock.patch.object(Group, "receive", receive):
        site.host.command(lambda state: state.take_messages(messages, state.now))
    assert [each["id"] for each in site.fleet()["devices"]] == ["a", "c"]


def test_the_real_boiler_gives_the_hours_of_a_fresh_run_and_keeps_its_names(site, shared):
    files = [shared / f"data/alarms/boiler_healthy/{name}.csv.gz" for name in ("oct2021", "jan2025")]
    for file in files:
        site.upload(file.stem, gzip.decompress(file.read_bytes()), timezone="UTC")
        site.settled()

    def hours():
        site.settled()
        return sorted(round(row["seconds"]) for row in site.web.get("/api/usage").json()["usage"])

    before = hours()
    assert before == sorted(pd.Series(analyse(files, timezone="UTC").usage()["seconds"]).round())
    for mode in site.fleet()["modes"]:
        site.web.patch(f"/api/modes/{mode['id']}", json={"name": f"Named {mode['id']}"})
    named = site.settled()["modes"]
    for rules in ([{"name": "Cold", "when": "outdoor_c < 5"}], [{"name": "Cold", "when": "outdoor_c < 8"}], []):
        site.web.put("/api/knowledge", json={"rules": rules}).raise_for_status()
        site.settled()
    assert (site.settled()["modes"], hours()) == (named, before)


def test_an_upload_without_dates_keeps_its_shares_through_a_restart(broker, keep, tmp_path, monkeypatch):
    plant = keep(Plant(broker, tmp_path, true_log(0)))
    plant.web.post("/api/recordings?group=default&name=a.csv", content=plant.log.to_csv(index=False)).raise_for_status()
    shares = pytest.approx(sorted(plant.log["flow"].div(40).round().value_counts(normalize=True)), abs=1e-5)

    def has_exact_shares():
        fleet = plant.ask("fleet")
        return sorted(mode["share"] for mode in fleet["modes"]) == shares and not (
            fleet["pending"] or fleet["attention"][1:]
        )

    wait_for(has_exact_shares)
    monkeypatch.setattr(uploads, "judge_blocks", lambda *_, **__: 1 / 0)
    plant.restart_host()
    assert wait_for(has_exact_shares)


def test_an_upload_keeps_all_of_over_200_000_stays(site):
    times = 1_772_000_000 + 60 * np.arange(210_000)
    site.upload("press.csv", pd.DataFrame({"time": times, "kW": 1 + 9 * (times // 60 % 2)}).to_csv(index=False))
    site.settled()
    assert [row["starts"] for row in site.web.get("/api/usage").json()["usage"]] == [105_000, 105_000]
