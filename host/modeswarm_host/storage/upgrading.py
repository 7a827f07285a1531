"""Turns the records and the stays of a database of version 4 or earlier into those of version 5."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.journal import Day, StayV1, days_of_version_1
from modeswarm_host.fleet.devices import UPLOADED
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.shapes import Outline
from modeswarm_host.storage import records
from modeswarm_host.storage.history import RECORDED, History

Plain = dict[str, Any]

_NORM_FIELDS = "samples", "centre", "scale", "band", "relation_band", "tracking", "wanders", "correlation"


def upgrade_to_version_5(connection: sqlite3.Connection) -> None:
    registries = {}
    for name, text in connection.execute("SELECT name, ledger FROM groups").fetchall():
        registries[name] = _registry(msgspec.json.decode(text))
        connection.execute("UPDATE groups SET ledger = ? WHERE name = ?", (records.encode(registries[name]), name))
    for table, column, upgraded in (("members", "record", _device), ("uploads", "parts", _parts)):
        for number, text in connection.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
            text = msgspec.json.encode(upgraded(msgspec.json.decode(text))).decode()
            connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (text, number))
    history = History(connection)
    for group, device, seen_at in connection.execute(
        "SELECT grp, device, json_extract(record, '$.seen_at') FROM members"
    ).fetchall():
        key, registry = (group, device), registries[group]
        fed, recorded = (list(_days(connection, table, key, registry)) for table in ("history", "recorded"))
        for day in fed or ([] if recorded else _sighted_days(connection, key, registry, seen_at or 0)):
            history.put(key, day)
        for day in recorded:
            history.put(key, replace(day, source=RECORDED))
    for table in ("history", "recorded", "stays"):
        connection.execute(f"DROP TABLE {table}")


def _days(connection: sqlite3.Connection, table: str, key: tuple[str, str], registry: ModeRegistry) -> Iterator[Day]:
    """Yield the days of an old table of stays. Its means were read as the group's channels, so they get those names."""
    columns = "is_estimate, start, end, mode, seconds, starts, longest, means, fingerprint"
    rows = connection.execute(
        f"SELECT {columns} FROM {table} WHERE grp = ? AND device = ? ORDER BY end", key
    ).fetchall()
    for is_estimate, alike in groupby(rows, key=lambda row: row[0]):
        stays = [StayV1(*row[1:7], np.frombuffer(row[7], "<f4").tolist(), row[8]) for row in alike]  # type: ignore[call-arg]
        yield from days_of_version_1(stays, registry.channels, bool(is_estimate))


def _sighted_days(
    connection: sqlite3.Connection, key: tuple[str, str], registry: ModeRegistry, end: float
) -> list[Day]:
    """Return days from the times at which the host saw each change of mode. The first release kept no more."""
    seen = connection.execute("SELECT at, mode FROM stays WHERE grp = ? AND device = ? ORDER BY n", key).fetchall()
    stays = [
        StayV1(start, stop, mode, stop - start, starts=0, longest=0, means=[])
        for (start, mode), (stop, _) in pairwise([*seen, (end, None)])
        if mode is not None
    ]
    return days_of_version_1(stays, registry.channels, is_estimate=True)


def _registry(old: Plain) -> ModeRegistry:
    knowledge, wish, labelling = old.get("knowledge", {}), old["wish"], old.get("labelling")
    knowledge["rules"] = [
        {"name": name, "when": when, "is_taught": place in knowledge.get("taught_rules", ())}
        for place, (name, when) in enumerate(knowledge.get("rules", ()))
    ]
    knowledge["examples"] = [_named("device mode start end", each) for each in knowledge.get("examples", ())]
    steps = [_named("places rule_names", each) for each in wish.get("steps", ())]
    if labelling:
        pieces = labelling["centres"], labelling["spreads"], labelling["modes"]
        labelling |= {"pieces": pieces, "rule_texts": labelling["rules"]}
    has_no_rule_names = any(mode.get("rule_name") is None for mode in old["modes"].values())
    for mode in old["modes"].values():
        norms = [[mode["id"], *(norm[name] for name in _NORM_FIELDS)] for norm in mode.get("norms", ())]
        mode |= {"is_current": mode["live"], "norms": norms, "rule_name": mode.get("rule_name") or ""}
    renamed = {
        "settings": wish | {"knowledge": knowledge, "told_steps": steps},
        "best_count": old["count"],
        "owner": _named("lineage revision since overrules", old.get("provenance", ())),
    }
    registry = records.registry_from(old | renamed)
    if has_no_rule_names:
        _upgrade_from_version_3(registry)
    return registry


def _device(old: Plain) -> Plain:
    has_feed = old["status"]["detail"] != UPLOADED.detail if old.get("has_feed") is None else old["has_feed"]
    return old | {
        "is_alarmed": old.get("alarmed", False),
        "rival_snapshots": old["contested"],
        "has_feed": has_feed,
        "keeps_journal": old.get("keeps_journal", False) and has_feed,
        "counted": None,
    }


def _parts(old: list[Plain]) -> list[Plain]:
    def reading(part: Plain) -> Plain:
        options = msgspec.json.encode(part.get("options", {}), order="sorted").decode()
        return {name: part[name] for name in ("timezone", "date_order", "window")} | {"options_json": options}

    return [part | {"reading": reading(part)} for part in old]


def _named(names: str, values: list) -> Plain:
    return dict(zip(names.split(), values, strict=False))


def _upgrade_from_version_3(registry: ModeRegistry) -> None:
    for mode in registry.modes.values():
        mode.named_at = (mode.baseline or mode.shape.outline.core()) if mode.name else None
        _take_out_taught_norms(mode)
    # A rule's mode was the one that each count matched to its shape.
    names = [channel.name for channel in registry.channels]
    for rule in registry.settings.knowledge.rules:
        with suppress(Refusal):
            begins = rule.condition(names).begins
            outlines = {mode.id: mode.shape.outline for mode in registry.counted}
            shares = {mode: each.shares @ begins.on(each.centres) for mode, each in outlines.items()}
            if max(shares.values(), default=0) > 0.5:
                mode = registry.modes[max(shares, key=shares.__getitem__)]
                mode.rule_name = rule.name
                mode.name = "" if mode.name == rule.name else mode.name


def _take_out_taught_norms(mode: Mode) -> None:
    """Move the taught norms to the mode's taught outline. They are the only ones without a correlation."""
    learned = [norm for norm in mode.norms if norm.correlation is not None]
    taught = [norm for norm in mode.norms if norm.correlation is None]
    if learned and taught:
        mode.norms = learned
        centres, spreads = np.array([norm.centre for norm in taught]), np.array([norm.scale for norm in taught])
        mode.taught = Outline(centres, spreads, shares=np.ones(len(taught)))
