"""The names of the paper's ablations. Importing this needs no torch, so that `--help` does not either."""

from typing import Literal

Merge = Literal["adain", "concat"]
Norm = Literal["none", "bn", "in", "evonorm-b0", "evonorm-s0"]
