"""A batch of trials of `simulate`: every width and every ridge, on one draw of data and neurons for each.

Every array has one member for each trial along its first axis, so small trials share the cost of each call.
A width goes down three routes until one gives it accurately: `MixedStream`, `GramStream`, `OrthogonalStream`.
A trial's route, and so its result, never depends on the other trials of its batch.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from companion._checks import Floats
from companion._memory import fits_in_memory
from companion._threads import checkpoint
from companion.relu import mixed
from companion.relu.activations import as_activation
from companion.relu.approximation import POINTS_PER_NEURON, BestNetworks
from companion.relu.devices import Array, Device, Mask
from companion.relu.draws import Draws
from companion.relu.fits import Fit, fits_from_kernel
from companion.relu.limit import is_planar, planar_fits, process_biases
from companion.relu.memory import orthogonal_bytes
from companion.relu.mixed import MixedStream, RoundedFit
from companion.relu.sample import TEST, TRAIN, Sample, Setting, evaluate
from companion.relu.streaming import GramStream, OrthogonalStream, Stream

_MEASURES = ("variance", "bias", "paper_bias", "misspecification")


class Measured(NamedTuple):
    """The `_MEASURES` at one width, by trial and ridge. They hold for the trials in `serves`."""

    width: float
    measures: Array
    rank: NDArray[np.int64]
    serves: Mask


def run_trials(setting: Setting, device: Device, draws: Draws) -> dict[str, NDArray[Any]]:
    """Each result, by trial, width and ridge."""
    widths, everyone = np.array(setting.widths, dtype=float), Batch(setting, device, draws)
    shape = len(draws), len(widths), len(setting.ridges)
    measures, rank = np.empty((len(_MEASURES), *shape)), np.empty(shape, dtype=np.int64)
    waiting = np.ones(shape[:2], dtype=bool)

    def batch_of(trials: list[int]) -> Batch:
        return everyone if len(trials) == len(draws) else Batch(setting, device, draws.of(trials))

    def record(trials: list[int], outcomes: Iterator[Measured]) -> None:
        for outcome in outcomes:
            served, place = np.array(trials)[outcome.serves], setting.widths.index(outcome.width)
            measures[:, served, place] = device.to_host(outcome.measures)[:, outcome.serves]
            rank[served, place], waiting[served, place] = outcome.rank[outcome.serves, None], False

    finite = widths < math.inf
    wide = finite & (widths > setting.n)
    routes: list[tuple[type[Stream], Mask]] = [(GramStream, wide), (OrthogonalStream, finite)]
    if mixed.pays(setting, everyone.activation):
        routes.insert(0, (MixedStream, finite & (widths >= mixed.NEURONS_PER_POINT * setting.n)))
    for kind, eligible in routes:
        for trials, wanted in _alike(waiting & eligible):
            record(trials, batch_of(trials).sweep(kind, sorted(map(int, widths[wanted]))))
    if math.inf in setting.widths:
        planar = is_planar(setting, everyone.sample)
        for trial in np.flatnonzero(planar).tolist():
            record([trial], batch_of([trial]).kernel_limit(planar=True))
        if others := np.flatnonzero(~planar).tolist():
            record(others, batch_of(others).kernel_limit(planar=False))

    results = dict(zip(_MEASURES, measures, strict=True))
    variance, bias = setting.label_noise**2 * results.pop("variance"), results.pop("bias")
    interpolates = (rank == setting.n) & (np.array(setting.ridges) == 0)
    totals = {"variance": variance, "bias": bias, "excess_risk": bias + variance}
    return totals | results | {"rank": rank, "interpolates": interpolates}


def _alike(wanted: Mask) -> list[tuple[list[int], Mask]]:
    """The trials that want any widths, in groups that want the same ones."""
    if (wanted == wanted[0]).all():
        return [(list(range(len(wanted))), wanted[0])] if wanted[0].any() else []
    groups = defaultdict(list)
    for trial in np.flatnonzero(wanted.any(axis=1)).tolist():
        groups[wanted[trial].tobytes()].append(trial)
    return [(trials, wanted[trials[0]]) for trials in groups.values()]


class Batch:
    """Trials that take the same route."""

    def __init__(self, setting: Setting, device: Device, draws: Draws) -> None:
        self.setting, self.device, self.draws = setting, device, draws
        self.sample = Sample.draw(setting, draws)
        self.points = [device.xp.asarray(each) for each in self.sample.points]
        self.activation = as_activation(setting.activation)

    def sweep(self, kind: type[Stream], widths: list[int]) -> Iterator[Measured]:
        """These ascending widths, in one pass over the neurons."""
        setting, xp = self.setting, self.device.xp
        if kind is OrthogonalStream and widths[-1] > setting.n:
            fits_in_memory(
                orthogonal_bytes(setting, widths[-1]), f"n={setting.n} with ill-conditioned features"
            )
        points = self.points[: None if setting.target is None else 2]
        stream = kind(self.device, self.activation, points, widths[-1])
        if isinstance(stream, MixedStream) and not stream.promising.any():
            return
        next_neurons = self.draws.neurons(setting.model.d)
        for width in widths:
            for tiles_left in range(math.ceil((width - stream.width) / stream.tile), 0, -1):
                checkpoint()
                # A GPU is still at work on the last tile while the host draws this one.
                stream.absorb(*map(xp.asarray, next_neurons((width - stream.width) // tiles_left)))
            fits = stream.fits(tuple(ridge * width for ridge in setting.ridges))
            yield from map(partial(self._at_finite_width, stream), fits)

    def kernel_limit(self, *, planar: bool) -> Iterator[Measured]:
        device, setting, kernel = self.device, self.setting, self.activation.kernel
        assert kernel is not None
        cross = kernel.matrix(device, self.points[TEST], self.points[TRAIN])
        if planar:
            fits = planar_fits(device, self.activation, setting, self.sample)
        else:
            fits = fits_from_kernel(device, kernel.matrix(device, self.points[TRAIN]), cross, setting.ridges)
        for fit in fits:
            if setting.target is None:
                diagonalised = not planar and fit.basis is not None  # then the loadings are `cross`, rotated
                rotated = fit.loadings if diagonalised else fit.in_basis(cross)
                biases = process_biases(kernel, setting, self.sample, self.points, fit, rotated)
                measures = self._with_teacher(fit, biases, setting.teacher_scale**2)
            else:
                measures = self._with_target(fit, self._target_values, None)
            yield Measured(math.inf, measures, fit.rank, fit.serves)

    def _at_finite_width(self, stream: Stream, fit: Fit) -> Measured:
        setting, sample, width, xp = self.setting, self.sample, stream.width, self.device.xp
        best, factor = None, setting.teacher_scale**2 / width if setting.target is None else 1.0
        if setting.target is not None and width * POINTS_PER_NEURON <= setting.reference_points:
            best = self._best_networks.values(width, self.points)

        def measure(fit: Fit, truth: Sequence[Array], best: Sequence[Array] | None) -> Array:
            if setting.target is not None:
                return self._with_target(fit, truth, best)
            bias = fit.error(truth[sample.labelled], truth[sample.judged])
            biases = [bias, fit.error(truth[TRAIN], truth[TEST])]
            return self._with_teacher(fit, biases, factor)

        truth = stream.teacher_values() if setting.target is None else self._target_values
        measures = measure(fit, truth, best)
        size = sum(xp.mean(truth[which] ** 2, axis=1) for which in (sample.labelled, sample.judged))
        serves = fit.resolves(measures[1:3, ...], factor * size)  # the two biases
        if isinstance(fit, RoundedFit):  # the same formulas, applied to the errors, give their mean squares
            exact = xp.zeros_like(fit.teacher_errors)
            errors = measure(
                fit.errors,
                self._at_controls(truth, fit.teacher_errors if setting.target is None else exact),
                best and self._at_controls(best, exact),
            )
            serves = serves & mixed.within_tolerance(self.device, measures, errors)
        return Measured(width, measures, fit.rank, serves)

    def _at_controls(self, values: Sequence[Array], errors: Array) -> list[Array]:
        """A function's values at the training points, and in place of those at test points their errors."""
        replaced = {self.sample.judged: self.device.xp.zeros_like(errors), TEST: errors}
        return [replaced.get(which, each) for which, each in enumerate(values)]

    def _with_teacher(self, fit: Fit, biases: list[Array], factor: float) -> Array:
        """The measures when the true function is a network, so that nothing is misspecified."""
        xp = self.device.xp
        return xp.stack([fit.variance(), *(factor * bias for bias in biases), xp.zeros_like(biases[0])])

    def _with_target(self, fit: Fit, truth: Sequence[Array], best: Sequence[Array] | None) -> Array:
        """The measures, given the values of the target and of the best network at each set of points."""
        xp, labelled, judged = self.device.xp, self.sample.labelled, self.sample.judged
        bias = fit.error(truth[labelled], truth[judged])
        if best is None:
            return xp.stack([fit.variance(), bias, bias * math.nan, bias * math.nan])
        leaked = fit.error(truth[labelled] - best[labelled], xp.zeros_like(truth[judged]))
        missed = xp.mean((truth[judged] - best[judged]) ** 2, axis=1, keepdims=True)
        return xp.stack([fit.variance(), bias, fit.error(best[TRAIN], best[TEST]), leaked + missed])

    def _target_at(self, points: Floats) -> Array:
        assert self.setting.target is not None
        return self.device.xp.asarray(np.array([evaluate(self.setting.target, each) for each in points]))

    @cached_property
    def _target_values(self) -> list[Array]:
        """The target at each set of points, or None where it is not needed."""
        needed = self.sample.labelled, self.sample.judged
        return [
            self._target_at(points) if which in needed else None
            for which, points in enumerate(self.sample.points)
        ]

    @cached_property
    def _best_networks(self) -> BestNetworks:
        setting, xp = self.setting, self.device.xp
        widest = int(max(s for s in setting.widths if s * POINTS_PER_NEURON <= setting.reference_points))
        weights = self.draws.neurons(setting.model.d)(widest).weights
        reference = self.draws.inputs("reference", setting.model, setting.reference_points)
        return BestNetworks(
            self.device,
            self.activation,
            xp.asarray(weights),
            xp.asarray(reference),
            self._target_at(reference),
        )
