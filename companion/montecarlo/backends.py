"""Where tasks run: in the caller, in threads, in local processes or on the user's executor."""

import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import loky
import psutil

from companion import __version__
from companion._terminal import warn_caller
from companion._threads import crew_of, single_blas_thread
from companion.montecarlo.shipping import Shipment, perform_shipped
from companion.montecarlo.source import users_modules
from companion.montecarlo.tasks import TASK_SECONDS, Job, Outcome, Span, UsersJob

_SMALL_JOB_BYTES = 2**15
_EMPTY_CLUSTER_SECONDS = 60
_LONGEST_WAIT = "6h"  # for a cluster without workers: new jobs may sit in a queue for hours
_IDLE_WORKER_SECONDS = 120
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"

_idle_pool: dict[object, Any] = {}


class Backend(NamedTuple):
    """`submit` starts a task, `workers` says how many can run now, and each may have `depth` in flight.

    A task of less than `shortest` seconds is not worth its delivery. A backend that `may_grow` adds
    workers when it sees work waiting. One that is `apart` is known to run nothing in the caller's process.
    """

    submit: Callable[[list[Span]], Future[Outcome]]
    workers: Callable[[], int]
    shortest: float = 0.001
    depth: int = 2
    may_grow: bool = False
    in_caller: bool = False
    apart: bool = False
    shipment: Shipment | None = None
    cancel: Callable[[Future[Outcome]], object] = lambda future: future.cancel()


@lru_cache(maxsize=1)
def available_cores() -> int:
    """The cores that this process may use, container limits included."""
    return loky.cpu_count()


def _in_caller(job: Job) -> Backend:
    def submit(task: list[Span]) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(job(task))
        return future

    return Backend(submit, lambda: 1, depth=1, in_caller=True)


@contextmanager
def _in_threads(job: Job, cores: int, at_once: int) -> Iterator[Backend]:
    pool = ThreadPoolExecutor(at_once)
    running: set[Future[Outcome]] = set()

    def submit(task: list[Span]) -> Future[Outcome]:
        future = pool.submit(crew.work, job, task)
        running.add(future)
        future.add_done_callback(running.discard)
        return future

    with single_blas_thread:
        try:
            with crew_of(cores) as crew:
                yield Backend(submit, lambda: at_once)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            wait(running.copy(), timeout=TASK_SECONDS)


def _on_executor(shipment: Shipment, executor: Executor, workers: Callable[[], int]) -> Backend:
    """A small job goes with every task. A large one goes with the first few, and again if it is missed."""
    wanted = threading.Semaphore(workers())
    carriers: set[Future[Outcome]] = set()
    perform = partial(perform_shipped, companion_version=__version__)  # by name, which 0.1.0's refusal shows

    def note_miss(future: Future[Outcome]) -> None:
        carriers.discard(future)
        missed = not future.cancelled() and future.exception() is None and not future.result().pieces
        if missed and len(carriers) < workers():
            wanted.release()

    def submit(task: list[Span]) -> Future[Outcome]:
        attach = len(shipment.job) < _SMALL_JOB_BYTES or wanted.acquire(blocking=False)
        job = shipment.job if attach else None
        future = executor.submit(perform, shipment.name, job, shipment.pack(task))
        if attach:
            carriers.add(future)
        future.add_done_callback(note_miss)
        return future

    return Backend(submit, workers, shortest=0.004, shipment=shipment)


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _take_pool(circumstances: object) -> Any:
    """The last call's workers, if they suit this one and are alive."""
    pool = _idle_pool.pop(circumstances, None)
    _idle_pool.clear()
    if pool is not None:
        with suppress(BrokenExecutor):
            pool.submit(int)
            return pool
    return None


def _new_pool(workers: int) -> Any:
    return loky.ProcessPoolExecutor(
        workers,
        timeout=_IDLE_WORKER_SECONDS,
        initializer=_start_worker,
        initargs=(os.getpid(),),
        env=_ONE_THREAD,
    )


