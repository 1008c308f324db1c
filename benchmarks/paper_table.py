"""The AdaIN paper's Table 1, beside the same measurements on this machine."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from brushcam.benchmarks import Row, StylizeFunction
from brushcam.benchmarks.speed import run_benchmark

PUBLISHED_SECONDS = {"256_cached": 0.018, "256_uncached": 0.027, "512_cached": 0.065, "512_uncached": 0.098}
_MAX_IMAGE_COUNT = 100


class TimedNetwork(NamedTuple):
    stylize: StylizeFunction
    encode_style: Callable[[np.ndarray], object]

    def run_case(self, is_cached: bool, frame: np.ndarray) -> np.ndarray:
        if not is_cached:
            self.encode_style(frame)
        return self.stylize(frame)


def measure_paper_table(networks: Mapping[str, TimedNetwork], machine: str, seconds: float) -> Iterator[Row]:
    """Yield the published row, and then one for each network, in seconds for each image."""
    yield {"network": "the paper's, as published", "machine": "Pascal Titan X", **PUBLISHED_SECONDS, "claims_met": "-"}
    durations: dict[str, Row] = {name: {} for name in networks}
    for case in PUBLISHED_SECONDS:
        side, caching = case.split("_")
        candidates = {name: partial(network.run_case, caching == "cached") for name, network in networks.items()}
        for name, result in run_benchmark(candidates, (int(side), int(side)), seconds, None, _MAX_IMAGE_COUNT).items():
            durations[name][case] = round(1 / result["fps"], 4)
    for name, row in durations.items():
        met_cases = [case for case, limit in PUBLISHED_SECONDS.items() if row[case] <= limit]
        summary = "all" if len(met_cases) == len(row) else ", ".join(met_cases) or "none"
        yield {"network": name, "machine": machine, **row, "claims_met": summary}
