"""The one way in which the package compiles a kernel."""

import gc
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numba
from numba.core import event
from numba.core.typing.templates import infer_global
from numba.extending import register_jitable

from companion._notice import CompilingNotice, is_ours

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets LLVM vectorise sums and fuse multiply-adds, while NaN and infinity keep their meaning.
_VECTOR_MATH = {"reassoc", "contract"}


class _PauseCollection(event.Listener):
    """The compiler makes millions of objects, and searching them for cycles would add a tenth to its time."""

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []  # a stack, because compiling a kernel compiles those it calls

    def on_start(self, compilation: event.Event) -> None:
        self._was_enabled.append(gc.isenabled())
        if is_ours(compilation):
            gc.disable()

    def on_end(self, compilation: event.Event) -> None:
        if self._was_enabled and self._was_enabled.pop():
            gc.enable()


event.register("numba:compile", NOTICE := CompilingNotice())
event.register("numba:compile", _PauseCollection())


@cache
def _sources_digest() -> str:
    """A digest of each folder that holds a kernel, since kernels also freeze the constants they read."""
    package = Path(__file__).parent
    sources = {file: file.read_bytes() for file in sorted(package.rglob("[!.]*.py"))}
    folders = {file.parent for file, source in sources.items() if __name__.encode() in source} | {package}
    included = (source for file, source in sources.items() if file.parent in folders)
    return hashlib.sha256(b"\0".join(included)).hexdigest()[:12]


def _for_kernels_only(compiled: Any) -> Callable[..., NoReturn]:
    """A stand-in that kernels take for `compiled`, which has no wrapper and so would crash Python."""

    @wraps(compiled.py_func)
    def refuse(*arguments: Any) -> NoReturn:
        raise TypeError(f"{compiled.__name__} can be called only from a kernel")

    infer_global(refuse, numba.typeof(compiled))
    return refuse


def kernel(
    *, vectorize: bool = False, inline: bool = False, allocates: bool = True, inner: bool = False
) -> Callable[[Function], Function]:
    """Compile a function on first use, without the GIL, and cache it on disk where that is possible.

    One that neither `allocates` nor returns an array counts no references, so it compiles and runs faster.
    An `inner` one can be called only by other kernels, which cache it with their own code, and that too saves
    time in compiling.
    """

    def compile_lazily(function: Function) -> Function:
        njit: Any = numba.njit  # whose annotations omit some of its options
        compiled = njit(
            nogil=True,
            error_model="numpy",
            fastmath=_VECTOR_MATH if vectorize else False,
            inline="always" if inline else "never",
            _nrt=allocates,
            no_rewrites=not allocates,  # they fuse expressions of whole arrays
            no_cpython_wrapper=inner,
            no_cfunc_wrapper=True,  # no kernel is called from C, and the wrapper is a tenth of the compiling
        )(function)
        if inner:
            return cast(Function, _for_kernels_only(compiled))
        # Numba looks only at a kernel's own file, and would keep the old code of a callee that changed.
        # It names the cache's files after the function, so the name carries the digest for a moment.
        name = function.__qualname__
        function.__qualname__ = f"{name}-{_sources_digest()}"
        with suppress(RuntimeError):  # raised when no cache folder is writable
            compiled.enable_caching()
        function.__qualname__ = name
        return cast(Function, compiled)

    return compile_lazily


def inner_kernel(function: Function) -> Function:
    """An `inner` kernel that takes its options from its caller, and is compiled again for other options."""
    return register_jitable(error_model="numpy")(function)
