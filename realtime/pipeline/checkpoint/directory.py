"""The directory OUTPUT.checkpoint, from which an interrupted render continues."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from filelock import FileLock, Timeout

from brushcam.core.errors import BrushcamError, OutputExistsError, UnresumableError, wrap_errors
from brushcam.core.files import RESTART_ADVICE, commit_file, is_partial, remove_partial_file, sync_directory
from brushcam.core.versions import check_format_version
from brushcam.media.sequence_pattern import parse_pattern
from brushcam.pipeline.checkpoint.fingerprint import Fingerprint, describe_differences
from brushcam.pipeline.request import VideoRequest

FORMAT_VERSION = 2
CHECKPOINT_SUFFIX = ".checkpoint"
_MANIFEST_NAME = "checkpoint.zip"
_FIELDS_MEMBER, _STATE_MEMBER = "checkpoint.json", "state.npz"
_STORED_ATTRIBUTES = ("fingerprint", "encoder_name", "header_digest", "result_hash")
_MAX_NAME_BYTES = 240  # so that the suffix fits in 255
_DAMAGE_ERRORS = (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError, ZeroDivisionError)


@dataclass(frozen=True)
class Position:
    """What a render needs to continue after its first `frame_count` frames."""

    frame_count: int = 0
    timestamp: Fraction = Fraction(0)  # of the last of those, in the output
    state: bytes = b""  # from `StreamState.to_bytes`; empty before the first frame and after the last
    cuts: tuple[float, ...] = ()  # for `StyleScheduler`
    is_source_regular: bool = False  # `VideoReader.is_regular`


class Checkpoint:
    """The attributes are stored by `save`. Use `open_checkpoint`."""

    def __init__(self, output: Path, fingerprint: Fingerprint) -> None:
        self.directory = get_checkpoint_directory(output)
        self.video_journal_path = self.directory / "video.packets"  # of a sequence, the hash of each file
        self.track_journal_path = self.directory / "tracks.packets"
        self.result_path = self.directory / f"result.partial{output.suffix}"  # a name that batches skip
        self._manifest_path = self.directory / _MANIFEST_NAME
        self._temporary_path = self.directory / "checkpoint.new"
        self.fingerprint = fingerprint
        self.is_outdated = False  # whether another version of brushcam wrote it
        self.position = Position()
        self.partial_path: Path | None = None
        self.encoder_name: str | None = None
        self.header_digest: str | None = None
        self.result_hash: str | None = None  # of the finished file, once it is about to be renamed

    def save(self, position: Position) -> None:
        """Replace the manifest atomically and durably. The frames before `position` must be durable already."""
        fields = {name: vars(self)[name] for name in _STORED_ATTRIBUTES} | vars(position) | {"version": FORMAT_VERSION}
        fields |= {"partial_name": self.partial_path and self.partial_path.name}
        del fields["state"]
        with wrap_errors(f"cannot write {self._manifest_path}"), zipfile.ZipFile(self._temporary_path, "w") as archive:
            archive.writestr(_FIELDS_MEMBER, json.dumps(fields, default=str))
            archive.writestr(_STATE_MEMBER, position.state)
        commit_file(self._temporary_path, self._manifest_path, overwrite=True)
        self.position = position
        sync_directory(self.directory)

    def load(self) -> None:
        """Raises `BrushcamError` if the manifest is damaged or newer."""
        try:
            with wrap_errors(f"cannot read {self._manifest_path}"), zipfile.ZipFile(self._manifest_path) as archive:
                fields = json.loads(archive.read(_FIELDS_MEMBER))
                check_format_version(self.directory, fields["version"], FORMAT_VERSION)
                state = archive.read(_STATE_MEMBER)
            frame_count, timestamp = int(fields["frame_count"]), Fraction(fields["timestamp"])
            cuts = tuple(map(float, fields["cuts"]))
            self.position = Position(frame_count, timestamp, state, cuts, fields["is_source_regular"])
            current_version, self.fingerprint = self.fingerprint["version"], dict(fields["fingerprint"])
            self.is_outdated = self.fingerprint.get("version") != current_version
            self.encoder_name, self.header_digest = fields["encoder_name"], fields["header_digest"]
            self.result_hash = fields["result_hash"]
            path = self.directory.with_name(fields["partial_name"]) if fields["partial_name"] else None
            self.partial_path = path if path and is_partial(path) else None  # no other file may be deleted
        except _DAMAGE_ERRORS as error:
            raise UnresumableError(f"{self._manifest_path} is damaged: {RESTART_ADVICE}") from error

    def discard(self) -> None:
        """Delete the files, the manifest last: it must not disappear while it could still identify the others."""
        paths = self.video_journal_path, self.track_journal_path, self.result_path, self._temporary_path
        with wrap_errors(f"cannot delete {self.directory}"):
            for path in (*paths, self._manifest_path):
                path.unlink(missing_ok=True)


def get_checkpoint_directory(output: Path) -> Path:
    name = output.name
    if len(encoded := os.fsencode(name)) > _MAX_NAME_BYTES:
        name = encoded[:200].decode(errors="ignore") + hashlib.sha256(encoded).hexdigest()[:16]
    return output.parent / (name + CHECKPOINT_SUFFIX)


def has_checkpoint(output: Path) -> bool:
    return (get_checkpoint_directory(output) / _MANIFEST_NAME).is_file()


@contextmanager
def open_checkpoint(
    request: VideoRequest, fingerprint: Fingerprint, inputs: Sequence[Path | int | None]
) -> Iterator[Checkpoint]:
    """Lock the output's checkpoint, and yield it loaded if `request.resume`, or else empty.

    Raises `BrushcamError` if another process has it, if it belongs to another render, or if it would be lost.
    """
    output = Path(request.output)
    checkpoint = Checkpoint(output, fingerprint)
    lock = FileLock(lock_path := checkpoint.directory / "lock", blocking=False)
    with wrap_errors(f"cannot create {checkpoint.directory}"):
        # Private, as the file that the render replaces may be.
        checkpoint.directory.mkdir(0o700, parents=parse_pattern(output) is not None, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise BrushcamError(f"another process is writing {output}") from None
    sync_directory(output.parent)
    try:
        if has_checkpoint(output) and request.resume:
            checkpoint.load()
            if not checkpoint.is_outdated and (clauses := describe_differences(checkpoint.fingerprint, fingerprint)):
                raise UnresumableError(f"cannot resume {output}, as {clauses}: restore that, or {RESTART_ADVICE}")
        elif has_checkpoint(output) and not request.overwrite:
            advice = "add resume=True to continue it, or overwrite=True to start again"
            raise OutputExistsError(f"{checkpoint.directory} holds an interrupted render: {advice}")
        else:
            earlier = Checkpoint(output, fingerprint)
            with suppress(BrushcamError):
                earlier.load()
            if earlier.partial_path:
                remove_partial_file(earlier.partial_path, inputs)
            earlier.discard()
        yield checkpoint
    finally:
        if is_unused := not has_checkpoint(output):
            with suppress(BrushcamError):
                checkpoint.discard()
        lock.release()
        if is_unused:
            with suppress(OSError):
                lock_path.unlink(missing_ok=True)
                checkpoint.directory.rmdir()
