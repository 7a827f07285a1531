"""A gateway's archives, with the budget and the write log that they share.

The new samples of all devices go into the log in one write a minute. Only when a device has a chunk's worth, or the log
has grown long, are they compressed into its own archive. So a power cut costs a minute, and an SD card is spared.
"""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from modeswarm_edge.archive.archive import CHUNK_BYTES, Archive
from modeswarm_edge.archive.chunks import append, chunks_in, encode_chunk, readable

log = logging.getLogger(__name__)

FOLDER = "archive"
LOG_SECONDS = 60.0
_DEFAULT_BUDGET = 1e9
_LOG_BYTES = 1_000_000
_LOG_BYTES_A_DEVICE = 32_000
_SEGMENTS_A_DEVICE = 16
_SEGMENT_BYTES = 16_000, 4_000_000  # the least and the most
_MOST_UNWRITTEN_BYTES = 16_000_000  # that wait in memory while the disk is full


class Store:
    """Past the budget, the largest archive loses its oldest samples, so that a fast device evicts no slow one."""

    def __init__(self, folder: Path, budget_mb: float | None) -> None:
        self._folder = folder
        self._log = folder / "archive.log"
        self._log_bytes = 0
        self._archives: dict[Path, Archive] = {}
        self._logged: dict[Archive, int] = {}  # the position up to which its samples are on the disk
        self._before_eviction: dict[Archive, Callable[[int], None]] = {}
        self._is_failing = False
        for path in (*folder.glob(FOLDER), *folder.glob(f"devices/*/*/{FOLDER}")):
            self.archive_in(path.parent)
        self._size = sum(archive.size for archive in self._archives.values())
        folder.mkdir(parents=True, exist_ok=True)
        quarter = (shutil.disk_usage(folder).free + self._size) / 4
        self.budget = budget_mb * 1e6 if budget_mb else max(1e6, min(_DEFAULT_BUDGET, quarter))
        self._replay_log()

    def archive_in(self, folder: Path, before_eviction: Callable[[int], None] | None = None) -> Archive:
        """Return the archive of the device that has this folder. `before_eviction` is told its next first position."""
        if folder not in self._archives:
            archive = self._archives[folder] = Archive(folder / FOLDER)
            self._logged[archive] = archive.end
        if before_eviction:
            self._before_eviction[self._archives[folder]] = before_eviction
        return self._archives[folder]

    def note_growth(self, archive: Archive) -> None:
        """Write an archive's waiting samples once they fill a chunk. Call it after adding samples."""
        if not self._is_failing and archive.waiting_bytes >= CHUNK_BYTES:
            self.write(archive)
        elif self._is_failing and archive.waiting_bytes > max(
            CHUNK_BYTES, _MOST_UNWRITTEN_BYTES // len(self._archives)
        ):
            archive.drop_waiting()

    def write(self, archive: Archive) -> bool:
        """Put its waiting samples into its own files. Return whether that worked."""
        segment_bytes = self.budget / len(self._archives) / _SEGMENTS_A_DEVICE
        before = archive.size
        try:
            archive.write(int(min(max(segment_bytes, _SEGMENT_BYTES[0]), _SEGMENT_BYTES[1])))
            self._logged[archive] = archive.end
            self._size += archive.size - before
            self._keep_within_budget()
        except OSError as error:
            self._report(archive.folder, error)
            return False
        return True

    def save(self) -> None:
        """Write all new samples to the log."""
        grown = [each for each in self._archives.items() if self._logged[each[1]] < each[1].end]
        if not grown or self._is_failing:
            return
        chunks = (
            chunk._replace(head=replace(chunk.head, device=folder.relative_to(self._folder).as_posix()))
            for folder, archive in grown
            for chunk in archive.waiting(self._logged[archive])
        )
        content = b"".join(encode_chunk(chunk, compresses=False) for chunk in chunks)
        try:
            append(self._log, self._log_bytes, content)
        except OSError as error:
            self._report(self._log, error)
            return
        self._log_bytes += len(content)
        self._logged |= {archive: archive.end for _, archive in grown}

    def tidy(self, is_closing: bool = False) -> Iterator[None]:
        """Empty the log into the archives if it is long, or if a write has failed. Each archive is a step."""
        is_long = self._log_bytes > _LOG_BYTES + _LOG_BYTES_A_DEVICE * len(self._archives)
        if not (is_long or is_closing or self._is_failing):
            return
        for archive in list(self._archives.values()):
            if archive.waiting_bytes and not self.write(archive):
                return
            yield
        with suppress(OSError):
            self._log.unlink(missing_ok=True)
            self._log_bytes, self._is_failing = 0, False

    def close(self) -> None:
        self.save()
        list(self.tidy(is_closing=True))

    def _replay_log(self) -> None:
        for filed in chunks_in(self._log):
            self._log_bytes = filed.offset + filed.size
            for head, samples in readable([filed]):
                archive = self.archive_in(self._folder / head.device)
                if head.first >= archive.end:
                    archive.end = head.first
                    archive.add(replace(head, device=""), samples)
                    self._logged[archive] = archive.end

    def _keep_within_budget(self) -> None:
        while self._size > self.budget:
            largest = max(self._archives.values(), key=lambda archive: archive.size)
            if tell := self._before_eviction.get(largest):
                tell(largest.oldest_segment_end)
            before = largest.size
            largest.evict()
            self._size -= before - largest.size

    def _report(self, path: Path, error: OSError) -> None:
        if not self._is_failing:
            log.error("%s cannot be written (%s); free some space. The newest samples wait in memory", path, error)
        self._is_failing = True
