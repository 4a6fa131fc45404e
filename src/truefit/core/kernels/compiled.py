"""How a Python function becomes a cached, thread-friendly machine-code kernel."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _kernels_digest() -> str:
    digest = 0
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest = zlib.crc32(path.read_bytes(), digest)
    return f"{digest:08x}"


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load its whole compiler, which is a third of a small command's time.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run time, not this one its answer
            super().save_overload(signature, compiled)


def _compile(function: Function, **options: bool) -> Function:
    # numba watches only a kernel's own file. With the digest in the cache's name, an edit to the
    # arithmetic that it inlines cannot leave stale code behind.
    function.__qualname__ += "_" + _kernels_digest()
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # Without this, each constant that another kernel passes would compile one more copy.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(numba.types.unliteral, args)), kws)
    with suppress(RuntimeError):  # no folder can be written: compile in each process
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile on first call. Never with fastmath, which would delete the error-free sums."""
    return _compile(function)


def routine(function: Function) -> Function:
    """A kernel that only other kernels call, and so is quicker to compile."""
    return _compile(function, no_cpython_wrapper=True)


def leaf(function: Function) -> Function:
    """A routine that allocates nothing and returns no array, and so needs no reference counts."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False)
