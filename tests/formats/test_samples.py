"""Every version of each format opens, whole. The files in v1/ to v6/ are never rewritten.

Each holds a simulated pump: 500 samples around flow 10 and amps 50, then 500 around flow 40 and amps 20.
"""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from modeswarm_edge import config
from modeswarm_edge.agent.guessing import GUESSES
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.stored_journal import decode_journal
from modeswarm_edge.agent.upgrading import plan_of_messages, upgrade
from modeswarm_edge.archive.chunks import Timing
from modeswarm_edge.archive.store import Store
from modeswarm_edge.judging.judge import JudgeMemory, assign
from modeswarm_edge.protocol.baseline import decode_baseline
from modeswarm_edge.protocol.evidence import decode_evidence
from modeswarm_edge.protocol.frame import decode_frame
from modeswarm_edge.protocol.journal import StayV1, decode_batch
from modeswarm_edge.protocol.model import decode_model
from modeswarm_edge.protocol.plan import Owner, decode_plan
from modeswarm_edge.protocol.questions import Ask, decode_answer, decode_ask
from modeswarm_edge.protocol.readings import decode_readings
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_host.cli import keeping
from modeswarm_host.core.hours import Hours
from modeswarm_host.fleet.recordings import Reading
from modeswarm_host.storage.database import Database
from modeswarm_host.storage.upload_files import read_earlier_part
from modeswarm_host.views.group import GroupView
from programs import BOARD_ENVIRONMENT, board_command, listening, wait_for
from simulated import as_csv, counted, stream, write_csv

V1, V2 = Path(__file__).with_name("v1"), Path(__file__).with_name("v2")
START = 1_772_438_400
MIDDLES, NAMES = np.array([[10, 50.0], [40, 20]]), ["flow", "amps"]


def check(payload, samples):
    snapshot, result = decode_snapshot(payload), counted({"pump7": payload}).result
    assert (snapshot.samples, snapshot.summary.weights.sum()) == (samples, samples)
    assert [channel.name for channel in snapshot.channels] == NAMES
    assert np.allclose(sorted(shape.centre.tolist() for shape in result.shapes), MIDDLES, atol=0.2)
    assert np.allclose([shape.spread for shape in result.shapes], 1, atol=0.2)


def test_snapshot():
    check((V1 / "snapshot").read_bytes(), 1000)


def test_serial_frame():
    where, payload = decode_frame((V1 / "frame").read_text())
    assert where[:2] == ("default", "pump7")
    check(payload, 1000)


def test_fleet_model():
    model = decode_model((V1 / "model").read_bytes())
    assert (model.channels, model.names) == ((("flow", "m³/h"), ("amps", "A")), {1: "Idle", 2: "Mode 2"})
    assert (assign(MIDDLES, model).tolist(), set(model.baseline.mode)) == ([1, 2], {1})


@pytest.mark.parametrize("version", [V1, V2], ids=["v1", "v2"])
def test_checkpoint(command, broker, keep, tmp_path, version):
    shutil.copy(version / "checkpoint", tmp_path)
    (tmp_path / "edge.toml").write_text("learner.capacity = 16")
    flags = "--broker", broker.url, "--state", tmp_path, "--config", tmp_path / "edge.toml"
    command("modeswarm-edge", "run", "-", *flags, input=as_csv(stream(MIDDLES[:1], 10), NAMES), check=True)
    _, heard = keep(listening(broker.url, "modeswarm/v1/+/+/snapshot"))
    check(wait_for(lambda: list(heard.values()))[0], 1010)


@pytest.mark.parametrize("version", [V1, V2], ids=["v1", "v2"])
def test_board_checkpoint(tmp_path, version):
    shutil.copy(version / "board.checkpoint", tmp_path)
    recording = write_csv(tmp_path / "board.csv", stream(MIDDLES[:1], 10), NAMES)
    line = board_command(recording, [(0, 100), (0, 80)], capacity=16)
    check(decode_frame(subprocess.check_output(line, env=BOARD_ENVIRONMENT, text=True).splitlines()[-1])[1], 1010)


def test_host_database(tmp_path, keep):
    store = keep(closing(Database(Path(shutil.copy(V1 / "host.sqlite", tmp_path)))))
    group = counted({}, store.load()["pumps"])
    modes, device = GroupView.of(group).modes, GroupView.of(group).devices["pump7"]
    assert [(m.id, m.name, m.colour, m.accepted) for m in modes] == [(1, "Idle", 0, True), (2, "Mode 2", 1, False)]
    assert modes[0].centre == pytest.approx({"flow": 10, "amps": 50}, abs=0.2)
    assert (device.samples, device.health, device.mode, group.registry.settings.min_share) == (1000, "stuck", 2, 0.01)
    assert [event.kind for _, event in store.events("pumps", 9)] == ["appeared"] * 2