def in_new_processes(shipment: Shipment, task: list[Span], copies: int) -> list[Outcome]:
    """The outcomes of one task in several processes that have run nothing before."""
    pools = [_new_pool(1) for _ in range(copies)]
    try:
        futures = [_on_executor(shipment, pool, lambda: 1).submit(task) for pool in pools]
        return [future.result() for future in futures]
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _circumstances() -> object:
    """What a worker takes from this process when it starts, or reads from the user's files."""
    files = (getattr(module, "__file__", None) or "" for module in users_modules())
    edits = frozenset((file, os.path.getmtime(file)) for file in files if os.path.exists(file))
    return os.getpid(), os.getcwd(), tuple(sys.path), frozenset(os.environ.items()), edits


@contextmanager
def _in_processes(shipment: Shipment, workers: int) -> Iterator[Backend]:
    circumstances = workers, _circumstances()
    warm = _take_pool(circumstances)
    pool = warm or _new_pool(workers)
    try:
        if not warm:
            pool.submit(int).result()  # so that the time to start is not taken for that of a slow trial
        # Killing the workers ends every task, and loky fails to kill them if one has been cancelled.
        yield _on_executor(shipment, pool, lambda: workers)._replace(cancel=lambda future: None, apart=True)
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    if multiprocessing.parent_process() is None:
        _idle_pool[circumstances] = pool
    else:  # a child process waits for its own children at exit
        pool.shutdown()


class _ClusterSize:
    """A Dask cluster's threads, asked for again every two seconds, since workers come and go."""

    def __init__(self, client: Any) -> None:
        import dask

        self._client, self._warned = client, False
        self._patience = dask.config.get("companion.no-workers-timeout", _LONGEST_WAIT)
        self._longest_wait = dask.utils.parse_timedelta(self._patience)
        self.threads = 0
        self._asked = -math.inf
        self._staffed = time.monotonic()

    def __call__(self) -> int:
        if (now := time.monotonic()) - self._asked > 2:
            try:
                self._asked, self.threads = now, sum(self._client.nthreads().values())
            except (OSError, RuntimeError, AttributeError) as error:  # by how far the client has closed
                raise ConnectionError("the Dask client is closed, or its scheduler was lost") from error
            if self.threads:
                self._staffed, self._warned = now, False
            elif now - self._staffed > self._longest_wait:
                raise ConnectionError(
                    f"the cluster has had no workers for {self._patience}, so its jobs may have expired. "
                    "To wait longer, raise 'companion.no-workers-timeout' in Dask's configuration"
                )
            elif now - self._staffed > _EMPTY_CLUSTER_SECONDS and not self._warned:
                self._warned = True
                warn_caller(
                    f"the cluster has no workers, and the run will wait {self._patience} for some. If its "
                    "jobs have expired, start new ones, or interrupt the run and resume it from its store"
                )
        return max(self.threads, 2)


def check_executor(executor: Any) -> None:
    """Refuse anything that cannot run tasks."""
    if executor is not None and not isinstance(executor, Executor) and not hasattr(executor, "get_executor"):
        raise TypeError(f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}")


def open_backend(
    job: Job, parameters: Any, *, threads: int, workers: int, executor: Any
) -> AbstractContextManager[Backend]:
    """The right backend for a run. `threads` is how many blocks can run at once in this process, if any."""
    if isinstance(executor, Executor):
        return nullcontext(_on_executor(Shipment(job, parameters), executor, lambda: workers))
    if executor is not None:
        size = _ClusterSize(executor)
        job = job.always_seeding() if isinstance(job, UsersJob) else job  # Dask itself draws from `random`
        backend = _on_executor(Shipment(job, parameters), executor.get_executor(pure=False), size)
        return nullcontext(backend._replace(shortest=0.03, may_grow=True))
    if threads:
        return _in_threads(job, workers, threads)
    if workers == 1 or multiprocessing.current_process().daemon:  # a daemon may not start processes
        return nullcontext(_in_caller(job))
    return _in_processes(Shipment(job, parameters), workers)
