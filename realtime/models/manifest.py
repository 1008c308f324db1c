"""A model as the frame path knows it: its spec, style vectors and ONNX graphs, without the network's code."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.versions import check_format_version
from brushcam.models.spec import ModelSpec
from brushcam.models.vectors import (
    IDENTITY_NAME,
    STYLE_PART_PATTERNS,
    Part,
    StoredVectors,
    read_part,
    select_style_images,
    serialize_styles,
)

FORMAT_VERSION = 3
MANIFEST_FILE = "model.json"
STYLE_GRAPH = "style.onnx"
REFINEMENT_GRAPH, INT8_REFINEMENT_GRAPH = "revision.onnx", "revision-int8.onnx"
# The int8 step with the style vector as an external initializer, which is quantized once: all of it, or all but the
# colors, which color matching changes on every frame.
CONSTANT_COLOR_GRAPH, CONSTANT_STYLE_GRAPH = "step-int8-constant-color.onnx", "step-int8-constant.onnx"
CONSTANT_STYLE_NAME = "constant_style"
STEP_GRAPHS = {precision: f"step-{precision}.onnx" for precision in ("fp32", "fp16", "int8")}
GRAPH_NAMES = (
    *(STYLE_GRAPH, REFINEMENT_GRAPH, INT8_REFINEMENT_GRAPH, CONSTANT_COLOR_GRAPH, CONSTANT_STYLE_GRAPH),
    *STEP_GRAPHS.values(),
)
PART_PATTERNS = (MANIFEST_FILE, *GRAPH_NAMES, *STYLE_PART_PATTERNS)

# Version 1 stored only the network's name.
_VERSION1_SPECS: dict[str, dict[str, Any]] = {
    "fast": {"precisions": ("fp32", "fp16", "int8")},
    "paper": {
        "precisions": ("fp32", "fp16"),
        "joins_regions": True,
        "reconstructs_at_zero_strength": True,
        "reencodes_for_color": True,
    },
}
_VERSION1_BASIS_SIZE = 12


@dataclass(frozen=True, eq=False)
class Manifest:
    path: Path
    architecture: str
    spec: ModelSpec
    model_id: str  # equal for models whose steps take each other's style vectors
    identity_vector: np.ndarray  # float32; the style of strength 0
    builtin_vectors: Mapping[str, np.ndarray]
    weights_sha256: str = ""  # of the weights that the graphs were exported from
    graphs: Mapping[str, Part] = field(default_factory=dict)
    # By built-in style name, for `decode_style_image`. A style with no entry has no texture layer.
    style_images: Mapping[str, Part] = field(default_factory=dict)

    def interpolate_style(self, vector: np.ndarray, strength: float) -> np.ndarray:
        """Return the vector for a `strength` in 0..1, from the identity vector to `vector`."""
        return self.identity_vector + np.float32(self.spec.ease_strength(strength)) * (vector - self.identity_vector)

    def get_graph(self, name: str) -> Part:
        """Raises `BrushcamError` if the model has no graph `name`."""
        if name in self.graphs:
            return self.graphs[name]
        problem = f"the model at {self.path} has no {name}"
        if self.graphs or name == STEP_GRAPHS["int8"]:
            raise BrushcamError(f"{problem}: choose another precision", "precision")
        raise BrushcamError(f"{problem}: 'brushcam export --model' makes its ONNX graphs")

    def serialize_parts(self) -> dict[str, bytes]:
        """Return each file's content by relative path, with the manifest last."""
        fields = {
            "version": FORMAT_VERSION,
            "network": self.architecture,
            "model_id": self.model_id,
            "weights_sha256": self.weights_sha256,
            **asdict(self.spec),
        }
        return {
            **{name: read_part(part) for name, part in self.graphs.items()},
            **serialize_styles(self.identity_vector, self.builtin_vectors, self.style_images),
            MANIFEST_FILE: json.dumps(fields).encode(),
        }


def parse_manifest(path: Path, parts: Mapping[str, Part]) -> Manifest:
    """Build the manifest of the directory or tuned file at `path`. Raises `BrushcamError` if it is damaged or newer."""
    graphs = {name: part for name, part in parts.items() if name in GRAPH_NAMES}
    with wrap_errors(f"{path} is damaged", ValueError, KeyError, TypeError, AttributeError):
        fields = json.loads(read_part(parts[MANIFEST_FILE]))
        check_format_version(path, fields["version"], FORMAT_VERSION)
        if fields["version"] == 1:
            return _parse_version1(path, fields, graphs)
        fields["precisions"] = tuple(fields["precisions"])
        if fields["version"] == 2:
            fields["has_texture_layer"] = False
        spec = ModelSpec(**{name: fields[name] for name in ModelSpec.__dataclass_fields__})
        vectors = StoredVectors(parts, path)
        description = fields["network"], spec, fields["model_id"], vectors.read_vector(IDENTITY_NAME), vectors
        return Manifest(path, *description, fields["weights_sha256"], graphs, select_style_images(parts))


def _parse_version1(path: Path, fields: dict[str, Any], graphs: Mapping[str, Part]) -> Manifest:
    spec = ModelSpec(int(fields["statistics_size"]), _VERSION1_BASIS_SIZE, **_VERSION1_SPECS[fields["network"]])
    # A tuned file has no weights, so its graphs identify it.
    digest = fields["weights_sha256"] or hashlib.sha256(b"".join(map(read_part, graphs.values()))).hexdigest()
    identity_vector = np.array(fields["plain"], np.float32)
    vectors = {name: np.array(vector, np.float32) for name, vector in fields["builtin"].items()}
    return Manifest(path, fields["network"], spec, digest, identity_vector, vectors, fields["weights_sha256"], graphs)
