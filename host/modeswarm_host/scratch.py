"""Temporary folders. Those that a killed program has left are removed when the next one is made."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modeswarm_edge.locking import InUse, locked

_PREFIX = "modeswarm-scratch-"
_MARK = "in-use"  # is written once the folder is locked


@contextmanager
def scratch_folder(within: Path | None = None) -> Iterator[Path]:
    """Yield a folder that is deleted afterwards. By default it lies in the system's folder for temporary files."""
    parent = within or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(parent)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as name,
        locked(folder := Path(name), "program"),
    ):
        (folder / _MARK).touch()
        try:
            yield folder
        finally:
            (folder / _MARK).unlink(missing_ok=True)


def remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(InUse, OSError):
            if not folder.is_symlink() and (folder / _MARK).exists():
                with locked(folder, "program"):
                    (folder / _MARK).unlink()
                shutil.rmtree(folder)
