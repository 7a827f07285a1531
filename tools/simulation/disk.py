"""Real files, but a disk can fill up, and the power can go between any two writes."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch


class PowerCut(BaseException):
    pass


class Disk:
    """`note` is told of each file that has been written whole."""

    in_use: "Disk | None" = None

    def __init__(self, note: Callable[[Path], None] = lambda _: None) -> None:
        self.is_full = False
        self.steps_until_cut: int | None = None
        self.note = note

    def __enter__(self) -> None:
        Disk.in_use = self

    def __exit__(self, *_: object) -> None:
        Disk.in_use = None

    def step(self) -> None:
        if self.steps_until_cut == 0:
            self.steps_until_cut = None
            raise PowerCut
        if self.steps_until_cut:
            self.steps_until_cut -= 1


@contextmanager
def fallible_disks() -> Iterator[None]:
    real_replace = Path.replace

    def fsync(_: int) -> None:
        if Disk.in_use:
            Disk.in_use.step()
            if Disk.in_use.is_full:
                raise OSError(errno.ENOSPC, "No space left on device")

    def replace(path: Path, target: Path) -> Path:
        if Disk.in_use:
            Disk.in_use.step()
        moved = real_replace(path, target)
        if Disk.in_use:
            Disk.in_use.note(moved)
        return moved

    with patch("os.fsync", fsync), patch.object(Path, "replace", replace):
        yield
