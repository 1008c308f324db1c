"""Opening a model directory or a tuned file on the backend that the options select."""

from dataclasses import replace

from brushcam.backends.devices import RuntimeOptions
from brushcam.backends.onnx_model import OnnxModel
from brushcam.backends.refinement import RefinedModel
from brushcam.core.errors import BrushcamError, require_extra, wrap_errors
from brushcam.core.files import PathLike
from brushcam.models.directory import read_manifest, resolve_model_directory
from brushcam.models.manifest import REFINEMENT_GRAPH, Manifest
from brushcam.models.protocol import StyleModel


def describe_model(model: PathLike) -> Manifest:
    """Return the manifest of a bundled model's name or a directory. One that holds only weights needs torch."""
    if manifest := read_manifest(model):
        return manifest
    with require_extra("torch", f"the model {model}"):
        from brushcam.networks.loading import load_weights
    return load_weights(model).create_manifest(resolve_model_directory(model))


def open_model(model: PathLike | StyleModel, options: RuntimeOptions) -> StyleModel:
    """Open a bundled model's name or a directory. Raises `BrushcamError` if it cannot run as `options` ask.

    A model that is already open is returned as it is.
    """
    if isinstance(model, StyleModel):
        return model
    manifest, backend = read_manifest(model), options.resolve_backend()
    if backend == "onnx" or (backend == "auto" and manifest):
        return OnnxModel(manifest or describe_model(model), options)
    with require_extra("torch", "the torch backend" if manifest else f"the model {model}"):
        from brushcam.backends.torch_model import TorchModel
    return TorchModel(resolve_model_directory(model), options)


def open_tuned_model(manifest: Manifest, base_model: StyleModel, options: RuntimeOptions) -> StyleModel:
    """Return the model that runs a tuned file's vector: `base_model` if that is the one it was tuned on."""
    has_refinement = REFINEMENT_GRAPH in manifest.graphs
    if manifest.model_id == base_model.manifest.model_id and not has_refinement:
        return base_model
    if base_model.runtime.backend == "onnx":
        options = replace(options, device=base_model.runtime.device)  # type: ignore[arg-type]
    else:  # a tuned file holds only ONNX graphs, so torch's devices and precisions do not apply
        options = RuntimeOptions("cpu" if options.device == "cpu" else "auto", threads=options.threads)
    with wrap_errors(str(manifest.path), BrushcamError):
        model = OnnxModel(manifest, options)
        return RefinedModel(model) if has_refinement else model
