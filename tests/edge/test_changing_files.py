"""Files that grow, rotate or are written anew: each row is learned once."""

import os

import pytest

from modeswarm_edge import config
from modeswarm_edge.sources.source import Source, SourceMemory
from programs import wait_for

HEADER = "temp,pressure\n"


def lines(numbers, timed=False):
    return "".join(f"{1_772_438_400 + n}," * timed + f"{n % 7}.50,{1000 + n * 37 % 101}.25\n" for n in numbers)


@pytest.fixture
def run(tmp_path):
    """Reads a file as one run of the agent does, and returns the rows that are new."""
    memory = SourceMemory()

    def once(content, name="log.csv"):
        nonlocal memory
        if content is not None:
            (tmp_path / name).write_text(content)
        source = Source(str(tmp_path / name), config.Source(), memory, may_grow=True)
        rows = [row for block in source for row in block.only_usable().rows.tolist()]
        memory = source.remember()
        return rows

    return once


def test_a_half_written_last_line_waits_for_its_end(run, saved):
    start = HEADER + lines(range(20))
    assert len(run(start + "21.50,10")) == 20
    assert run(start + "21.50,1013.25\n") == [[21.5, 1013.25]]
    read_once = saved(start + "21.50,10")
    assert (len(read_once.rows), "waits" in read_once.said) == (20, True)


def test_a_rotated_file_is_not_learned_twice(run):
    assert len(run(HEADER + lines(range(50)))) == 50
    assert len(run(HEADER + lines(range(100, 130)))) == 30
    assert len(run(HEADER + lines(range(60)), name="log.csv.1")) == 10
    assert run(None) == run(None, name="log.csv.1") == []


def test_a_rewritten_file_that_starts_like_the_old_one_is_not_skipped(run):
    idle = HEADER + "0,0\n" * 3000
    assert len(run(idle + lines(range(8000)))) == 11_000
    assert len(run(idle + lines(range(1, 8500)))) == 11_499


def test_an_export_with_the_newest_row_first_is_learned_once(run):
    assert len(run("time," + HEADER + lines(range(49, -1, -1), timed=True))) == 50
    assert len(run("time," + HEADER + lines(range(79, 19, -1), timed=True))) == 30


@pytest.mark.parametrize("rotation", ["rename", "truncate"])
def test_follow_tails_a_file_through_rotation_and_a_restart(agent, broker, watch, tmp_path, rotation):
    path, pump = tmp_path / "log.csv", watch(broker.url)

    def append(text):
        with path.open("a") as log:
            log.write(text)

    append(HEADER + lines(range(300)) + "21.50,10")
    running = agent(path, broker.url, "--follow")
    wait_for(lambda: pump.samples == 300)
    append("13.25\n")
    wait_for(lambda: pump.samples == 301)
    if rotation == "rename":
        append(lines(range(9)))
        path.rename(tmp_path / "log.csv.1")
    path.write_text(HEADER + lines(range(500, 900)))
    wait_for(lambda: pump.samples == (710 if rotation == "rename" else 701))
    before = pump.samples
    assert running.stop() == 0
    append(lines(range(25)))
    running.start()
    wait_for(lambda: pump.samples == before + 25)
    assert pump.snapshot.summary.prototypes[:, 1].min() > 999


def test_a_fifo_with_no_writer_does_not_block_sigterm(agent, broker, watch, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    pump, running = watch(broker.url), agent(tmp_path / "fifo", broker.url)
    wait_for(lambda: pump.says().get("online"))
    assert running.stop() == 0
