"""Choosing the output path of each input."""

import hashlib
import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from brushcam.core.errors import BrushcamError
from brushcam.core.files import PIPE, check_not_inputs, find_files, is_url
from brushcam.media.formats import CONTAINERS, PRORES_CODECS, choose_default_suffix
from brushcam.media.images.files import WRITABLE_SUFFIXES
from brushcam.media.reader import VideoReader
from brushcam.media.sequence_pattern import LiteralPath, escape_pattern, expand_pattern, parse_pattern
from brushcam.pipeline.batch.records import is_output_of
from brushcam.pipeline.checkpoint.directory import CHECKPOINT_SUFFIX
from brushcam.pipeline.job import RenderJob

_MAX_NAME_BYTES = 255

logger = logging.getLogger(__name__)


def plan_jobs(
    inputs: Sequence[str],
    output: str | None,
    style_name: str,
    input_suffixes: Collection[str],
    choose_suffix: Callable[[Path], str],
    resume: bool = False,
) -> list[RenderJob]:
    """Return a job for each input file, and for each file with one of `input_suffixes` in an input directory.

    `output` is a file, a directory, `-`, or None for NAME-STYLE next to each input. `choose_suffix` maps an input to
    its output's suffix. Raises `BrushcamError` if there is no job, two share an output, or an output is an input.
    """
    target = Path(output) if output else None
    is_directory = output not in (None, "", PIPE) and (Path(str(output)).is_dir() or str(output)[-1] in ("/", os.sep))
    if any(name == PIPE or is_url(name) for name in inputs):
        if len(inputs) > 1 or output is None or is_directory:
            raise BrushcamError("a URL or '-' must be the only input, and the output must be a file or '-'")
        return [RenderJob(inputs[0], PIPE if output == PIPE else Path(output))]
    paths = [Path(name) for name in inputs]
    if target and not is_directory and (output == PIPE or target.suffix or target.exists()):
        if len(paths) == 1 and not paths[0].is_dir():
            return _protect_inputs([RenderJob(paths[0], PIPE if output == PIPE else target)], False)
        if output == PIPE or target.is_file() or target.suffix.lower() in input_suffixes:
            raise BrushcamError(f"several inputs need a directory as the output, not {output}")
    outputs = {
        source: _name_output(source, directory, tag, choose_suffix(source))
        for path in paths
        for source, directory, tag in _list_destinations(path, target, style_name, input_suffixes, len(paths) > 1)
    }
    jobs = _create_distinct_jobs(outputs)
    if not jobs:
        raise BrushcamError("nothing to stylize among these inputs")
    return _protect_inputs(jobs, skips_finished_outputs=resume and target is None)


def choose_video_suffix(source: Path, codec: str | None) -> str:
    """A sequence stays a sequence, and ProRes or alpha in a container that cannot be written goes to QuickTime."""
    suffix = source.suffix.lower()
    if codec is None and parse_pattern(source):
        return suffix if suffix in WRITABLE_SUFFIXES else ".png"
    if codec is None and suffix not in CONTAINERS and source.is_file():
        with suppress(BrushcamError), VideoReader(source) as reader:  # the job reports an invalid input
            if reader.codec in PRORES_CODECS or reader.has_alpha:
                return ".mov"
    return choose_default_suffix(source, codec)


def _protect_inputs(jobs: Sequence[RenderJob], skips_finished_outputs: bool) -> list[RenderJob]:
    sources = [Path(job.source) for job in jobs]
    # A second *.mp4 also matches the first run's outputs. They are safe, as `resume` skips the jobs that wrote them.
    finished_outputs = _find_finished_outputs(jobs, set(sources)) if skips_finished_outputs else {}
    outputs = (job.output for job in jobs if isinstance(job.output, Path) and job.output not in finished_outputs)
    check_not_inputs(*(chain.from_iterable(map(expand_pattern, paths)) for paths in (outputs, sources)))
    for output, source in finished_outputs.items():
        logger.info("%s is the output of %s, so it is not stylized again", output, source)
    return [job for job in jobs if job.source not in finished_outputs]