def test_host_database_of_version_2(tmp_path, keep):
    store = keep(closing(Database(Path(shutil.copy(V2 / "host.sqlite", tmp_path)))))
    group = counted({}, store.load()["pumps"])
    assert [(m.id, m.name, m.accepted) for m in GroupView.of(group).modes] == [(1, "Idle", True), (2, "Running", False)]
    assert group.registry.settings.knowledge.sensitivity == 1.5
    assert group.learned.evidence["pump7"].evidence.seconds.sum() == pytest.approx(1000, abs=2)
    assert Hours(store.history).stays(group, "pump7", START, START + 2000).seconds.tolist() == [500]
    stored = store.alarms.find("pumps", 1)
    assert (stored.alarm.end, stored.acknowledged, stored.note) == (START + 1260, True, "Filter changed")


def test_evidence_and_its_serial_frame():
    where, of_a_board = decode_frame((V1 / "evidence.frame").read_text())
    assert where == ("default", "pump7", "evidence")
    assert decode_evidence(of_a_board).evidence.hop_counts.sum() > 100
    evidence = decode_evidence((V1 / "evidence").read_bytes()).evidence
    assert (evidence.seconds.sum(), evidence.relations.shape) == (pytest.approx(1000, abs=2), (2, 2))


def test_baseline():
    baseline = decode_baseline((V1 / "baseline").read_bytes())
    [norm] = baseline.norms
    assert (norm.mode, baseline.unaccepted, baseline.sensitivity) == (1, (2,), 1.5)
    assert np.allclose([norm.centre, norm.scale], [MIDDLES[0], [1, 1]], atol=0.2)


def test_journal_as_it_travels_and_as_it_is_stored():
    batch = decode_batch((V1 / "journal.json").read_bytes())
    stored, stays = decode_journal((V1 / "journal").read_bytes()), batch.days[0].stays
    assert stored.stays == [StayV1(START + 1000, START + 1500, 1, 500, 1, 500, [10, 50])]
    assert [each.tolist() for each in stays[:7]] == [[START + 1000], [START + 1500], [1], [500], [1], [500], [[10, 50]]]
    assert batch.alarms == stored.alarms
    assert [(alarm.start - START, alarm.channels[0].value) for alarm in batch.alarms] == [(1200, 59)]
    assert stored.memory == JudgeMemory({5: [0.5, 0]}, visit=1, visit_seconds=500)


def test_the_options_of_an_upload(tmp_path):
    (tmp_path / "recording").write_text("flow\n1\n")
    part = read_earlier_part(tmp_path, Path(shutil.copy(V1 / "upload.json", tmp_path)))
    assert (Path(part.name).stem, part.file, part.reading) == (
        "pump7",
        "recording",
        Reading("Europe/Berlin", "day-first"),
    )


def test_config():
    settings = config.load(V1 / "config.toml")
    assert (settings.id, settings.source.ranges["amps"], settings.source.broker.username) == (
        "pump7",
        (0, 80),
        "reader",
    )
    assert (settings.learner.half_life, settings.broker.key_file, settings.publish.heartbeat) == (1e6, "pump7.key", 600)


def test_host_database_of_version_3(tmp_path, keep):
    store = keep(closing(Database(Path(shutil.copy(V2.with_name("v3") / "host.sqlite", tmp_path)))))
    group = store.load()["pumps"]
    assert (group.registry.modes[1].name, group.registry.owner) == ("Idle", Owner(77, 1000, START))
    assert group.devices["pump7"].setback == (5000, 1000, START)
    stays = Hours(store.history).stays(group, "pump7", 0, np.inf)
    assert (stays.totals, stays.starts.sum()) == ({1: 500}, 1)


def test_the_owner_the_rules_the_model_and_the_baseline_become_a_plan(tmp_path):
    for name in ("owner.json", "rules", "model", "baseline"):
        shutil.copy(V1 / name, tmp_path / Path(name).stem)
    plan = plan_of_messages(StateFolder(tmp_path), "pump7")
    assert (plan.owner.lineage, plan.owner.revision, plan.owner.host) == (77, 1000, "plant")
    assert assign(np.array([[10, 50], [11, 50], [40, 20.0]]), plan.model).tolist() == [1, -1, 2]


def test_the_backlog_goes_into_the_archive(tmp_path):
    shutil.copy(V1 / "backlog", tmp_path)
    upgrade(StateFolder(tmp_path), Store(tmp_path, None), "pump7")
    [(head, samples)] = Store(tmp_path, None).archive_in(tmp_path).read(0, 9)
    assert (samples.values.tolist(), samples.times.tolist()) == (MIDDLES.tolist(), [START, START + 1])
    assert (head.channels, head.timing, head.offset) == ((("flow", "m³/h"), ("amps", "A")), Timing.UNCHECKED, 2.5)


