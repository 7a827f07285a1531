import sqlite3
from contextlib import closing

import pytest

from modeswarm_edge.errors import Refusal
from modeswarm_host.fleet.modes import Event
from modeswarm_host.storage import database
from modeswarm_host.storage.database import Database
from simulated import centres, counted, fleet


def test_the_list_of_changes_is_bounded(tmp_path, keep, monkeypatch):
    monkeypatch.setattr(database, "_KEPT_EVENTS", 5)
    kept, group = keep(closing(Database(tmp_path / "db"))), counted(fleet(centres(2, 2)))
    for turn in range(20):
        group.changes.events.append((turn, Event("appeared", turn)))
        kept.save(group, now=0)
    assert [event.mode for _, event in kept.events("default", 99)] == [19, 18, 17, 16, 15]


def test_a_database_that_cannot_be_used_is_refused_and_left_alone(tmp_path, keep):
    keep(closing(sqlite3.connect(tmp_path / "busy"))).execute("BEGIN EXCLUSIVE")
    (tmp_path / "damaged").write_bytes(b"not a database" * 100)
    with closing(sqlite3.connect(tmp_path / "newer")) as newer:
        newer.execute("PRAGMA user_version = 99")
    for name, cure in {"busy": "another host", "damaged": "backup", "newer": "upgrade modeswarm"}.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(Refusal, match=cure):
            Database(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
