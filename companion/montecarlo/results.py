"""Collect the pieces of a run into one labelled dataset."""

import math
from collections.abc import Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from companion._memory import room_for
from companion.montecarlo.alignment import Axes, Axis, Values, layout, realigned, require_layout, union
from companion.montecarlo.grid import Frame
from companion.montecarlo.tasks import Piece

if TYPE_CHECKING:
    import xarray as xr


class Table:
    """One array for each result, indexed by grid point and trial. No result may have one of `taken` names."""

    def __init__(self, points: int, trials: int, taken: Collection[str]) -> None:
        self._size, self._taken = f"trials={trials} at {points:,} grid point(s)", {*taken, "trial"}
        room_for(1, 9.0 * points * trials, self._size)
        self.done = np.zeros((points, trials), dtype=bool)
        self.arrays: Values = {}
        self.axes: Axes = {}
        self._layout: dict[str, Any] = {}

    def add(self, piece: Piece) -> None:
        """Take in a piece, less any trials beyond those asked for."""
        if not self.arrays:
            self._allocate(piece)
        require_layout(layout(piece.values, piece.axes), self._layout)
        count = max(min(piece.trials, self.done.shape[1] - piece.first), 0)
        rows = piece.where, slice(piece.first, piece.first + count)
        for name, values in piece.values.items():
            if piece.axes.get(name) != self.axes.get(name):
                common = union([self.axes[name], piece.axes[name]])
                self.arrays[name] = realigned(self.arrays[name], self.axes[name], common)
                values, self.axes[name] = realigned(values, piece.axes[name], common), common
            if values.dtype != self.arrays[name].dtype:  # say, 0 in one trial and 0.5 in the next
                wider = np.promote_types(values.dtype, self.arrays[name].dtype)
                self.arrays[name] = self.arrays[name].astype(wider, copy=False)
            self.arrays[name][rows] = values[:count]
        self.done[rows] = True

    def _allocate(self, piece: Piece) -> None:
        dimensions = {axis.name for axes in piece.axes.values() for axis in axes}
        if taken := [name for name in piece.values if name in self._taken | dimensions]:
            raise ValueError(f"the result {taken[0]!r} has the name of a parameter or dimension")
        if taken := sorted(dimensions & self._taken):
            raise ValueError(f"a result's dimension {taken[0]!r} has the name of a parameter or dimension")
        self._layout, self.axes = layout(piece.values, piece.axes), dict(piece.axes)
        size = sum(array[:1].nbytes for array in piece.values.values())
        room_for(1, float(self.done.size) * size, self._size)
        self.arrays = {
            name: np.zeros(self.done.shape + array.shape[1:], array.dtype)
            for name, array in piece.values.items()
        }

    def adopt_labels(self, piece: Piece) -> None:
        """Give a piece's labels to the results of its shape that have none, as those of format 1 do not."""
        for name, axes in piece.axes.items():
            if self._layout.get(name) == piece.values[name].shape[1:]:
                self.axes[name], self._layout[name] = axes, layout(piece.values, piece.axes)[name]

    def piece(self, where: int, first: int, trials: int) -> Piece:
        """Some of the trials that have been added."""
        values = {name: array[where, first : first + trials] for name, array in self.arrays.items()}
        return Piece(where, first, trials, values, self.axes)


