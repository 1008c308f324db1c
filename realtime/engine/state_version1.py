"""Upgrading the JSON tree of a version 1 stream state, which stored fields by position."""

from typing import Any

# The fields named _ served deferred updates, a GPU's own flow, and one noise offset for the whole frame.
_FIELD_NAMES = {
    "StreamState": "timestamp letterbox areas outputs person",
    "AreaState": "exposure temporal inference _",
    "TemporalState": "size thumbnail regions _ accumulated_decay changed_frame_count _ _ _",
    "RegionSummary": "weights match_color fraction mask",
    "ExposureState": "tile_means highlight_level reference_highlight reference_mean stable_mean stable_seconds",
    "Letterbox": "frame_shape active_area insets captions black_level",
    "PersonState": "timestamp thumbnail probabilities correction matte",
    "InferenceState": "statistics colors",
    "ColorState": "moments reencodings",
    "Reencoding": "current_vector latest_vector scene_statistics",
}


def upgrade_state(node: Any) -> Any:
    _, state = upgraded = _name_fields(node)
    outputs = {str(key): output for _, (key, output) in state.pop("outputs")[1]}
    for _, (key, (_, area)) in state["areas"][1]:
        images = ["tuple", [outputs[str(key)]] if str(key) in outputs else []]
        render = {"inference": area.pop("inference"), "stylized": images, "smoothed": images}
        area["render"] = ["RenderState", render]
    return upgraded


def _name_fields(node: Any) -> Any:
    if not isinstance(node, list) or node[0] == "array":
        return node
    type_name, content = node
    if type_name not in _FIELD_NAMES:
        return [type_name, [_name_fields(item) for item in content]]
    items = zip(_FIELD_NAMES[type_name].split(), content, strict=True)
    return [type_name, {name: _name_fields(item) for name, item in items if name != "_"}]
