"""int8 sessions in which a style's weights are constants. They give the general graph's results in less time."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
from onnxruntime import InferenceSession

from brushcam.core.workers import Workers
from brushcam.models.manifest import CONSTANT_STYLE_NAME

STEPS_BEFORE_SPECIALIZING = 3  # opening a session costs more than it saves on a still image or during a fade
_MAX_SPECIALIZATIONS = 8

type GraphOpener = Callable[[str, dict[str, np.ndarray]], InferenceSession]  # takes a name and initializers


@dataclass(eq=False)
class Specialization:
    """What the steps share whose style vectors start with `constant_part`."""

    graph_name: str
    constant_part: np.ndarray
    step_count: float = 0
    pending_session: Future[InferenceSession] | None = None


class Specializer:
    def __init__(self) -> None:
        self._specializations: list[Specialization] = []  # the most recently found first
        self._worker = Workers("specialization")

    def find_specialization(self, graph_name: str, constant_part: np.ndarray) -> Specialization:
        matches = (known for known in self._specializations if np.array_equal(known.constant_part, constant_part))
        specialization = next(matches, None) or Specialization(graph_name, constant_part.copy())
        others = [known for known in self._specializations if known is not specialization]
        self._specializations = [specialization, *others][:_MAX_SPECIALIZATIONS]
        return specialization

    def get_session(self, item: Specialization, step_count: float, open_graph: GraphOpener) -> InferenceSession | None:
        """Count `step_count`, and return the session if it is open. Opening takes several frames, and none waits."""
        if item.pending_session is None and item.step_count >= STEPS_BEFORE_SPECIALIZING:
            initializers = {CONSTANT_STYLE_NAME: item.constant_part}
            item.pending_session = self._worker.submit(open_graph, item.graph_name, initializers)
        item.step_count += step_count
        future = item.pending_session
        return future.result() if future and future.done() and not future.exception() else None