class Results:
    """A table for each revision of the sampler that has drawn trials. Where two overlap, the older counts."""

    def __init__(self, points: int, trials: int, taken: Collection[str], revision: int) -> None:
        self._shape, self._taken, self._revision = (points, trials), taken, revision
        self.current = Table(points, trials, taken)
        self._tables = {revision: self.current}

    def table(self, revision: int) -> Table:
        """The table of one revision."""
        if revision not in self._tables:
            self._tables[revision] = Table(*self._shape, self._taken)
        return self._tables[revision]

    def count(self) -> int:
        """How many trials are finished."""
        return int(sum(share.sum() for share in self.shares().values()))

    def missing(self, where: int, block_size: int) -> Iterator[tuple[int, int]]:
        """The runs of whole blocks that are not complete at a grid point, as ranges of trials."""
        trials = self._shape[1]
        if len(self._tables) == 1 and not self.current.arrays:
            yield 0, trials
            return
        done = np.logical_or.reduce([table.done[where] for table in self._tables.values()])
        complete = np.logical_and.reduceat(done, np.arange(0, trials, block_size))
        edges = np.flatnonzero(np.diff(complete, prepend=True, append=True)) * block_size
        for first, stop in edges.reshape(-1, 2).tolist():
            yield first, min(stop, trials)

    def shares(self) -> dict[int, NDArray[np.bool_]]:
        """The trials that each revision contributes."""
        shares, free = {}, np.ones(self._shape, bool)
        for revision, table in sorted(self._tables.items()):
            if (share := table.done & free).any():
                shares[revision], free = share, free & ~share
        return shares

    def _merged(self, name: str, shares: dict[int, NDArray[np.bool_]]) -> NDArray[Any]:
        """One result from all revisions, with NaN where none has it."""
        arrays = {
            each: self._tables[each].arrays[name] for each in shares if name in self._tables[each].arrays
        }
        merged, *others = arrays.values()
        whole = sum(np.count_nonzero(shares[each]) for each in arrays) == math.prod(self._shape)
        if others or not whole:
            kind = np.result_type(*arrays.values())
            merged = np.full(
                merged.shape, 0 if whole else np.nan, kind if whole or kind.kind == "f" else float
            )
            for revision, array in arrays.items():
                merged[shares[revision]] = array[shares[revision]]
        return merged

    def dataset(self, frame: Frame, attributes: dict[str, Any]) -> "xr.Dataset":
        """The swept parameters in the caller's order, then a result's own axes, then `trial`."""
        import xarray as xr  # here, so that worker processes start without it

        shares, trials = self.shares(), self._shape[1]
        outer = {name: frame.dimensions[name] for name in frame.outer} | {"trial": trials}
        inner = {
            name: frame.dimensions[name] for name in frame.inner if name in frame.dimensions.keys() - outer
        }
        labels = self.current.axes
        common = {
            axis.name: union(
                [(each,) for axes in labels.values() for each in axes if each.name == axis.name]
            )[0]
            for axes in labels.values()
            for axis in axes
        }
        variable = partial(xr.Variable, fastpath=True)  # to inspect plain arrays, xarray would import Dask
        variables = {}
        for name in dict.fromkeys(name for each in shares for name in self._tables[each].arrays):
            array = self._merged(name, shares)
            own = tuple(Axis(f"{name}_dim_{k}", None) for k in range(array.ndim - 2 - len(frame.inner)))
            if name in labels:  # results that share a dimension share its labels
                own = tuple(common[axis.name] for axis in labels[name])
                array = realigned(array, labels[name], own)
            names = [axis.name for axis in own]
            array = array.reshape(*outer.values(), *inner.values(), *array.shape[array.ndim - len(own) :])
            stored, shown = [*outer, *inner, *names], [*frame.dimensions, *names, "trial"]
            variables[name] = variable(shown, array.transpose([stored.index(each) for each in shown]))
        coordinates = frame.coordinates | {"trial": (["trial"], np.arange(trials))}
        coordinates |= {name: ([name], axis.coordinate()) for name, axis in common.items() if axis.labels}
        if len(shares) > 1:
            drawn_by = np.sum([revision * share for revision, share in shares.items()], axis=0)
            coordinates["revision"] = list(outer), drawn_by.reshape(*outer.values())
        elif shares.keys() - {self._revision}:
            attributes = attributes | {"revision": next(iter(shares))}
        return xr.Dataset(
            variables,
            coords={name: variable(*coordinate) for name, coordinate in coordinates.items()},
            attrs=frame.attributes | attributes,
        )
