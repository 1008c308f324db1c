"""Frame rates as a bar chart."""

from math import ceil, floor, log10

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from brushcam.benchmarks import Row


def plot_frame_rates(rows: list[Row], title: str) -> np.ndarray:
    """Return an HxWx3 uint8 chart of the speed table. The axis is logarithmic, as candidates differ a hundredfold."""
    names, sizes = (list(dict.fromkeys(row[key] for row in rows)) for key in ("stylizer", "frame"))
    positions = [index + sizes.index(row["frame"]) for index, row in enumerate(rows)]  # with a gap between sizes
    figure = Figure((11, 1.2 + 0.28 * (len(rows) + len(sizes))), layout="constrained")
    figure.suptitle(title, fontsize="medium", parse_math=False)
    axes = figure.subplots()
    frame_rates = [row["fps"] for row in rows]
    colors = [f"C{names.index(row['stylizer'])}" for row in rows]
    axes.bar_label(axes.barh(positions, frame_rates, color=colors, log=True), padding=4)
    axes.set_yticks(positions, [f"{row['stylizer']}, {row['frame']}" for row in rows], parse_math=False)
    axes.set_xlabel("frames per second")
    axes.set_xlim(10 ** floor(log10(min(frame_rates)) - 0.1), 10 ** ceil(log10(max(frame_rates)) + 0.1))
    axes.invert_yaxis()
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
