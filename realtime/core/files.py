"""Atomic writes: no file is replaced without `overwrite`, and no incomplete file gets its final name."""

import os
import re
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Literal
from urllib.parse import urlparse
from urllib.request import url2pathname

from brushcam.core.errors import BrushcamError, OutputExistsError, wrap_errors

PathLike = str | os.PathLike[str]
PIPE = "-"
OVERWRITE_ADVICE = "add overwrite=True to replace it"
RESTART_ADVICE = "use overwrite=True in place of resume=True to start again"
_PARTIAL = ".partial"


def is_url(source: PathLike) -> bool:
    return isinstance(source, str) and "://" in source


def get_local_path(source: PathLike) -> Path | None:
    """The file that a source names, or None for standard input and for URLs other than file://."""
    if not is_url(source):
        return None if source == PIPE else Path(source)
    return Path(url2pathname(urlparse(str(source)).path)) if str(source).lower().startswith("file://") else None


def expand_path(path: PathLike) -> Path:
    """Replace a leading `~`. `Path.expanduser` raises on a name such as ~draft.png."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def get_input_file(source: PathLike) -> Path | int | None:
    """What `check_not_inputs` must protect: a path, or for `-` the descriptor, which may be redirected from a file."""
    return get_standard_descriptor("input") if source == PIPE else get_local_path(source)


def get_standard_descriptor(direction: Literal["input", "output"]) -> int:
    """If it was closed at startup, its descriptor now belongs to an unrelated file or socket."""
    stream = sys.__stdin__ if direction == "input" else sys.__stdout__
    if stream is None or stream.closed:
        raise BrushcamError(f"cannot use '-': standard {direction} is closed")
    return stream.fileno()


def is_partial(path: Path) -> bool:
    return re.search(rf"\{_PARTIAL}(-\d+)?$", path.stem) is not None


def check_not_inputs(outputs: Iterable[Path | int], inputs: Iterable[Path | int | None]) -> None:
    """Raise `BrushcamError` if an output is an input. Compares inodes, so that links and aliases count."""

    def identify_files(files: Iterable[Path | int | None]) -> dict[tuple[int, int], Path | str]:
        names: dict[tuple[int, int], Path | str] = {}
        for file in files:
            with suppress(OSError):
                # Regular files only: one socket or terminal can be both standard input and output.
                if file is not None and stat.S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116
                    names[status.st_dev, status.st_ino] = file if isinstance(file, Path) else "standard output"
        return names

    output_names = identify_files(outputs)
    if conflicts := output_names.keys() & identify_files(inputs).keys():
        raise BrushcamError(f"{output_names[min(conflicts)]} is an input, and inputs are never replaced")


def find_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return sorted paths at any depth, excluding partial outputs and hidden files such as macOS's `._NAME`."""
    return [
        file
        for file in sorted(directory.rglob("*"))
        if file.suffix.lower() in suffixes
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(directory).parts)
        and not is_partial(file)
    ]


def check_input(path: Path) -> None:
    with wrap_errors(f"cannot read {path}"):
        if path.is_dir():
            raise BrushcamError(f"{path} is a directory, not a file")
        if not path.stat().st_size and path.is_file():
            raise BrushcamError(f"{path} is empty")


def check_output(
    path: Path, overwrite: bool, inputs: Iterable[Path | int | None] = (), advice: str = OVERWRITE_ADVICE
) -> None:
    """Raise `BrushcamError` if `path` is unwritable or an input, or `OutputExistsError` with `advice`."""
    with wrap_errors(f"cannot write {path}"):
        if not path.parent.is_dir():
            raise BrushcamError(f"cannot write {path}: there is no directory {path.parent}")
        if not os.access(path.parent, os.W_OK):
            raise BrushcamError(f"cannot write {path}: the directory is read-only")
        try:
            path.stat()  # unlike `exists`, it reports a name that is too long
        except FileNotFoundError:
            return
        if not path.is_file():
            kind = "a directory" if path.is_dir() else "not a regular file"
            raise BrushcamError(f"cannot write {path}: it is {kind}")
        check_not_inputs([path], inputs)
        if not overwrite:
            raise OutputExistsError(f"{path} already exists: {advice}")


def find_unused_path(path: Path) -> Path:
    """`path`, or the first of NAME-2, NAME-3 and so on that does not exist."""
    candidates = (path.with_stem(f"{path.stem}-{index}") for index in count(2))
    return next(name for name in chain([path], candidates) if not os.path.lexists(name))


def reserve_path(path: Path) -> Path:
    """Create an empty file at `find_unused_path(path)`, and return its path."""
    with wrap_errors(f"cannot write in {path.parent}"):
        while True:
            with suppress(FileExistsError):
                (name := find_unused_path(path)).touch(exist_ok=False)
                return name


def format_partial_path(path: Path) -> Path:
    stem = os.fsencode(path.stem)[:220].decode(errors="ignore")  # names are limited to 255 bytes
    return path.with_name(stem + _PARTIAL + path.suffix)


def remove_partial_file(path: Path, inputs: Iterable[Path | int | None]) -> None:
    """Delete what an interrupted run has left at `path`, unless it has become an input."""
    with suppress(BrushcamError, OSError):
        check_not_inputs([path], inputs)
        path.unlink()


def reserve_partial_path(path: Path) -> Path:
    partial = reserve_path(format_partial_path(path))
    # Before any data is written, so that the replacement for a private file is never readable by others.
    _copy_permissions(path, partial, stat.S_IRUSR | stat.S_IWUSR)
    return partial


def _copy_permissions(source: Path, destination: Path, extra_mode: int = 0) -> None:
    """Copy the group and mode of `source`, if it exists. File systems without permissions, such as FAT, raise."""
    with suppress(OSError):
        status = source.stat()
        mode = status.st_mode & 0o777 | extra_mode
        if sys.platform != "win32" and status.st_gid != destination.stat().st_gid:
            try:
                os.chown(destination, -1, status.st_gid)
            except PermissionError:
                mode &= ~stat.S_IRWXG  # these bits were granted to a different group
        destination.chmod(mode)


def commit_file(partial: Path, path: Path, overwrite: bool) -> None:
    """Rename `partial` to `path`, checking again that no other process has created it."""
    check_output(path, overwrite)
    with wrap_errors(f"cannot write {path}"):
        with partial.open("r+b") as file:
            sync_descriptor(file.fileno())  # a network file system may report a full disk only here
        _copy_permissions(path, partial)
        partial.replace(path)


def write_private_text(path: Path, text: str) -> None:
    """Replace `path` with a file that only its owner can read. Raises `OSError`."""
    path.unlink(missing_ok=True)
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


def sync_descriptor(descriptor: int) -> None:
    """Make a file's data survive a power cut."""
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where `fsync` leaves the data in the drive's cache
        import fcntl

        with suppress(OSError):  # network file systems do not support it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_directory(path: Path) -> None:
    """Make the renames in `path` survive a power cut. Windows and some network file systems have no such call."""
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
        sync_descriptor(descriptor)


@contextmanager
def write_atomically(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds, and is removed if not."""
    check_output(path, overwrite)
    partial = reserve_partial_path(path)
    try:
        with wrap_errors(f"cannot write {path}"):
            yield partial
        commit_file(partial, path, overwrite)
    finally:
        partial.unlink(missing_ok=True)
