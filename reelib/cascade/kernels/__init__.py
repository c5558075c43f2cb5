"""The compiled solver, integrator and filter, and the decorator that compiles them."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numba import njit
from numba.core.caching import FunctionCache

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()


class _KernelCache(FunctionCache):
    """numba's cache watches a function's own file only, though it stores the callees' code too."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(sig, codegen), _DIGEST)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except AttributeError, ImportError:  # the index names a type that has since been renamed
            self.flush()
            return None


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with numba, and keep the code until its own file or any in this folder changes."""
    dispatcher = njit(nogil=True, error_model="numpy", fastmath={"contract", "arcp"})(function)
    # numba raises this if it can write nowhere. Each process then compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)
