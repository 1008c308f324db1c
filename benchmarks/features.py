"""What each feature costs, in a stream and through `brushcam image`."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from brushcam.benchmarks import Row, StylizeFunction
from brushcam.benchmarks.commands import run_script
from brushcam.benchmarks.inputs import TimingOptions, format_size, generate_frames
from brushcam.benchmarks.speed import run_benchmark
from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.resize import resize_image, scale_size
from brushcam.imaging.scene import draw_scene
from brushcam.media.images.files import write_image

_STYLES = ["starry-night", "udnie"]
_PERSON_MASK = cv2.ellipse(np.zeros((90, 160), np.uint8), (80, 90), (40, 80), 0, 0, 360, 255, cv2.FILLED)
_FADE_FRAME_COUNT = 10  # of the default fade
_STYLE_IMAGE_SIZE, _STYLE_IMAGE_COUNT = (2000, 1600), 5
_PRINT_SCALE, _SMALL_SCALE = 7.37, 0.25  # of the frame: from 720p, 50 megapixels and 320x180
_SMALL_IMAGES_PER_SECOND = 500  # of `TimingOptions.seconds`


def measure_features(
    create_stylizer: Callable[[], Stylizer], arguments: Sequence[str], options: TimingOptions
) -> Iterator[Row]:
    """`arguments` make the CLI stylize as `create_stylizer` does."""
    size = options.command_sizes[0]
    results = run_benchmark(_create_streams(create_stylizer), size, options.seconds, options.footage)
    reference_rate = next(iter(results.values()))["fps"]
    for work, result in results.items():
        yield _create_row(work, reference_rate / result["fps"], "times one style's time")

    arguments = [argument for argument in arguments if not argument.startswith("--steady=")]
    frame = next(generate_frames(size, options.footage))
    with tempfile.TemporaryDirectory() as directory:
        seconds = _time_new_styles(create_stylizer(), frame, Path(directory))
        yield _create_row(f"A new {format_size(_STYLE_IMAGE_SIZE)} painting, to its first frame", seconds, "s")
        image_count = max(1, round(options.seconds * _SMALL_IMAGES_PER_SECOND))
        for scale, file_count in ((1, 1), (_PRINT_SCALE, 1), (_SMALL_SCALE, image_count)):
            (input_directory := Path(directory, str(scale))).mkdir()
            image_size = scale_size(size, scale)
            for index in range(file_count):
                write_image(input_directory / f"{index}.jpg", np.roll(resize_image(frame, image_size), index, 1))
            output_arguments = "-o", input_directory / "out", "--json"
            report = run_script("-m", "brushcam", "image", input_directory, *output_arguments, *arguments)
            work = f"image, {file_count} of {format_size(image_size)}"
            yield _create_row(work, report["elapsed_seconds"], "s")
            yield _create_row(work, report["peak_mb"], "peak MB")


def _create_streams(create_stylizer: Callable[[], Stylizer]) -> dict[str, StylizeFunction]:
    changes: dict[str, dict[str, object]] = {
        "One style": {},
        "A blend of two": {"style": _STYLES},
        "Two masked regions": {"style": _STYLES, "mask": _PERSON_MASK},
        "--match-color": {"match_color": True},
        "--preserve-color": {"preserve_color": True},
        "Cross-fades": {},
    }
    stylizers = {work: create_stylizer() for work in changes}
    for work, values in changes.items():
        for name, value in ({"style": _STYLES[0]} | values).items():
            setattr(stylizers[work], name, value)
    fading, frame_indices = stylizers["Cross-fades"], count()

    def stylize_fading(frame: np.ndarray) -> np.ndarray:
        fade_index, frame_index = divmod(next(frame_indices), _FADE_FRAME_COUNT)
        if not frame_index:
            fading.fade_to(_STYLES[1 - fade_index % 2])
        return fading(frame)

    return stylizers | {"Cross-fades": stylize_fading}


def _time_new_styles(stylizer: Stylizer, frame: np.ndarray, directory: Path) -> float:
    """Return the median seconds from a JPEG's path to the next frame of a running stream."""
    durations = []
    for index in range(_STYLE_IMAGE_COUNT):
        write_image(path := directory / f"style{index}.jpg", cv2.flip(draw_scene(index, _STYLE_IMAGE_SIZE), 0))
        stylizer(frame)
        start_time = time.perf_counter()
        stylizer.set_style(path)
        stylizer(frame)
        durations.append(time.perf_counter() - start_time)
    return median(durations)


def _create_row(work: str, figure: float, unit: str) -> Row:
    return {"work": work, "figure": round(figure, 2), "unit": unit}
