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
from brushcam.models.vectors import IDENTITY_NAME, VECTORS_FILE, StoredVectors, serialize_vectors

FORMAT_VERSION = 2
MANIFEST_FILE = "model.json"
STYLE_GRAPH = "style.onnx"
REFINEMENT_GRAPH, INT8_REFINEMENT_GRAPH = "revision.onnx", "revision-int8.onnx"
# The int8 step with all of the style vector but its colors as an external initializer, which is quantized once.
CONSTANT_STYLE_GRAPH = "step-int8-constant.onnx"
CONSTANT_STYLE_NAME = "constant_style"
STEP_GRAPHS = {precision: f"step-{precision}.onnx" for precision in ("fp32", "fp16", "int8")}
GRAPH_NAMES = (STYLE_GRAPH, REFINEMENT_GRAPH, INT8_REFINEMENT_GRAPH, CONSTANT_STYLE_GRAPH, *STEP_GRAPHS.values())
PART_NAMES = (MANIFEST_FILE, VECTORS_FILE, *GRAPH_NAMES)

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

type Part = Path | bytes  # a file of a model directory, or the content of a member of a tuned file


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

    def interpolate_style(self, vector: np.ndarray, strength: float) -> np.ndarray:
        """Return the vector that is `strength` (0..1) of the way from the identity vector to `vector`."""
        return self.identity_vector + np.float32(strength) * (vector - self.identity_vector)

    def get_graph(self, name: str) -> Part:
        """Raises `BrushcamError` if the model has no graph `name`."""
        if name in self.graphs:
            return self.graphs[name]
        problem = f"the model at {self.path} has no {name}"
        if self.graphs or name == STEP_GRAPHS["int8"]:
            raise BrushcamError(f"{problem}: choose another precision", "precision")
        raise BrushcamError(f"{problem}: 'brushcam export --model' makes its ONNX graphs")

    def serialize_parts(self, with_json_identity: bool = False) -> dict[str, bytes]:
        """Return each file's content, with the manifest last.

        `with_json_identity` repeats the identity vector as `plain` for other programs. brushcam does not read it.
        """
        fields = {
            "version": FORMAT_VERSION,
            "network": self.architecture,
            "model_id": self.model_id,
            "weights_sha256": self.weights_sha256,
            **asdict(self.spec),
        }
        if with_json_identity:
            fields["plain"] = self.identity_vector.astype(float).round(6).tolist()
        return {
            **{name: read_part(part) for name, part in self.graphs.items()},
            VECTORS_FILE: serialize_vectors(self.identity_vector, self.builtin_vectors),
            MANIFEST_FILE: json.dumps(fields).encode(),
        }


def read_part(part: Part) -> bytes:
    return part.read_bytes() if isinstance(part, Path) else part


def parse_manifest(path: Path, parts: Mapping[str, Part]) -> Manifest:
    """Build the manifest of the directory or tuned file at `path`. Raises `BrushcamError` if it is damaged or newer."""
    graphs = {name: part for name, part in parts.items() if name in GRAPH_NAMES}
    with wrap_errors(f"{path} is damaged", ValueError, KeyError, TypeError, AttributeError):
        fields = json.loads(read_part(parts[MANIFEST_FILE]))
        check_format_version(path, fields["version"], FORMAT_VERSION)
        if fields["version"] == 1:
            return _parse_version1(path, fields, graphs)
        if VECTORS_FILE not in parts:
            raise ValueError(f"it has no {VECTORS_FILE}")
        vectors = StoredVectors(parts[VECTORS_FILE], path)
        spec_fields = {name: fields[name] for name in ModelSpec.__dataclass_fields__}
        spec_fields["precisions"] = tuple(fields["precisions"])
        spec = ModelSpec(**spec_fields)
        identity_vector = vectors.read_vector(IDENTITY_NAME)
        return Manifest(
            path,
            fields["network"],
            spec,
            fields["model_id"],
            identity_vector,
            vectors,
            fields["weights_sha256"],
            graphs,
        )


def _parse_version1(path: Path, fields: dict[str, Any], graphs: Mapping[str, Part]) -> Manifest:
    spec = ModelSpec(int(fields["statistics_size"]), _VERSION1_BASIS_SIZE, **_VERSION1_SPECS[fields["network"]])
    # A tuned file has no weights, so its graphs identify it.
    digest = fields["weights_sha256"] or hashlib.sha256(b"".join(map(read_part, graphs.values()))).hexdigest()
    identity_vector = np.array(fields["plain"], np.float32)
    vectors = {name: np.array(vector, np.float32) for name, vector in fields["builtin"].items()}
    return Manifest(path, fields["network"], spec, digest, identity_vector, vectors, fields["weights_sha256"], graphs)
