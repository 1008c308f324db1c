"""The name of the hardware that a measurement ran on."""

import os
import platform
import subprocess
from contextlib import suppress
from pathlib import Path


def describe_machine(device: str) -> str:
    description = f"{_read_processor_name()}, {os.cpu_count()} cores"
    if device != "cuda":
        return description
    gpu_names = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True)
    return f"{gpu_names.splitlines()[0]} with {description}"


def _read_processor_name() -> str:
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return next(line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return platform.processor() or platform.machine()
