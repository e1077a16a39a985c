"""How numerical kernels are compiled."""

import contextlib
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, serialize

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough to vectorise sums. NaN and infinity keep their meaning, but np.isfinite folds to True: compare with np.inf.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class _WithChecksum(caching.CompileResultCacheImpl):
    """Damaged machine code would crash the process. zlib, which here does not compress, notices first."""

    def reduce(self, result: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(result)), level=0)

    def rebuild(self, context: Any, payload: bytes) -> Any:
        return super().rebuild(context, serialize.loads(zlib.decompress(payload)))


class _Cache(caching.FunctionCache):
    """Numba's cache, in which a full disk or a damaged file costs only a compilation."""

    _impl_class = _WithChecksum

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba watches only the kernel's own file. Code compiled from other versions of the rest can crash."""
        return *super()._index_key(signature, codegen), _shared_code_checksum()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, SciPy's LAPACK included, which takes half a second."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    @contextlib.contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()  # the index may be the damaged file, or name one that was not written


@cache
def _shared_code_checksum() -> int:
    package = Path(__file__).parent.parent
    files = [package / "core/compiled.py", package / "core/lanes.py", *sorted(package.glob("solvers/*.py"))]
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk wherever Numba finds a writable folder.

    A kernel makes no array, and so needs none of Numba's memory management, which is slow to compile and to load.
    """
    options: dict[str, Any] = {"no_cfunc_wrapper": True, "_nrt": False}
    compiled: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options)(function)
    # Numba tries the install folder, then the user's cache; with both read-only, every run compiles.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(Function, compiled)
