"""What goes wrong on a real board. `machine`, `network` and `ntptime` are stand-ins here: no board was used."""

import ast
import subprocess

import pytest

from modeswarm_edge.protocol.frame import decode_frame
from modeswarm_edge.protocol.snapshot import decode_snapshot
from programs import BOARD_ENVIRONMENT, ROOT, find

STAND_INS = """
import sys
from modeswarm_board import run, watchdog
calls = []

class machine:
    longest = 8388
    class WDT:
        def __init__(self, timeout):
            if timeout > machine.longest:
                raise ValueError("timeout exceeds 8388")
            machine.timeout = timeout
        def feed(self):
            calls.append("fed")
    class Timer:
        PERIODIC = 1
        def __init__(self, number):
            if number < 0:
                raise ValueError("invalid Timer number")
        def init(self, period, mode, callback):
            machine.tick = lambda seconds: [callback(self) for _ in range(seconds)]
    def reset():
        print("reset")
        sys.exit()

class network:
    STA_IF, STAT_WRONG_PASSWORD, STAT_NO_AP_FOUND = 0, -3, -2
    state = 0
    class WLAN:
        def __init__(self, interface):
            if isinstance(network.state, Exception):
                raise network.state
        active = disconnect = lambda *_: None
        isconnected = lambda self: network.state == 3
        status = lambda self: network.state
        connect = lambda self, name, password: calls.append("connect")

class clock:
    year = 2021
    gmtime = lambda: (clock.year,)
    sleep = lambda seconds: None

class ntptime:
    answers = False
    def settime():
        calls.append(ntptime.host)
        if not ntptime.answers:
            raise OSError(110)
        clock.year = 2027

sys.modules.update({"network": network, "ntptime": ntptime})
from modeswarm_board import wifi
watchdog.machine = machine
watchdog.time = wifi.time = clock
"""


def test_no_viper_function_indexes_by_a_variable_that_some_releases_overwrite():
    checked = 0
    for path in (ROOT / "firmware_py").rglob("*.py"):
        for function in ast.walk(ast.parse(path.read_text())):
            if "micropython.viper" in map(ast.unparse, getattr(function, "decorator_list", [])):
                nodes = list(ast.walk(function))
                assigned = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
                assigned.sort(key=lambda node: (node.lineno, node.col_offset))
                variables = dict.fromkeys([arg.arg for arg in function.args.args] + [node.id for node in assigned])
                indexes = {ast.unparse(node.slice) for node in nodes if isinstance(node, ast.Subscript)}
                assert indexes.isdisjoint(list(variables)[:3]), function.name
                checked += 1
    assert checked > 20


def test_a_learner_that_was_compiled_wrongly_does_not_start(tmp_path):
    (tmp_path / "modeswarm_board").mkdir()
    for source in (ROOT / "firmware_py/modeswarm_board").glob("*.py"):
        first_channel_only = source.read_text().replace("while probe < end", "while probe == start")
        (tmp_path / "modeswarm_board" / source.name).write_text(first_channel_only)
    line = [find("micropython"), "-c", "import modeswarm_board"]
    done = subprocess.run(line, env={"MICROPYPATH": str(tmp_path)}, capture_output=True, text=True)
    assert "computes the learner wrongly" in done.stdout + done.stderr


def test_bad_readings_are_skipped_and_counted(micropython, tmp_path):
    program = f"""
from modeswarm_board import run
readings = [[1, 2], [5], [], ["ERR", 1], False, -1, [None, 1], "ab", [[1], 2], [3, 4]]

def read():
    if not readings:
        raise EOFError
    return readings.pop()

run(read, [("a", "", 0, 9), ("b", "", 0, 9)], rate=1000, state="{tmp_path}/state")
"""
    printed = micropython("-c", program)
    assert decode_snapshot(decode_frame(printed.splitlines()[-1])[1]).samples == 2
    assert "8 readings skipped" in printed


def test_the_watchdog_is_fed_while_the_loop_runs_or_after_it_was_stopped(micropython):
    program = """
def fed_in(seconds):
    calls.clear()
    machine.tick(seconds)
    return calls.count("fed")

guard = watchdog.Watchdog(True)
print(fed_in(59), fed_in(41))
guard.feed()
print(fed_in(300))
guard.feed()
guard.release()
print(fed_in(300))
"""
    assert micropython("-c", STAND_INS + program).split() == ["0", "41", "119", "300"]


@pytest.mark.parametrize(("longest", "chosen"), [(8388, 8000), (10**9, 30_000)], ids=["Pico", "ESP32"])
def test_the_watchdog_outlasts_silent_name_servers_where_the_hardware_allows(micropython, longest, chosen):
    program = f"machine.longest = {longest}\nwatchdog.Watchdog(True)\nmachine.tick(61)\nprint(machine.timeout)"
    assert int(micropython("-c", STAND_INS + program)) == chosen


@pytest.mark.parametrize(("error", "ending"), [("MemoryError", "reset"), ("KeyboardInterrupt", "at the prompt")])
def test_a_failure_restarts_the_board_but_ctrl_c_does_not(micropython, tmp_path, error, ending):
    program = f"""
from modeswarm_board import wire

def fail(*_):
    raise {error}

wire.encode_snapshot = fail
try:
    run(lambda: [1], [("t", "", 0, 9)], interval=0.1, state="{tmp_path}/state")
except KeyboardInterrupt:
    print("at the prompt")
"""
    assert micropython("-c", STAND_INS + program).splitlines()[-1] == ending


def test_each_wifi_problem_is_named_once_and_the_clock_is_set(micropython):
    program = """
link = wifi.Wifi(("plant", "secret"), "time.test")
for state in (RuntimeError("Wifi Unknown Error"), OSError("WiFi Out of Memory"), -3, -2, 3):
    network.state = state
    link.tend()
    link.tend()
ntptime.answers = True
link.tend()
link.tend()
print(calls.count("connect"), calls.count("time.test"), clock.year)
"""
    *said, figures = micropython("-c", STAND_INS + program).splitlines()
    causes = "Unknown Error", "Out of Memory", "password is wrong", "no such network", "does not tell the time"
    assert all(cause in line for cause, line in zip(causes, said, strict=True))
    assert figures == "4 3 2027"


def test_a_size_that_does_not_fit_is_refused_with_one_that_does(tmp_path):
    program = f"""
from modeswarm_board import run
run(None, [(f"c{{c}}", "", 0, 9) for c in range(32)], capacity=256, state="{tmp_path}/state")
"""
    line = [find("micropython"), "-X", "heapsize=190k", "-c", program]
    done = subprocess.run(line, env=BOARD_ENVIRONMENT, capture_output=True, text=True, timeout=60)
    assert "KB are free; use capacity=" in done.stdout + done.stderr
