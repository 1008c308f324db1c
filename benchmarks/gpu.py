"""The GPU's frame rate against its targets: `python -m brushcam.benchmarks.gpu`."""

import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import cycle, islice, product
from typing import Any

import torch

from brushcam.backends.devices import BackendName
from brushcam.benchmarks.inputs import format_size, generate_frames
from brushcam.benchmarks.machine import describe_machine
from brushcam.engine.stylizer import Stylizer

TARGET_GPU = "H100"
TARGET_FRAME_RATES = {(1920, 1080): 500, (3840, 2160): 150}  # at the defaults, from array to array
_QUEUE_LENGTH = 3
_FRAME_COUNT = 24
_SECONDS = 2


def measure_frame_rate(stylizer: Stylizer, frames: Sequence[Any], queue_length: int) -> float:
    """Play `frames` forward and backward, with up to `queue_length` of them submitted before a result is taken."""
    stream = cycle([*frames, *frames[-2:0:-1]])
    pending: deque[Callable[[], Any]] = deque()
    for frame in islice(stream, 2 * len(frames)):
        stylizer(frame)
    frame_count, start_time = 0, time.perf_counter()
    while (is_running := time.perf_counter() < start_time + _SECONDS) or pending:
        if is_running:
            pending.append(stylizer.begin(next(stream)))
        if len(pending) == queue_length or not is_running:
            result = pending.popleft()()
            frame_count += 1
    if isinstance(result, torch.Tensor) and result.is_cuda:
        torch.cuda.synchronize()
    return frame_count / (time.perf_counter() - start_time)


def main() -> int:
    """Return 1 if the GPU that the targets are set for misses one."""
    machine, is_short = describe_machine("cuda"), False
    backends: list[BackendName] = ["onnx", "torch"] if torch.cuda.is_available() else ["onnx"]
    print(f"{machine}; fp16; frames per second, with {_QUEUE_LENGTH} frames queued or one at a time\n")
    print(f"| Frame | Inference | Backend | Input | Queued | Single | Target on an {TARGET_GPU} |\n" + "|---" * 7 + "|")
    for size, target in TARGET_FRAME_RATES.items():
        arrays = list(islice(generate_frames(size, None), _FRAME_COUNT))
        inputs: dict[str, Sequence[Any]] = {"array": arrays}
        if torch.cuda.is_available():
            inputs["CUDA tensor"] = [torch.from_numpy(array).cuda().permute(2, 0, 1).contiguous() for array in arrays]
        for backend, short_edge in product(backends, (None, min(size))):
            stylizer = Stylizer(size=short_edge, device="cuda", backend=backend, precision="fp16")
            for name, frames in inputs.items():
                queued, single = (measure_frame_rate(stylizer, frames, length) for length in (_QUEUE_LENGTH, 1))
                verdict = ""
                if (backend, short_edge, name) == ("onnx", None, "array"):
                    verdict = f"{target}: {'met' if queued >= target else 'not met'}"
                    is_short |= queued < target
                sizes = f"{format_size(size)} | {format_size(stylizer.working_size or size)}"
                print(f"| {sizes} | {backend} | {name} | {queued:.0f} | {single:.0f} | {verdict} |")
    return int(is_short and TARGET_GPU in machine)


if __name__ == "__main__":
    sys.exit(main())
