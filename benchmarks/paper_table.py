"""The AdaIN paper's Table 1, beside the same measurements on this machine."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from brushcam.benchmarks import Row, StylizeFunction
from brushcam.benchmarks.speed import run_benchmark
from brushcam.imaging.scene import draw_scene

type Case = tuple[int, bool]  # the image's side, and whether the style is cached

PUBLISHED_SECONDS: dict[Case, float] = {
    (256, True): 0.018,
    (256, False): 0.027,
    (512, True): 0.065,
    (512, False): 0.098,
}
_MAX_IMAGE_COUNT = 100


class TimedNetwork(NamedTuple):
    stylize: StylizeFunction
    encode_style: Callable[[np.ndarray], object]


def measure_paper_table(networks: Mapping[str, TimedNetwork], machine: str, seconds: float) -> Iterator[Row]:
    """Yield the published row, and then one for each network, in seconds for each image."""
    measured: dict[str, dict[Case, float]] = {name: {} for name in networks}
    for side, is_cached in PUBLISHED_SECONDS:
        candidates = {
            name: network.stylize if is_cached else _add_encoding(network, draw_scene(0, (side, side)))
            for name, network in networks.items()
        }
        for name, result in run_benchmark(candidates, (side, side), seconds, None, _MAX_IMAGE_COUNT).items():
            measured[name][side, is_cached] = 1 / result["fps"]
    yield _create_row("the paper's, as published", "Pascal Titan X", PUBLISHED_SECONDS, "-")
    for name, durations in measured.items():
        met_cases = [_format_case(case) for case, limit in PUBLISHED_SECONDS.items() if durations[case] <= limit]
        summary = ", ".join(met_cases) or "none"
        yield _create_row(name, machine, durations, "all" if len(met_cases) == len(durations) else summary)


def _add_encoding(network: TimedNetwork, style_image: np.ndarray) -> StylizeFunction:
    def encode_and_stylize(frame: np.ndarray) -> np.ndarray:
        network.encode_style(style_image)
        return network.stylize(frame)

    return encode_and_stylize


def _format_case(case: Case) -> str:
    side, is_cached = case
    return f"{side}_{'cached' if is_cached else 'uncached'}"


def _create_row(network_name: str, machine: str, durations: Mapping[Case, float], claims_met: str) -> Row:
    cells = {_format_case(case): round(seconds, 4) for case, seconds in durations.items()}
    return {"network": network_name, "machine": machine, **cells, "claims_met": claims_met}
