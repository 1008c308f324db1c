"""Opening a render's output, and what becomes of it after success or failure."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from brushcam.core.cancellation import block_forced_exit
from brushcam.core.errors import BrushcamError, CancelledError, DamagedSourceError, InvalidArgumentError
from brushcam.core.files import (
    PIPE,
    RESTART_ADVICE,
    check_not_inputs,
    check_output,
    commit_file,
    get_standard_descriptor,
    reserve_partial_path,
    sync_directory,
)
from brushcam.engine.stylizer import Stylizer
from brushcam.media.encode.journaled_writer import JournaledWriter
from brushcam.media.encode.sequence_writer import SequenceWriter
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.formats import choose_format
from brushcam.media.reader import VideoReader, is_decodable
from brushcam.media.sequence_pattern import SequencePattern, parse_pattern
from brushcam.media.sequence_reader import SequenceReader
from brushcam.pipeline.checkpoint.directory import Checkpoint, Position
from brushcam.pipeline.checkpoint.hashing import hash_file
from brushcam.pipeline.video_request import VideoRequest

_FLUSH_TIMEOUT_SECONDS = 0.7

type Reader = VideoReader | SequenceReader


@dataclass
class RenderOutput:
    """A `MediaSink`, with its checkpoint if it has one."""

    writer: VideoWriter | SequenceWriter
    checkpoint: Checkpoint | None = None
    has_source_failed: bool = False  # set by whoever reads the source

    @property
    def position(self) -> Position:
        return self.checkpoint.position if self.checkpoint else Position()

    def save_position(self, position: Position) -> bool:
        """Save a checkpoint and return True, unless the encoder still holds a frame before `position`."""
        assert self.checkpoint and isinstance(self.writer, JournaledWriter | SequenceWriter)
        if self.writer.stored_frame_count < position.frame_count:
            return False
        self.writer.sync_frames()
        self.checkpoint.save(position)
        return True

    def save_end(self, position: Position) -> None:
        """Record that every frame is done, so that only the final mux remains."""
        if isinstance(self.writer, JournaledWriter):
            self.writer.flush_encoder()
            self.save_position(replace(position, state=b""))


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


@contextmanager
def open_output(
    request: VideoRequest, stylizer: Stylizer, reader: Reader, checkpoint: Checkpoint | None, encoder_name: str | None
) -> Iterator[RenderOutput]:
    """Finalize the output after the block. After an exception, notes on it say what is kept.

    `encoder_name` is as `VideoEncoder` takes it. A resumed render keeps its own encoder.
    """
    inputs = request.list_inputs(stylizer)
    context: AbstractContextManager[RenderOutput]
    if pattern := parse_pattern(request.output):
        context = _open_sequence(request, pattern, reader, checkpoint, inputs)
    elif checkpoint:
        context = _open_journaled_video(request, reader, checkpoint, inputs, encoder_name)
    else:
        context = _open_video(request, reader)
    try:
        with context as output:
            yield output
    except BaseException as error:
        if checkpoint:
            _keep_or_discard(checkpoint, error)
        raise
    if checkpoint:
        with block_forced_exit():
            sync_directory(Path(request.output).parent)
            checkpoint.discard()


def _keep_or_discard(checkpoint: Checkpoint, error: BaseException) -> None:
    """A checkpoint with no frames only names the files to clean up, and must not block a retry after an error."""
    is_interruption = isinstance(error, CancelledError) or not isinstance(error, Exception)
    has_kept_frames = bool(getattr(error, "__notes__", None))
    if checkpoint.position.frame_count:
        if not (isinstance(error, DamagedSourceError) or RESTART_ADVICE in str(error)):
            error.add_note(f"add resume=True to continue after frame {checkpoint.position.frame_count}")
    elif not (is_interruption and has_kept_frames):
        checkpoint.discard()


@contextmanager
def _open_sequence(
    request: VideoRequest,
    pattern: SequencePattern,
    reader: Reader,
    checkpoint: Checkpoint | None,
    inputs: list[Path | int | None],
) -> Iterator[RenderOutput]:
    is_resumed = bool(checkpoint and checkpoint.is_resumed)  # then the first run has checked the existing files
    frame_count = checkpoint.position.frame_count if checkpoint else 0
    writer = SequenceWriter(
        pattern, reader, overwrite=request.overwrite or is_resumed, input_files=inputs, frame_count=frame_count
    )
    if is_resumed:
        writer.remove_partial_files(inputs)
    try:
        if checkpoint:
            checkpoint.save(checkpoint.position)
        yield RenderOutput(writer, checkpoint)
    except BaseException as error:
        if writer.frame_count:
            error.add_note(f"the {writer.frame_count} finished frames are in {pattern.path}")
        raise
    writer.close()


@contextmanager
def _open_video(request: VideoRequest, reader: Reader) -> Iterator[RenderOutput]:
    with _write_partial_output(request) as partial_path:
        writer = _create_writer(VideoWriter, partial_path, request, reader)
        try:
            yield RenderOutput(writer)
        except BaseException:
            with suppress(BrushcamError):
                writer.close(_FLUSH_TIMEOUT_SECONDS)
            raise
        writer.close()


@contextmanager
def _open_journaled_video(
    request: VideoRequest,
    reader: Reader,
    checkpoint: Checkpoint,
    inputs: list[Path | int | None],
    encoder_name: str | None,
) -> Iterator[RenderOutput]:
    frame_count = checkpoint.position.frame_count
    encoder_name = checkpoint.encoder_name if frame_count else encoder_name
    writer = _create_writer(JournaledWriter, checkpoint.result_path, request, reader, encoder_name)
    try:
        if frame_count and writer.encoder.header_digest != checkpoint.header_digest:
            raise BrushcamError(f"cannot resume {request.output}, as {encoder_name} has changed: {RESTART_ADVICE}")
        writer.open_journals(checkpoint.video_journal_path, checkpoint.track_journal_path, frame_count)
        checkpoint.remove_partial_file(inputs)
        with _write_partial_output(request) as partial_path:
            assert partial_path
            checkpoint.partial_path, checkpoint.result_hash = partial_path, None
            checkpoint.encoder_name, checkpoint.header_digest = writer.encoder.name, writer.encoder.header_digest
            checkpoint.save(checkpoint.position)
            output = RenderOutput(writer, checkpoint)
            try:
                writer.open_preview(partial_path)
                yield output
                writer.close()
            except BaseException:
                _recover_frames(writer, checkpoint.result_path, partial_path, output.has_source_failed)
                raise
            checkpoint.result_hash = hash_file(checkpoint.result_path).hex()
            checkpoint.save(checkpoint.position)
            commit_file(checkpoint.result_path, partial_path, overwrite=True)
    finally:
        writer.abort(0)
        checkpoint.result_path.unlink(missing_ok=True)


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


def _create_writer[Writer: VideoWriter](
    writer_type: type[Writer], path: Path | None, request: VideoRequest, reader: Reader, encoder_name: str | None = None
) -> Writer:
    return writer_type(
        path,
        "standard output" if request.output == PIPE else str(Path(request.output)),
        (reader.size[0] * (2 if request.compare else 1), reader.size[1]),
        reader.frame_rate,
        codec=request.codec,
        quality=request.quality,
        source=reader,
        keep_location=request.keep_location,
        encoder_name=encoder_name,
    )


@contextmanager
def _write_partial_output(request: VideoRequest) -> Iterator[Path | None]:
    """Like `write_atomically`, but a failure keeps the temporary file if it decodes. Yields None for a pipe."""
    if request.output == PIPE:
        yield None
        return
    output_path = Path(request.output)
    partial_path = reserve_partial_path(output_path)
    try:
        yield partial_path
    except BaseException as error:
        if is_decodable(partial_path):
            error.add_note(f"the finished part is in {partial_path}")
        else:
            partial_path.unlink(missing_ok=True)
        raise
    try:
        commit_file(partial_path, output_path, request.overwrite)
    except BrushcamError as error:
        error.add_note(f"the result is in {partial_path}")
        raise
