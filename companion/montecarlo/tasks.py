"""The work that one worker does at a time."""

import os
import pickle
import platform
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from companion._memory import reuse_freed_memory
from companion._threads import checkpoint, single_blas_thread
from companion.montecarlo.alignment import Axes, Labelled, Values, join, layout, require_layout
from companion.montecarlo.generators import global_state, seed_globals
from companion.montecarlo.streams import stream
from companion.montecarlo.study import Point

Block = Callable[..., Mapping[str, Any]]

TASK_SECONDS = 0.25  # long enough to hide a scheduler's delay, short enough for progress and Ctrl-C
_MAX_RESULT_BYTES = 2**23


class TrialError(RuntimeError):
    """A trial raised an exception. `point`, `trial` and `seed` are what `replay` needs to run it alone."""

    def __init__(self, message: str, point: Point, trial: int, seed: int) -> None:
        super().__init__(message)
        self.point, self.trial, self.seed = point, trial, seed

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.point, self.trial, self.seed), self.__dict__


class Span(NamedTuple):
    """Trials `first` to `stop` at the grid point numbered `where`. It starts on a block's boundary."""

    where: int
    point: Point
    key: NDArray[np.uint32]
    block_size: int
    first: int
    stop: int

    @property
    def blocks(self) -> int:
        return -((self.first - self.stop) // self.block_size)


class Piece(NamedTuple):
    """The results of `trials` trials from `first` on, at the grid point numbered `where`."""

    where: int
    first: int
    trials: int
    values: Values
    axes: Axes


class Failure(NamedTuple):
    """An exception in a block. `cause` is None if it was raised in another process."""

    where: int
    trial: int
    summary: str
    trace: str
    cause: Exception | None


def this_process() -> tuple[str, int]:
    """The machine's name and the process's number."""
    return platform.node(), os.getpid()


@dataclass
class Outcome:
    """What a task finished, in the order of its spans."""

    pieces: list[Piece] = field(default_factory=list)
    failure: Failure | None = None
    seconds: float = 0.0
    process: tuple[str, int] = field(default_factory=this_process)


def perform(block: Block, spans: list[Span]) -> Outcome:
    """Run blocks in order until the spans, the time or the room for results run out. At least one runs."""
    return _perform(block, spans, lambda key, trial: None)


def _perform(block: Block, spans: list[Span], prepare: Callable[[NDArray[np.uint32], int], None]) -> Outcome:
    outcome = Outcome()
    reuse_freed_memory()
    with single_blas_thread:
        start, room = time.perf_counter(), _MAX_RESULT_BYTES
        for span in spans:
            batches: list[Values] = []
            labels: list[Axes] = []
            trial, full = span.first, False
            try:
                while trial < span.stop and not full:
                    checkpoint()
                    count = min(span.block_size, span.stop - trial)
                    prepare(span.key, trial)
                    returned = block(stream(span.key, trial // span.block_size), count, **span.point)
                    values, axes = {}, {}
                    for name, value in returned.items():
                        if type(value) is Labelled:
                            value, axes[name] = value
                        values[name] = np.asarray(value)
                    if not batches:
                        expected, size = layout(values, axes), sum(array.nbytes for array in values.values())
                    require_layout(layout(values, axes), expected)
                    batches.append(values)
                    labels.append(axes)
                    trial, room = trial + count, room - size
                    full = room < 0 or time.perf_counter() - start > TASK_SECONDS
            except Exception as error:
                summary = f"{type(error).__name__}: {error}"
                outcome.failure = Failure(span.where, trial, summary, traceback.format_exc(), error)
            if batches:
                outcome.pieces.append(
                    Piece(span.where, span.first, trial - span.first, *join(batches, labels))
                )
            if full or outcome.failure:
                break
        outcome.seconds = time.perf_counter() - start
    return outcome


class UsersJob:
    """Performs the user's own trials, each with its own stream for NumPy's and Python's global generators.

    Seeding those takes longer than a quick trial does. So once a first trial has left them alone, tasks run
    without it, and a task during which they turn out to have been used is run again. The threads of a process
    share them, and so take turns if the results depend on them.
    """

    def __init__(self, block: Block, always: bool = False) -> None:
        self._block, self._always = block, always
        self._seeding: bool | None = always or None
        self._taking_turns: bool | None = None
        self._turn = threading.Lock()
        self._threads: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._block, self._always)

    def always_seeding(self) -> "UsersJob":
        """For workers in which other threads use the generators, so that a task without seeds is wasted."""
        return UsersJob(self._block, always=True)

    def __call__(self, spans: list[Span]) -> Outcome:
        self._threads.add(threading.get_ident())
        first = spans[0]._replace(stop=spans[0].first + 1)
        if self._seeding is None:
            with self._turn:
                if self._seeding is None:
                    seed_globals(first.key, first.first)
                    return self._watch([first])
        if not self._seeding:
            outcome = self._watch(spans)
            if not self._seeding:
                return outcome
        if self._taking_turns is None and len(self._threads) > 1:
            with self._turn:
                if self._taking_turns is None:
                    self._taking_turns = self._depends_on_globals(first)
        with nullcontext() if self._taking_turns is False else self._turn:
            return _perform(self._block, spans, seed_globals)

    def _watch(self, spans: list[Span]) -> Outcome:
        before = global_state()
        outcome = perform(self._block, spans)
        self._seeding = global_state() != before or bool(self._seeding)
        return outcome

    def _depends_on_globals(self, span: Span) -> bool:
        """Their use proves nothing, since Dask's own threads draw from Python's."""
        results = [[piece.values for piece in perform(self._block, [span]).pieces] for _ in range(2)]
        return pickle.dumps(results[0]) != pickle.dumps(results[1])


Job = Callable[[list[Span]], Outcome]