def _find_finished_outputs(jobs: Sequence[RenderJob], sources: Collection[Path]) -> dict[Path | str, Path | str]:
    """Return each of `sources` that is the finished output of a job, with that job's source."""
    return {
        job.output: job.source
        for job in jobs
        if job.output in sources and Path(job.output).is_file() and is_output_of(Path(job.output), job.source)
    }


def _name_output(source: Path, directory: Path, tag: str, suffix: str) -> Path:
    """Return NAME`tag``suffix` in `directory`. It is a pattern only if `source` is one, and is shortened to fit."""
    if suffix in WRITABLE_SUFFIXES and parse_pattern(source):
        return directory / (source.stem + escape_pattern(tag) + suffix)
    if len(name := os.fsencode(source.stem + tag + suffix)) > _MAX_NAME_BYTES:
        digest = hashlib.sha256(name).hexdigest()[:8]  # so that similar names stay distinct
        name = (name[:170] + f"~{digest}~".encode() + name[-60:]).decode(errors="ignore").encode()
    return LiteralPath(directory, os.fsdecode(name))


def _list_destinations(
    path: Path, target: Path | None, style_name: str, suffixes: Collection[str], has_other_inputs: bool
) -> Iterator[tuple[Path, Path, str]]:
    """Yield each source under `path`, with its output directory and the text to append to its stem."""
    if not path.is_dir():
        if target is None or target.resolve() == path.parent.resolve():
            yield path, path.parent, f"-{style_name}"
        else:
            yield path, target, ""
        return
    directory = path.resolve()
    if target is None:
        output_directory = directory.with_name(f"{directory.name}-{style_name}")
    else:
        output_directory = target / directory.name if has_other_inputs else target
    for source in _find_sources(path, output_directory.resolve(), suffixes, has_other_inputs):
        yield source, output_directory / source.parent.relative_to(path), ""


def _find_sources(
    directory: Path, output_directory: Path, suffixes: Collection[str], has_other_inputs: bool
) -> list[Path]:
    if output_directory == directory.resolve():
        raise BrushcamError(f"{directory} cannot be both the input and the output directory")
    sources = find_files(directory, suffixes)
    if output_directory.is_relative_to(directory.resolve()):  # earlier outputs are not inputs
        sources = [source for source in sources if not source.resolve().is_relative_to(output_directory)]
    files = (file for file in directory.rglob("[!.]*.*") if file.parent.suffix != CHECKPOINT_SUFFIX)
    other_suffixes = {file.suffix.lower() for file in files if file.is_file()} - set(suffixes)
    if not sources and not has_other_inputs:
        raise BrushcamError(f"nothing to stylize in {directory}: looked for {', '.join(suffixes)}")
    if other_suffixes:
        logger.info("%s: skipping files that end in %s", directory, ", ".join(sorted(other_suffixes)))
    elif not sources:
        logger.info("%s: no files that end in %s", directory, ", ".join(suffixes))
    return sources


def _create_distinct_jobs(outputs: dict[Path, Path]) -> list[RenderJob]:
    """Inputs that differ only in suffix all get it in their output's name, so that `resume` cannot confuse them."""
    source_suffixes: dict[str, set[str]] = defaultdict(set)
    for source, output in outputs.items():
        source_suffixes[_normalize_path(output)].add(source.suffix)
    jobs: dict[str, RenderJob] = {}
    for source, output in outputs.items():
        if len(source_suffixes[_normalize_path(output)]) > 1:
            output = output.with_stem(f"{output.stem}-{source.suffix[1:]}")
        job = jobs.setdefault(_normalize_path(output), RenderJob(source, output, creates_directory=True))
        if Path(job.source).resolve() != source.resolve():
            raise BrushcamError(f"{job.source} and {source} would both be written to {output}: stylize them separately")
    return list(jobs.values())


def _normalize_path(path: Path) -> str:
    """Return a key that is equal for paths that Windows and macOS treat as one file."""
    return unicodedata.normalize("NFC", str(path.resolve())).casefold()