def test_archive_and_its_write_log(tmp_path):
    shutil.copytree(V1 / "archive", tmp_path / "archive")
    shutil.copy(V1 / "archive.log", tmp_path)
    chunks = list(Store(tmp_path, None).archive_in(tmp_path).read(0, 9999))
    assert np.array_equal(np.vstack([each.samples.values for each in chunks]), stream(MIDDLES, 500).round(2))
    assert np.concatenate([each.samples.times for each in chunks]).tolist() == list(range(START, START + 1000))


def test_plan():
    plan = decode_plan((V1 / "plan").read_bytes())
    assert [plan.model.names[mode] for mode in assign(MIDDLES, plan.model).tolist()] == ["Idle", "Mode 2"]
    assert ([each.condition.text for each in plan.model.limits], len(plan.baseline.norms)) == (["amps > 45"], 2)


def test_answer():
    answer = decode_answer((V1 / "answer").read_bytes())
    assert (answer.number, answer.seconds, answer.spans) == (7, {1: 500}, [(START, START + 500)])
    check(answer.snapshot, 1000)


def test_journal_batch_of_version_2():
    batch = decode_batch((V2 / "batch").read_bytes())
    stays = batch.days[0].stays.whole()
    assert (stays.start.tolist(), stays.seconds.tolist()) == ([START, START + 500], [500, 499])
    assert np.allclose([stays.means, stays.spreads], [MIDDLES, np.ones((2, 2))], atol=0.2)
    assert ([alarm.kind for alarm in batch.found], batch.progress.until) == (["limit"], 1000)


def test_stored_journal_of_version_3():
    stored = decode_journal((V1.with_name("v3") / "journal").read_bytes())
    assert (stored.told_until, stored.cursor.position, stored.cursor.cutter.time) == (1000, 1000, START + 999)


@pytest.mark.parametrize("version", ["v5", "v6"])
def test_backup_of_a_host_database_of_version_5_or_6(site, tmp_path, version):
    keeping.restore(tmp_path / "host", V1.with_name(version) / "backup.sqlite")
    names = {mode["id"]: mode["name"] for mode in site.settled()["modes"] if mode["accepted"]}
    usage = {(row["device"], names[row["mode"]]): row["seconds"] for row in site.web.get("/api/usage").json()["usage"]}
    assert usage == {("pump7", "Idle"): 500, ("pump7", "Mode 2"): 499, ("pump8", "Idle"): 500, ("pump8", "Mode 2"): 500}
    assert [alarm["note"] for alarm in site.web.get("/api/alarms").json()["alarms"]] == ["Filter changed"] * 2
    incidents = site.web.get("/api/incidents").json()["incidents"]
    assert [(each["id"], each["acknowledged"]) for each in incidents] == [(1, True), (2, True)]


def test_stored_journal_of_version_2():
    assert decode_journal((V2 / "journal").read_bytes()).stays == [
        StayV1(START + 1000, START + 1500, 1, 500, 1, 500, [10, 50], fingerprint=77)
    ]


def test_backup_of_a_host_database_of_version_4(site, tmp_path):
    keeping.restore(tmp_path / "host", V2.with_name("v4") / "backup.sqlite")
    names = {mode["id"]: (mode["name"], mode["accepted"]) for mode in site.settled("pumps")["modes"]}
    usage = [(*names[row["mode"]], row["seconds"]) for row in site.web.get("/api/usage").json()["usage"]]
    assert usage == [("Idle", True, 500), ("Run", False, 500)]
    assert [(part["name"], part["rows"]) for part in site.web.get("/api/recordings").json()["parts"]] == [
        ("pump7.csv", 1000)
    ]
    assert [alarm["note"] for alarm in site.web.get("/api/alarms").json()["alarms"]] == ["Filter changed"]


def test_readings():
    readings = decode_readings((V1 / "readings").read_bytes())
    assert (readings.times.tolist(), readings.values.tolist()) == ([START, START + 1], MIDDLES.tolist())
    assert (readings.channels, readings.number) == ((("flow", "m³/h"), ("amps", "A")), 7)


def test_ask():
    assert decode_ask((V1 / "ask.json").read_bytes()) == Ask(1, 7, START, START + 1)


def test_device_guesses():
    guesses = GUESSES.decode((V1 / "device-guesses").read_bytes())
    assert guesses == {"mqtt://broker/sensors/+": (True, "several send the same fields")}
