"""The scorecard's awkward files: their rows, times, hours, starts and energy."""

import json
from importlib import import_module

import pytest


@pytest.mark.parametrize(("folder", "files"), [("usage", 34), ("more_usage", 32)])
def test_every_usage_file_is_right(scorecard, command, monkeypatch, folder, files):
    usage = import_module("usage")

    def answer(program, verb, path, flags):
        done = command(program, verb, path, "--json", *flags, *["--timezone", "UTC"] * ("--timezone" not in flags))
        if done.returncode:
            raise usage.Refused(done.stderr)
        return json.loads(done.stdout)

    monkeypatch.setattr(usage, "answer", answer)
    faults = usage.faults(usage.FOLDER.with_name(folder))
    assert len(faults) == files
    assert {name: why for name, why in faults.items() if why} == {}
