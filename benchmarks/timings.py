"""The tables of speed."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from brushcam.benchmarks import Row, StylizerFactory
from brushcam.benchmarks.commands import measure_commands
from brushcam.benchmarks.features import measure_features
from brushcam.benchmarks.inputs import TimingOptions, format_size
from brushcam.benchmarks.paper_table import TimedNetwork, measure_paper_table
from brushcam.benchmarks.speed import measure_stages, run_benchmark
from brushcam.core.allocator import keep_freed_memory
from brushcam.core.errors import require_extra
from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.noise import NoiseTransform
from brushcam.imaging.resize import compute_inference_size
from brushcam.imaging.scene import draw_scene
from brushcam.media.images.files import write_image
from brushcam.models.protocol import StepInputs
from brushcam.styles.style import NO_STYLE, Style, prepare_style_image


class TimingTables:
    """Each public method yields one table's rows. The first factory creates the `Stylizer` that is the reference."""

    def __init__(self, factories: Mapping[str, StylizerFactory], options: TimingOptions, with_paper: bool) -> None:
        self._options, self._create_stylizer = options, next(iter(factories.values()))
        if with_paper or len(factories) > 1:
            keep_freed_memory()  # page faults would nearly double a large network's time, and inflate the ratio
        with tempfile.TemporaryDirectory() as directory:
            style_path = Path(directory, "style.png")
            write_image(style_path, draw_scene(0, (512, 512)))
            self._candidates = {name: factory(str(style_path)) for name, factory in factories.items()}
            self._stylizer = cast(Stylizer, self._create_stylizer(str(style_path)))
        self._baselines: dict[str, TimedNetwork] = {}
        if with_paper:
            with require_extra("torch", "timing the paper's network"):
                from brushcam.benchmarks.paper_network import create_baselines
            baselines = create_baselines(self._stylizer.model.runtime.device, self._stylizer.runtime_options.threads)
            self._baselines = {f"the paper's, {name}, random weights": network for name, network in baselines.items()}

    def measure_speed(self) -> Iterator[Row]:
        networks = {"brushcam's network alone": _create_timed_network(self._stylizer.style).stylize}
        networks |= {name: network.stylize for name, network in list(self._baselines.items())[:1]}
        for size in self._options.sizes:
            is_resized = compute_inference_size(size, self._stylizer.size) != size
            candidates = self._candidates if is_resized else self._candidates | networks
            results = run_benchmark(candidates, size, self._options.seconds, self._options.footage)
            reference_frame_rate = next(iter(results.values()))["fps"]
            for name, result in results.items():
                stylize = candidates[name]
                inference_size = (stylize.working_size if isinstance(stylize, Stylizer) else None) or size
                row = {"frame": format_size(size), "stylizer": name, "working": format_size(inference_size), **result}
                yield row | {"times_slower": round(reference_frame_rate / result["fps"], 2)}

    def measure_stages(self) -> Iterator[Row]:
        for size in self._options.sizes:
            row = measure_stages(self._stylizer, size, self._options.seconds / 2, self._options.footage)
            yield {"frame": format_size(size), **row}

    def measure_commands(self, arguments: Sequence[str]) -> Iterator[Row]:
        """`arguments` make the CLI stylize as the first factory does."""
        for size in self._options.command_sizes:
            row = measure_commands(arguments, size, 2 * self._options.seconds, self._options.footage)
            yield {"frame": format_size(size), **row}

    def measure_features(self, arguments: Sequence[str]) -> Iterator[Row]:
        return measure_features(lambda: cast(Stylizer, self._create_stylizer(NO_STYLE)), arguments, self._options)

    def measure_paper_table(self, machine: str) -> Iterator[Row]:
        name = f"brushcam's, a different network ({self._stylizer.running_on})"
        networks = {name: _create_timed_network(self._stylizer.style), **self._baselines}
        yield from measure_paper_table(networks, machine, self._options.seconds / 2)


def _create_timed_network(style: Style) -> TimedNetwork:
    """Return only the network of a single-model `style`. A `Stylizer` would reuse its previous output."""
    model, prepared = style.model, style.model.prepare_style(style.vector[None])
    return TimedNetwork(
        lambda image: np.ascontiguousarray(model.run_step(StepInputs(image, prepared, NoiseTransform())).get_image()),
        lambda image: model.encode_style(prepare_style_image(image)),
    )
