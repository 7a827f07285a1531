"""Runs a board whose sensor is a CSV file, on MicroPython or CPython. tools/programs.py starts it.

Its argument is a JSON file: `recording`, `ca` as a path, `loop` to read the file for ever, and the settings of `run`.
"""

import json
import sys

from modeswarm_board import run

with open(sys.argv[1]) as file:
    settings = json.load(file)
if "ca" in settings:
    with open(settings["ca"], "rb") as authority:
        settings["ca"] = authority.read()

with open(settings.pop("recording")) as recording:
    loop, start = settings.pop("loop", False), len(recording.readline())

    def read() -> list:
        line = recording.readline()
        if not line and loop:
            recording.seek(start)
            line = recording.readline()
        if not line:
            raise EOFError
        return [float(cell) for cell in line.split(",")]

    run(read, **settings)
