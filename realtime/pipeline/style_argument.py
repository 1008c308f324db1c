"""The `style` and `**options` arguments of `stylize_image` and `stylize_video`."""

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.times import Time
from brushcam.engine.stylizer import Stylizer, StylizerOptions, TimelineSource
from brushcam.styles.cache import StyleSources


def resolve_stylizer(
    style: Stylizer | StyleSources,
    options: StylizerOptions,
    timeline: TimelineSource | None = None,
    fade: Time | None = None,
    bpm: float | None = None,
    first_beat: Time | None = None,
) -> Stylizer:
    """Return `style` reset to a new stream if it is a `Stylizer`, or else a new one with `options` and `timeline`."""
    for name, value in options.items():
        argument, names = f"{name}={value!r:.60}", ", ".join(sorted(StylizerOptions.__optional_keys__))
        if name not in StylizerOptions.__optional_keys__:
            raise InvalidArgumentError(f"unknown keyword {argument}: the options of a Stylizer are {names}", name)
        if isinstance(style, Stylizer):
            raise InvalidArgumentError(f"{argument} cannot be given with a Stylizer: set it on the Stylizer", name)
    if not isinstance(style, Stylizer):
        stylizer = Stylizer(style, **options)
        stylizer.set_timeline([] if timeline is None else timeline, fade, bpm, first_beat)
        return stylizer
    if timeline is not None:
        raise InvalidArgumentError("timeline cannot be given with a Stylizer: call its set_timeline", "timeline")
    style.reset()
    style.timeline.set_grid(style.timeline.grid.replace_tempo(bpm, first_beat))
    return style
