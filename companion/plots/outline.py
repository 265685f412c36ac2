"""Describe a figure's data in text. nbval skips images, but it compares this."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection, QuadMesh
from matplotlib.figure import Figure

from companion.plots.digits import rounded

_NEGLIGIBLE = 1e-9  # of the largest value: rounding error, which differs between processors


def _statistics(values: Any, logarithmic: bool = False) -> str:
    """The range, the mean, and a mean weighted by position, which tells a curve from its mirror image."""
    data: Any = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan).ravel()
    kept = np.isfinite(data) & (data > 0) if logarithmic else np.isfinite(data)
    data = data if kept.all() else data[kept]
    if not data.size:
        return "empty"
    data = np.log(data) if logarithmic else data
    weighted = np.arange(1.0, data.size + 1) @ data / (data.size * (data.size + 1) / 2)
    found = np.array([data.min(), data.max(), data.mean(), weighted])
    found = np.exp(found) if logarithmic else np.where(abs(found) > _NEGLIGIBLE * abs(found).max(), found, 0)
    return "{} to {}, mean {}, weighted {}".format(*(f"{rounded(each, 3):g}" for each in found))


def _shapes(ax: Axes) -> Iterator[tuple[str, Any]]:
    """The kind and the points of everything drawn on the axes."""
    for line in ax.lines:
        yield f"line {'' if str(line.get_label()).startswith('_') else line.get_label()}", line.get_xydata()
    for collection in ax.collections:
        if isinstance(collection, PathCollection):
            yield "points", collection.get_offsets()
        elif isinstance(collection, QuadMesh):
            yield "mesh", np.asarray(collection.get_coordinates()).reshape(-1, 2)
        elif paths := [np.asarray(path.vertices) for path in collection.get_paths()]:
            yield "segments" if isinstance(collection, LineCollection) else "region", np.concatenate(paths)
    if ax.patches:
        corners = [patch.get_patch_transform().transform(patch.get_path().vertices) for patch in ax.patches]
        yield "patches", np.concatenate(corners)


def outline(figure: Figure) -> str:
    """A few statistics of each thing drawn, to three digits."""
    lines = []
    for ax in figure.axes:
        lines.append(f"Axes {ax.get_title()!r}: {ax.get_ylabel()!r} against {ax.get_xlabel()!r}")
        if ax.get_label() == "<colorbar>":
            continue
        for kind, points in _shapes(ax):
            x = _statistics(points[:, 0], ax.get_xscale() == "log")
            y = _statistics(points[:, 1], ax.get_yscale() == "log")
            lines.append(f"  {kind.strip()} ({len(points)}): x {x}; y {y}")
        for coloured in (*ax.images, *ax.collections):
            if coloured.get_array() is not None:
                lines.append(f"  colours: {_statistics(coloured.get_array())}")
        lines += (f"  text {text.get_text()!r}" for text in ax.texts)
    return "\n".join(lines)
