"""A second host, a lost or damaged database, and a restored or cloned card. The streams are simulated."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.baseline import encode_baseline
from modeswarm_edge.protocol.plan import decode_plan
from modeswarm_edge.protocol.snapshot import Stamp, decode_snapshot, encode_snapshot
from modeswarm_edge.protocol.status import Status
from modeswarm_host.cli import keeping
from modeswarm_host.cli.serving import running
from modeswarm_host.fleet.group import Group
from modeswarm_host.runtime import copier
from modeswarm_host.storage import backups
from modeswarm_host.views.group import GroupView
from programs import ROOT, chromium, wait_for
from simulated import as_csv, centres, fleet, learned, stream
from simulation.run import simulate

TWO = centres(2, 3)
SAMPLES = ROOT / "tests/formats/v1"


@contextmanager
def another_host(broker, folder):
    with (
        running(config.Broker(broker.url), listen=None, bind="127.0.0.1", port=0, folder=folder) as up,
        httpx.Client(base_url=up.dashboard, trust_env=False, timeout=60) as web,
    ):
        yield web


def modes(web):
    return sorted((mode["id"], mode["name"], mode["accepted"]) for mode in web.get("/api/fleet").json()["modes"])


def concerns(web, kind):
    return [each["text"] for each in web.get("/api/fleet").json()["attention"] if each["kind"] == kind]


def guidance(site):
    return site.heard.get(topics.of_host("default", topics.PLAN), b"")


@pytest.fixture
def named(site):
    site.learn(fleet(TWO, devices=2))
    for mode, name in {1: "Idle", 2: "Run"}.items():
        site.web.patch(f"/api/modes/{mode}", json={"name": name, "accepted": mode == 1})
    wait_for(lambda: b"Run" in guidance(site))
    return [(1, "Idle", True), (2, "Run", False)]


def test_a_second_host_sends_nothing_until_it_takes_over_on_the_page(site, named, broker, keep, tmp_path):
    before, second = guidance(site), keep(another_host(broker, tmp_path / "second"))
    assert "has accepted modes from the host on" in wait_for(lambda: concerns(second, "rival"))[0]
    wait_for(lambda: modes(second))
    assert (guidance(site), concerns(site.web, "rival")) == (before, [])

    with chromium() as page:
        page.goto(str(second.base_url))
        page.click("[data-act=takeOver]")
        page.click("dialog button:has-text('Take over')")
        wait_for(lambda: modes(second) == named and concerns(site.web, "rival"))
    assert concerns(second, "rival") == []
    assert encode_baseline(decode_plan(guidance(site)).baseline) == encode_baseline(decode_plan(before).baseline)


def test_junk_in_place_of_the_plan_is_replaced(site, named):
    site.link.send(topics.of_host("default", topics.PLAN), b"junk")
    site.link.flush(10)
    wait_for(lambda: b"Run" in guidance(site))
    assert modes(site.web) == named


def test_backup_and_restore_while_the_host_runs(site, named, broker, tmp_path):
    folder, file = tmp_path / "host", tmp_path / "monday.sqlite"
    site.web.post("/api/recordings", params={"group": "files", "name": "a.csv"}, content=as_csv(stream(TWO, 100)))
    keeping.back_up(folder, file)
    site.web.delete("/api/fleet", params={"group": "files"})
    site.web.delete("/api/fleet", params={"group": "default"})
    assert "now uses" in keeping.restore(folder, file)
    wait_for(lambda: modes(site.web) == named)
    assert "restored from a backup" in concerns(site.web, "host")[-1]
    [part] = site.web.get("/api/recordings", params={"group": "files"}).json()["parts"]
    assert [path.name for path in folder.glob("recordings/*/*/*")] == [part["id"]]
    assert (folder / "host.replaced-1.sqlite").exists()

    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE t (x)")
    (tmp_path / "text").write_text("no database" * 100)
    for wrong in ("other", "text", "missing"):
        with pytest.raises(Refusal, match=wrong):
            keeping.restore(folder, tmp_path / wrong)
    with pytest.raises(Refusal, match="exists"):
        keeping.back_up(folder, file)
    with pytest.raises(Refusal, match="another host is using"), another_host(broker, folder):
        pass


def test_a_host_starts_from_its_own_copy_of_a_damaged_database(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(copier, "FIRST_COPY_SECONDS", 0.01)
    shutil.copy(SAMPLES / "host.sqlite", tmp_path)
    with another_host(broker, tmp_path):
        wait_for((tmp_path / backups.OWN_COPY).exists)
    with (tmp_path / backups.DATABASE).open("r+b") as file:
        file.seek(4096)
        file.write(b"noise" * 3000)
    with another_host(broker, tmp_path) as web:
        assert (modes(web)[0], "was damaged" in concerns(web, "host")[0]) == ((1, "Idle", True), True)
    assert (tmp_path / "host.damaged-1.sqlite").exists()


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_missing_or_empty_database_is_replaced_by_the_copy(tmp_path, lose):
    for name in (backups.DATABASE, backups.OWN_COPY):
        shutil.copy(SAMPLES / "host.sqlite", tmp_path / name)
    lose(tmp_path / backups.DATABASE)
    database, story = backups.open_database(tmp_path)
    with closing(database):
        assert (len(database.load()) > 0, "was lost" in story) == (True, True)


def test_a_restore_that_fills_the_disk_leaves_the_host_as_it_was(site, named, tmp_path, monkeypatch):
    def fill_disk(_, target):
        target.touch()
        raise OSError("No space left on device")

    folder, file = tmp_path / "host", tmp_path / "monday.sqlite"
    keeping.back_up(folder, file)
    monkeypatch.setattr(shutil, "copyfile", fill_disk)
    with pytest.raises(Refusal, match="keeps its database"):
        keeping.restore(folder, file)
    wait_for(lambda: "No space left" in "".join(concerns(site.web, "host")) and modes(site.web) == named)
    assert [path.name for path in folder.glob("host.*") if path.suffix in (".sqlite", ".new")] == [backups.DATABASE]


def test_a_restored_card_is_shown_and_then_believed():
    group = Group("default")

    def hear(samples, boot, sequence, now):
        device = learned(stream(TWO, samples // 2))
        device.stamp = Stamp(7, boot, sequence)
        payload = encode_snapshot(device.snapshot())
        group.receive("a", decode_snapshot(payload), payload, now)
        return group.learned.latest["a"].samples, [concern.text[:31] for concern in GroupView.of(group).concerns]

    assert hear(32_000, boot=5, sequence=0, now=0) == (32_000, [])
    assert hear(6000, boot=2, sequence=0, now=100) == (32_000, ["sends snapshots that are older "])
    assert hear(6100, boot=2, sequence=1, now=160) == (6100, ["went back from 32,000 samples t"])


def test_a_cloned_card_is_shown_but_a_restart_is_not():
    group, kinds = Group("default"), []
    for now, instance in enumerate("abcb"):
        group.receive("a", Status(online=True, health="ok", instance=instance), b"", now)
        kinds.append([concern.kind for concern in GroupView.of(group).concerns])
    group.expire(4 * 3600)
    assert (kinds, GroupView.of(group).concerns) == ([[], [], [], ["twin"]], [])


@pytest.mark.slow
def test_a_short_simulation_of_every_fault():
    outcome = simulate(faults=60, seed=0)
    assert outcome.errors == []
    assert (outcome.checked["quarters exact"] > 400, outcome.checked["takeovers"] > 0) == (True, True)
