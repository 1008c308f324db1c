"""Writing frames as a numbered image sequence."""

import logging
from collections.abc import Iterable, Sequence
from itertools import count, islice
from pathlib import Path

from brushcam.core.errors import wrap_errors
from brushcam.core.files import (
    check_not_inputs,
    check_output,
    format_partial_path,
    remove_partial_file,
    sync_directory,
    write_atomically,
)
from brushcam.core.frame import Frame
from brushcam.media.encode.alpha import AlphaFlattener
from brushcam.media.encode.sequence_journal import SequenceJournal
from brushcam.media.images.files import TRANSPARENT_SUFFIXES, check_image_format, encode_image
from brushcam.media.journal import StoredPacket
from brushcam.media.protocols import Chunk
from brushcam.media.reader import VideoReader
from brushcam.media.sequence_pattern import SequencePattern, parse_pattern
from brushcam.media.sequence_reader import SequenceReader

logger = logging.getLogger(__name__)


def encode_sequence_frame(path: Path, frame: Frame, flattener: AlphaFlattener) -> StoredPacket:
    """Return an image file in the format of `path`."""
    if path.suffix.lower() not in TRANSPARENT_SUFFIXES:
        frame = flattener.flatten_frame(frame)
    return StoredPacket(encode_image(path, frame.to_array()))


class SequenceWriter:
    """The `MediaSink` for `pattern`. Files take the numbers of their frames in `source`; a video's first is 1.

    The constructor creates the directory. It raises `BrushcamError` if a file that it may write is one of
    `input_files`, or exists and `overwrite` is false. Each file is written atomically. The first
    `frame_count` files are from an interrupted run, and are kept. The others in its `journal` need no `overwrite`.
    With `copies_tracks`, it warns of the source's other tracks, which it cannot hold.
    """

    def __init__(
        self,
        pattern: SequencePattern,
        source: VideoReader | SequenceReader | None = None,
        *,
        overwrite: bool = False,
        input_files: Iterable[Path | int | None] = (),
        frame_count: int = 0,
        journal: SequenceJournal | None = None,
        copies_tracks: bool = True,
    ) -> None:
        check_image_format(pattern.path)
        self._pattern = pattern
        self._overwrite, self._journal = overwrite, journal
        self._own_paths = journal.find_own_paths() if journal else set()
        self._flattener = AlphaFlattener(str(pattern.path), source)
        self.frame_count = frame_count
        self._stale_numbers = set(pattern.find_files())
        if isinstance(source, SequenceReader):
            self._numbers = iter(source.numbers)
            paths = list(map(pattern.format_path, source.numbers))
        else:
            first_number = 1 + (source.skipped_frame_count if source else 0)
            self._numbers = count(first_number)
            later_numbers = sorted(number for number in self._stale_numbers if number > first_number)
            paths = list(map(pattern.format_path, [first_number, *later_numbers]))
        check_not_inputs(paths, input_files)
        self._stale_numbers.difference_update(islice(self._numbers, frame_count))
        with wrap_errors(f"cannot create {pattern.path.parent}"):
            pattern.path.parent.mkdir(parents=True, exist_ok=True)
        for path in paths:
            check_output(path, overwrite or path in self._own_paths)
        if copies_tracks and isinstance(source, VideoReader):
            streams = source.container.streams
            if streams.audio or streams.subtitles:
                logger.warning("%s: not copied: an image sequence has no audio or subtitles", source.name)

    def write(self, chunk: Chunk) -> None:
        if chunk.frame:
            self.write_encoded_frame(encode_sequence_frame(self._pattern.path, chunk.frame, self._flattener))

    def write_encoded_frame(self, packet: StoredPacket) -> None:
        """`packet` is from `encode_sequence_frame`."""
        number = next(self._numbers)
        path = self._pattern.format_path(number)
        with write_atomically(path, self._overwrite or path in self._own_paths) as temporary_path:
            temporary_path.write_bytes(packet.data)
            if self._journal:
                self._journal.append_file(number, packet.data)
        self._stale_numbers.discard(number)
        self.frame_count += 1

    @property
    def stored_frame_count(self) -> int:
        return self.frame_count

    def remove_partial_files(self, input_files: Sequence[Path | int | None]) -> None:
        """Delete the incomplete file of a run that was killed."""
        if pattern := parse_pattern(format_partial_path(self._pattern.path)):
            for path in pattern.find_files().values():
                remove_partial_file(path, input_files)

    def sync_frames(self) -> None:
        """Make the names of the files survive a power cut. Their contents already do."""
        sync_directory(self._pattern.path.parent)

    def close(self) -> None:
        if self._stale_numbers:
            first_path = self._pattern.format_path(min(self._stale_numbers))
            logger.warning(
                "%s also matches %d older files, starting at %s",
                self._pattern.path,
                len(self._stale_numbers),
                first_path,
            )
            self._stale_numbers.clear()
