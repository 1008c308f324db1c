"""The tables of speed."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from brushcam.benchmarks import Row, StylizerFactory
from brushcam.benchmarks.commands import measure_commands
from brushcam.benchmarks.paper_table import TimedNetwork, measure_paper_table
from brushcam.benchmarks.speed import run_benchmark
from brushcam.benchmarks.stages import create_step_function, measure_stages
from brushcam.core.allocator import keep_freed_memory
from brushcam.core.errors import require_extra
from brushcam.core.frame import Size
from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.resize import compute_inference_size
from brushcam.imaging.scene import draw_scene
from brushcam.media.images.files import write_image
from brushcam.styles.style import prepare_style_image

REFERENCE_SIZE = (1280, 720)


@dataclass(frozen=True)
class TimingOptions:
    sizes: Sequence[Size]
    seconds: float  # for each candidate at each size
    footage: Path | None = None  # None is the demo scene
    include_baselines: bool = False  # the paper's network
    threads: int | None = None  # of the baselines
    command_arguments: Sequence[str] = ()  # that make the CLI stylize as the first factory does


class TimingTables:
    """Each public method yields one table's rows. The first factory creates the `Stylizer` that is the reference."""

    def __init__(self, factories: Mapping[str, StylizerFactory], machine: str, options: TimingOptions) -> None:
        self._machine, self._options = machine, options
        if options.include_baselines or len(factories) > 1:
            keep_freed_memory()  # page faults would nearly double a large network's time, and inflate the ratio
        with tempfile.TemporaryDirectory() as directory:
            style_path = Path(directory, "style.png")
            write_image(style_path, draw_scene(0, (512, 512)))
            self._candidates = {name: factory(str(style_path)) for name, factory in factories.items()}
            self._stylizer = cast(Stylizer, next(iter(factories.values()))(str(style_path)))
        self._baselines: dict[str, TimedNetwork] = {}
        if options.include_baselines:
            with require_extra("torch", "timing the paper's network"):
                from brushcam.benchmarks.paper_network import create_baselines
            baselines = create_baselines(self._stylizer.model.runtime.device, options.threads)
            self._baselines = {f"the paper's, {name}, random weights": network for name, network in baselines.items()}

    def measure_speed(self) -> Iterator[Row]:
        networks = {"brushcam's network alone": create_step_function(self._stylizer.style)}
        networks |= {name: network.stylize for name, network in list(self._baselines.items())[:1]}
        for size in self._options.sizes:
            is_resized = compute_inference_size(size, self._stylizer.size) != size
            candidates = self._candidates if is_resized else self._candidates | networks
            results = run_benchmark(candidates, size, self._options.seconds, self._options.footage)
            reference_frame_rate = next(iter(results.values()))["fps"]
            for name, result in results.items():
                inference_size = getattr(candidates[name], "working_size", size)
                row = {"frame": _format_size(size), "stylizer": name, "working": _format_size(inference_size), **result}
                yield row | {"times_slower": round(reference_frame_rate / result["fps"], 2)}

    def measure_stages(self) -> Iterator[Row]:
        for size in self._options.sizes:
            row = measure_stages(self._stylizer, size, self._options.seconds / 2, self._options.footage)
            yield {"frame": _format_size(size), **row}

    def measure_commands(self) -> Iterator[Row]:
        """Measure only 720p, if that is among the sizes."""
        options = self._options
        for size in [REFERENCE_SIZE] if REFERENCE_SIZE in options.sizes else options.sizes:
            row = measure_commands(options.command_arguments, size, 2 * options.seconds, options.footage)
            yield {"frame": _format_size(size), **row}

    def measure_paper_table(self) -> Iterator[Row]:
        stylizer = self._stylizer
        # Not the stylizer, which would reuse its output for the previous image.
        network = TimedNetwork(
            create_step_function(stylizer.style), lambda image: stylizer.model.encode_style(prepare_style_image(image))
        )
        networks = {f"brushcam's, a different network ({stylizer.running_on})": network, **self._baselines}
        yield from measure_paper_table(networks, self._machine, self._options.seconds / 2)


def _format_size(size: Size) -> str:
    return "{}x{}".format(*size)
