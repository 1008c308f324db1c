"""Writing a model directory or a tuned file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from brushcam.core.errors import wrap_errors
from brushcam.core.files import PathLike, check_output
from brushcam.export.graphs import make_style_constant, trace_refinement_graph, trace_step_graph, trace_style_graph
from brushcam.export.int8 import quantize_graph
from brushcam.export.verification import create_example_inputs, hash_weights, verify_graphs
from brushcam.models.archive import write_tuned_file
from brushcam.models.directory import (
    WEIGHTS_FILE,
    find_parts,
    find_weight_files,
    replace_parts,
    resolve_model_directory,
)
from brushcam.models.manifest import (
    CONSTANT_COLOR_GRAPH,
    CONSTANT_STYLE_GRAPH,
    GRAPH_NAMES,
    INT8_REFINEMENT_GRAPH,
    MANIFEST_FILE,
    PART_PATTERNS,
    REFINEMENT_GRAPH,
    STEP_GRAPHS,
    STYLE_GRAPH,
    Manifest,
)
from brushcam.models.vectors import Part
from brushcam.networks.base import StyleTransferModule
from brushcam.networks.loading import load_weights
from brushcam.networks.refinement import RefinementNetwork


def export_model(model: PathLike, output_directory: Path, overwrite: bool = False) -> dict[str, float]:
    """Write the directory that `model=` takes, after checking its graphs. Returns each precision's PSNR in dB."""
    module, source_directory = load_weights(model), resolve_model_directory(model)
    with wrap_errors(f"cannot create {output_directory}"):
        output_directory.mkdir(parents=True, exist_ok=True)
    is_in_place = output_directory.samefile(source_directory)
    copied_files = [] if is_in_place else find_weight_files(source_directory)
    # Any of these that this model lacks would be taken for its own.
    patterns = [*PART_PATTERNS, *([] if is_in_place else [WEIGHTS_FILE]), *(file.name for file in copied_files)]
    for path in find_parts(output_directory, (MANIFEST_FILE, *GRAPH_NAMES) if is_in_place else patterns).values():
        check_output(path, overwrite)

    manifest = module.create_manifest(output_directory)
    manifest = replace(manifest, weights_sha256=hash_weights(source_directory), graphs=_trace_graphs(module, manifest))
    psnr_by_precision = verify_graphs(manifest, module)
    contents = {file.name: file.read_bytes() for file in copied_files} | manifest.serialize_parts()
    replace_parts(output_directory, contents, patterns)
    return psnr_by_precision


def export_tuned_style(
    base: Manifest,
    vector: np.ndarray,
    style_image: Part,
    refinement: RefinementNetwork | None,
    path: Path,
    overwrite: bool = False,
) -> None:
    """Write a tuned file: `vector`, its encoded `style_image`, and the step graphs of the model `base`."""
    graphs = {name: graph for name, graph in base.graphs.items() if name != STYLE_GRAPH}
    if refinement:
        graph = trace_refinement_graph(refinement)
        graphs[REFINEMENT_GRAPH] = graph.SerializeToString()
        graphs[INT8_REFINEMENT_GRAPH] = quantize_graph(graph).SerializeToString()
    images = {"tuned": style_image}
    write_tuned_file(
        path, replace(base, builtin_vectors={"tuned": vector}, graphs=graphs, style_images=images), overwrite
    )


def _trace_graphs(module: StyleTransferModule, manifest: Manifest) -> dict[str, bytes]:
    vectors = [manifest.identity_vector] * (2 if module.spec.joins_regions else 1)
    example = list(create_example_inputs(module.spec, (128, 96), np.stack(vectors)).values())
    graphs = {STYLE_GRAPH: trace_style_graph(module)}
    for precision, dtype in (("fp32", torch.float32), ("fp16", torch.float16)):
        graphs[STEP_GRAPHS[precision]] = trace_step_graph(module.create_frame_step(dtype), example, module.spec)
    if "int8" in module.spec.precisions:
        quantized = graphs[STEP_GRAPHS["int8"]] = quantize_graph(graphs[STEP_GRAPHS["fp32"]])
        graphs[CONSTANT_STYLE_GRAPH] = make_style_constant(quantized, module.spec.color_size)
        graphs[CONSTANT_COLOR_GRAPH] = make_style_constant(quantized, 0)
    return {name: graph.SerializeToString() for name, graph in graphs.items()}
