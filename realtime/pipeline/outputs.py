"""Opening a render's output, and its final state after success or failure."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from brushcam.core.cancellation import CancellationToken, block_forced_exit
from brushcam.core.errors import (
    BrushcamError,
    CancelledError,
    DamagedSourceError,
    InvalidArgumentError,
    UnresumableError,
)
from brushcam.core.files import (
    PIPE,
    RESTART_ADVICE,
    check_not_inputs,
    check_output,
    commit_file,
    get_standard_descriptor,
    remove_partial_file,
    reserve_partial_path,
    sync_directory,
)
from brushcam.core.frame import Size
from brushcam.engine.stylizer import Stylizer
from brushcam.media.encode.journaled_writer import JournaledWriter
from brushcam.media.encode.sequence_journal import SequenceJournal
from brushcam.media.encode.sequence_writer import SequenceWriter
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.formats import choose_format
from brushcam.media.reader import VideoReader, is_decodable
from brushcam.media.sequence_pattern import SequencePattern, parse_pattern
from brushcam.media.sequence_reader import SequenceReader
from brushcam.pipeline.checkpoint.directory import Checkpoint, Position, has_checkpoint
from brushcam.pipeline.checkpoint.fingerprint import hash_contents
from brushcam.pipeline.output_size import compute_output_size
from brushcam.pipeline.request import VideoRequest

_FLUSH_TIMEOUT_SECONDS = 0.7

type Reader = VideoReader | SequenceReader
type Writer = VideoWriter | SequenceWriter

logger = logging.getLogger(__name__)


@dataclass
class Render:
    """The open parts of one video render."""

    request: VideoRequest
    stylizer: Stylizer
    reader: Reader
    checkpoint: Checkpoint | None
    inputs: list[Path | int | None]  # which must not be replaced
    token: CancellationToken
    has_source_failed: bool = False  # set by whoever reads the source

    @property
    def position(self) -> Position:
        return self.checkpoint.position if self.checkpoint else Position()

    @property
    def frame_size(self) -> Size:
        """Of the stylized frames. Raises `BrushcamError` if it is too large."""
        return compute_output_size(self.reader.size, self.request.output_size)

    def create_position(self, frame_count: int, timestamp: Fraction, state: bytes, cuts: Iterable[float]) -> Position:
        """`cuts` may include those of later frames."""
        cuts = tuple(cut for cut in cuts if cut <= float(self.reader.timeline.start + timestamp))
        return Position(frame_count, timestamp, state, cuts, self.reader.is_regular)

    def save_position(self, writer: Writer, position: Position) -> bool:
        """Save a checkpoint and return True, unless the encoder still holds a frame before `position`."""
        assert self.checkpoint and isinstance(writer, JournaledWriter | SequenceWriter)
        if writer.stored_frame_count < position.frame_count:
            return False
        writer.sync_frames()
        self.checkpoint.save(position)
        return True

    def save_end(self, writer: Writer, position: Position) -> None:
        """Record that every frame is done, so that only the final mux remains."""
        if isinstance(writer, JournaledWriter):
            writer.flush_encoder()
            self.save_position(writer, replace(position, state=b""))


def check_video_output(request: VideoRequest, stylizer: Stylizer, may_exist: bool) -> None:
    """Raise `BrushcamError` for an invalid output. With `may_exist`, an existing file needs no `overwrite`."""
    if parse_pattern(request.output):
        if request.codec is not None:
            message = f"an image sequence cannot hold codec {request.codec!r}: its suffix selects the format"
            raise InvalidArgumentError(message, "codec")
    elif request.output == PIPE:
        check_not_inputs([get_standard_descriptor("output")], request.list_inputs(stylizer))
    else:
        path = Path(request.output)
        check_output(path, request.overwrite or may_exist, request.list_inputs(stylizer))
        choose_format(path.suffix, request.codec, request.quality)


def prepare_resume(render: Render) -> bool:
    """Compare a loaded checkpoint with the output, and return whether that is finished. Raises `BrushcamError`."""
    checkpoint, output = render.checkpoint, Path(render.request.output)
    if not checkpoint:
        return False
    frame_count = checkpoint.position.frame_count
    if checkpoint.is_outdated:
        if (path := checkpoint.partial_path) and frame_count and not is_decodable(path):  # as during the final mux
            with _open_journals(render, checkpoint, None) as writer:
                writer.open_preview(path)
        problem = f"cannot resume {output}, as another version of brushcam began it"
        raise UnresumableError(f"{problem}: its finished part is in {path or output}; move that, and {RESTART_ADVICE}")
    if checkpoint.result_hash and checkpoint.result_hash == hash_contents(output):  # only this step was left
        checkpoint.discard()
        return True
    pattern = parse_pattern(output)
    if pattern and (path := SequenceJournal(checkpoint.video_journal_path, pattern).find_changed_path(frame_count)):
        checkpoint.position = Position()  # the state before that frame is not stored
        if render.request.overwrite or not (path.is_file() and path.stat().st_size):  # or else it is refused
            logger.warning("%s is missing or has changed, so %s starts from its first frame", path, output)
    return False


@contextmanager
def open_output(render: Render, encoder_name: str | None = None) -> Iterator[Writer]:
    """Finalize the output after the block. After an exception, notes on it say what is kept.

    `encoder_name` is as `VideoEncoder` takes it. A resumed render keeps its own encoder.
    """
    checkpoint, pattern = render.checkpoint, parse_pattern(render.request.output)
    context: AbstractContextManager[Writer]
    if pattern:  # outside the `try`, so that a refusal changes nothing
        context = _open_sequence(render, pattern)
    else:
        context = _open_journaled_video(render, checkpoint, encoder_name) if checkpoint else _open_video(render)
    try:
        with context as writer:
            if checkpoint and pattern:
                checkpoint.save(checkpoint.position)
            yield writer
    except BaseException as error:
        is_interruption = isinstance(error, CancelledError) or not isinstance(error, Exception)
        if checkpoint and checkpoint.position.frame_count:
            if not isinstance(error, DamagedSourceError | UnresumableError):
                error.add_note(f"add resume=True to continue after frame {checkpoint.position.frame_count}")
        elif checkpoint and not (is_interruption and vars(error).get("__notes__")):  # which name kept frames
            checkpoint.discard()  # it only names the files to clean up, and must not block a retry
        raise
    if checkpoint:
        with block_forced_exit():
            sync_directory(checkpoint.directory.parent)
            checkpoint.discard()


def _open_sequence(render: Render, pattern: SequencePattern) -> AbstractContextManager[Writer]:
    journal = SequenceJournal(render.checkpoint.video_journal_path, pattern) if render.checkpoint else None
    writer = SequenceWriter(
        pattern,
        render.reader,
        overwrite=render.request.overwrite,
        input_files=render.inputs,
        frame_count=render.position.frame_count,
        journal=journal,
        copies_tracks=render.request.copies_tracks,
    )
    if has_checkpoint(pattern.path):
        writer.remove_partial_files(render.inputs)
    return _finalize_sequence(writer, pattern)


@contextmanager
def _finalize_sequence(writer: SequenceWriter, pattern: SequencePattern) -> Iterator[Writer]:
    try:
        yield writer
    except BaseException as error:
        if writer.frame_count:
            error.add_note(f"the {writer.frame_count} finished frames are in {pattern.path}")
        raise
    writer.close()


@contextmanager
def _open_video(render: Render) -> Iterator[Writer]:
    with _write_partial_output(render.request) as partial_path:
        writer = _create_writer(VideoWriter, partial_path, render)
        try:
            yield writer
        except BaseException:
            with suppress(BrushcamError):
                writer.close(_FLUSH_TIMEOUT_SECONDS)
            raise
        writer.close()


@contextmanager
def _open_journals(render: Render, checkpoint: Checkpoint, encoder_name: str | None) -> Iterator[JournaledWriter]:
    frame_count = checkpoint.position.frame_count
    encoder_name = checkpoint.encoder_name if frame_count else encoder_name
    writer = _create_writer(JournaledWriter, checkpoint.result_path, render, encoder_name)
    try:
        if frame_count and writer.encoder.header_digest != checkpoint.header_digest:
            problem = f"cannot resume {render.request.output}, as {encoder_name} has changed"
            raise UnresumableError(f"{problem}: {RESTART_ADVICE}")
        writer.open_journals(checkpoint.video_journal_path, checkpoint.track_journal_path, frame_count)
        yield writer
    finally:
        writer.abort(0)
        checkpoint.result_path.unlink(missing_ok=True)


@contextmanager
def _open_journaled_video(render: Render, checkpoint: Checkpoint, encoder_name: str | None) -> Iterator[Writer]:
    with _open_journals(render, checkpoint, encoder_name) as writer:
        if checkpoint.partial_path:
            remove_partial_file(checkpoint.partial_path, render.inputs)
        with _write_partial_output(render.request) as partial_path:
            assert partial_path
            checkpoint.partial_path, checkpoint.result_hash = partial_path, None
            checkpoint.encoder_name, checkpoint.header_digest = writer.encoder.name, writer.encoder.header_digest
            checkpoint.save(checkpoint.position)
            try:
                writer.open_preview(partial_path)
                yield writer
                writer.close()
            except BaseException:
                _recover_frames(writer, checkpoint.result_path, partial_path, render.has_source_failed)
                raise
            commit_file(checkpoint.result_path, partial_path, overwrite=True)
            checkpoint.result_hash = hash_contents(partial_path)
            checkpoint.save(checkpoint.position)


def _recover_frames(writer: JournaledWriter, result_path: Path, partial_path: Path, has_source_failed: bool) -> None:
    """Of a damaged source, the partial file is all the result there will be, so it gets every track."""
    with block_forced_exit(), suppress(BrushcamError):
        try:
            if has_source_failed:
                writer.close()
            writer.abort(_FLUSH_TIMEOUT_SECONDS)
        finally:
            if not writer.has_preview:
                commit_file(result_path, partial_path, overwrite=True)


def _create_writer[T: VideoWriter](
    writer_type: type[T], path: Path | None, render: Render, encoder_name: str | None = None
) -> T:
    request, reader, (width, height) = render.request, render.reader, render.frame_size
    return writer_type(
        path,
        "standard output" if request.output == PIPE else str(Path(request.output)),
        (width * (2 if request.compare else 1), height),
        reader.frame_rate,
        codec=request.codec,
        quality=request.quality,
        source=reader,
        keep_location=request.keep_location,
        encoder_name=encoder_name,
        copies_tracks=request.copies_tracks,
    )


@contextmanager
def _write_partial_output(request: VideoRequest) -> Iterator[Path | None]:
    """Like `write_atomically`, but a failure keeps the temporary file if it decodes. Yields None for a pipe."""
    if request.output == PIPE:
        yield None
        return
    partial_path = reserve_partial_path(Path(request.output))
    try:
        yield partial_path
    except BaseException as error:
        if is_decodable(partial_path):
            error.add_note(f"the finished part is in {partial_path}")
        else:
            partial_path.unlink(missing_ok=True)
        raise
    try:
        commit_file(partial_path, Path(request.output), request.overwrite)
    except BrushcamError as error:
        error.add_note(f"the result is in {partial_path}")
        raise
