"""The archive gives back exactly what it was given, within its budget, whenever the power goes."""

from unittest.mock import patch

import numpy as np
import pytest

from modeswarm_edge.archive.archive import Archive
from modeswarm_edge.archive.chunks import Head
from modeswarm_edge.archive.columns import pack_columns, unpack_columns
from modeswarm_edge.archive.store import Store
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol.channels import Channel
from simulation.disk import Disk, fallible_disks

HEAD = Head((Channel("flow"), Channel("kW")), "run")


def samples(first, count=1000):
    values = np.random.default_rng(first).normal(20, 1, (count, 2)).round(2)
    return Samples(values, 1.8e9 + first + np.arange(count), np.ones(count))


def content(archive):
    return np.vstack([np.empty((0, 2)), *(chunk.samples.values for chunk in archive.read(0, archive.end))])


@pytest.mark.parametrize("seed", range(20))
def test_any_numbers_come_back_exactly(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 3000))
    noise = rng.normal(size=count)
    columns = [
        noise * 10.0 ** rng.integers(-30, 30),
        noise.round(rng.integers(0, 9)),
        noise.astype(np.float32),
        1.8e9 + np.cumsum(rng.exponential(1, count)).round(3),
        rng.choice([0, 1e300, -1e-300, np.nan, 2.0**53, 0.1], count),
        np.full(count, rng.choice([0, np.nan, 7.25])),
    ]
    assert np.array_equal(unpack_columns(pack_columns(np.array(columns), True), 6, count), columns, equal_nan=True)


@pytest.mark.parametrize("lost", [1, 9, 500])
def test_a_write_that_was_cut_short_costs_only_itself(tmp_path, lost):
    before = Archive(tmp_path)
    for first in (0, 1000):
        before.add(HEAD, samples(first))
        before.write(10**6)
    [segment] = tmp_path.iterdir()
    segment.write_bytes(segment.read_bytes()[:-lost])
    after = Archive(tmp_path)
    after.add(HEAD, samples(2000))
    after.write(10**6)
    assert np.array_equal(content(Archive(tmp_path)), np.vstack([samples(0).values, samples(2000).values]))


def test_one_write_saves_the_minute_of_two_hundred_devices(tmp_path):
    store, folders = Store(tmp_path, None), [tmp_path / "devices/g" / str(n) for n in range(200)]
    for number, folder in enumerate(folders):
        store.archive_in(folder).add(HEAD, samples(number, count=60))
    store.save()
    assert [path.name for path in tmp_path.rglob("*")] == ["archive.log"]
    after = Store(tmp_path, None)
    for number, folder in enumerate(folders):
        assert np.array_equal(content(after.archive_in(folder)), samples(number, count=60).values)


def test_past_the_budget_a_fast_device_evicts_no_slow_one(tmp_path):
    store = Store(tmp_path, budget_mb=0.2)
    slow, fast = (store.archive_in(tmp_path / "devices/g" / name) for name in ("slow", "fast"))
    slow.add(HEAD, samples(0))
    store.write(slow)
    for first in range(0, 300_000, 5000):
        fast.add(HEAD, samples(first, count=5000))
        store.note_growth(fast)
    store.close()
    assert 150_000 < sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) <= 200_000
    assert (len(content(slow)), fast.first > 0) == (1000, True)
    assert np.array_equal(content(fast)[-5000:], samples(295_000, count=5000).values)


def test_samples_wait_while_the_disk_is_full(tmp_path, caplog):
    store, disk = Store(tmp_path, None), Disk()
    archive = store.archive_in(tmp_path)
    with fallible_disks(), disk:
        for first, disk.is_full in enumerate([False, True, True, False]):
            archive.add(HEAD, samples(first))
            store.save()
            list(store.tidy())
    expected = np.vstack([samples(first).values for first in range(4)])
    assert np.array_equal(content(Store(tmp_path, None).archive_in(tmp_path)), expected)
    assert caplog.text.count("free some space") == 1


def test_what_is_read_after_a_failed_write_hides_no_later_sample(tmp_path):
    archive, head = Archive(tmp_path), Head((Channel("kW"),))
    for first in (0, 10, 20):
        times = np.arange(first, first + 10.0)
        archive.add(head, Samples(times[:, None], times, np.ones(10)))
        if first == 10:
            with patch("os.fsync", side_effect=OSError), pytest.raises(OSError):
                archive.write(segment_bytes=10_000)
        else:
            archive.write(segment_bytes=10_000)
        assert [time for _, samples in archive.read(first, archive.end) for time in samples.times] == times.tolist()
