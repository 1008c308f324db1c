"""Finding the zeroed ranges that an interrupted download or a failed disk leaves in a file."""

import mmap
import re
from pathlib import Path

from brushcam.media.integrity.truncation import read_asf_properties

# Longer than any run in a valid file, for the formats whose demuxers skip zeros and declare no reliable duration.
_MIN_RUN_BYTES = {"mpegts": 512, "mpeg": 4096, "ogg": 4096}
_NONZERO_BYTE = re.compile(rb"[^\0]")


def count_zeroed_bytes(path: Path, format_name: str, start: int, end: int | None) -> int:
    """The total length of the zero runs between `start` and `end` that `format_name` does not allow."""
    with path.open("rb") as file:
        min_run_bytes = _MIN_RUN_BYTES.get(format_name, 0)
        if format_name == "asf":  # each packet is padded to this size
            min_run_bytes = int.from_bytes(read_asf_properties(file)[80:84], "little")
        if not 0 < min_run_bytes < path.stat().st_size:
            return 0
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            byte_count = 0
            end = len(data) if end is None else end
            while (run_start := data.find(bytes(min_run_bytes), start, end)) >= 0:
                start = match.start() if (match := _NONZERO_BYTE.search(data, run_start)) else len(data)
                byte_count += start - run_start
            return byte_count
