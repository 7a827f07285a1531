"""Measures the bytes that a reading takes in the archive, on the first file of each folder that has dates.

Usage: python tools/archive_sizes.py FOLDER...
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.archive.chunks import Head
from modeswarm_edge.archive.store import Store
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.sources.source import Source
from tables import print_table


def bytes_a_value(file: Path, scratch: Path) -> float | None:
    """The times and the chunks' heads count among the bytes, but not among the values."""
    source, store = Source(str(file), config.Source()), Store(scratch, budget_mb=None)
    archive = store.archive_in(scratch)
    for block in (each.only_usable() for each in source if each.usable.any()):
        archive.add(Head(source.channels, "a run's name, 23 letters"), Samples(block.rows, block.times, block.elapsed))
        store.note_growth(archive)
    store.close()
    return archive.size / archive.end / len(source.channels) if source.clock.is_unix else None


def table(folders: list[Path]) -> Iterator[list]:
    yield ["machine", "bytes a value"]
    sizes = []
    for folder in folders:
        for file in sorted(folder.glob("*.csv*"))[:1]:
            with tempfile.TemporaryDirectory() as scratch:
                if size := bytes_a_value(file, Path(scratch)):
                    sizes.append(size)
                    yield [folder.name, f"{size:.2f}"]
    yield [f"the median of {len(sizes)}", f"{np.median(sizes):.2f}"]
    yield ["their mean", f"{np.mean(sizes):.2f}"]


if __name__ == "__main__":
    print_table(table([Path(each) for each in sys.argv[1:]] or sys.exit(__doc__)))
