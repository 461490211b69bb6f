"""Building blocks of the numba kernels: ragged arrays, and processor instructions."""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

# For kernels that allocate nothing. Without reference counting, slices and arguments are free.
compile_without_allocation = numba.njit(cache=True, nogil=True, _nrt=False, error_model="numpy")
_CACHE_LINE_BYTES = 64


class RaggedArray[Item: np.generic](NamedTuple):
    """Lists of different lengths: list i is `items[starts[i] : starts[i + 1]]`."""

    starts: NDArray[np.int64]
    items: NDArray[Item]

    def concatenate_groups(self, groups: NDArray[np.int64]) -> RaggedArray[Item]:
        """Return a list for each row of `groups`: the concatenation of the lists that it names."""
        sizes = np.diff(self.starts)[groups].sum(axis=1)
        starts = np.cumulative_sum(sizes, include_initial=True)
        items = np.empty(starts[-1], self.items.dtype)
        _copy_lists(self.starts, self.items, groups.ravel(), items)
        return RaggedArray(starts, items)


@compile_without_allocation  # type: ignore[untyped-decorator]
def _copy_lists(
    starts: NDArray[np.int64], items: NDArray[Any], indices: NDArray[np.int64], out: NDArray[Any]
) -> None:
    end = np.uint64(0)
    for position, index in enumerate(indices):
        prefetch(starts, indices[min(position + 32, len(indices) - 1)])
        prefetch(items, starts[indices[min(position + 16, len(indices) - 1)]])
        for item in items[starts[index] : starts[index + 1]]:
            out[end] = item
            end += np.uint64(1)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]` into the cache, so that several cache misses overlap."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        # A read, into all cache levels, of data.
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.intp), generate


@compile_without_allocation  # type: ignore[untyped-decorator]
def prefetch_range(items: NDArray[Any], start: int, stop: int) -> None:
    """Prefetch `items[start:stop]`."""
    while start < stop:
        prefetch(items, start)
        start += _CACHE_LINE_BYTES // items.itemsize
    prefetch(items, stop - 1)


@compile_without_allocation  # type: ignore[untyped-decorator]
def prefetch_list(starts: NDArray[np.integer], items: NDArray[Any], index: int) -> None:
    """Prefetch list `index` of a ragged array."""
    prefetch_range(items, np.int64(starts[index]), np.int64(starts[index + 1]))


@compile_without_allocation  # type: ignore[untyped-decorator]
def prefetch_pairs(
    starts: NDArray[np.integer], items: NDArray[Any], pairs: NDArray[np.int64], row: int
) -> None:
    """Prefetch for a loop over `pairs` of lists that has reached `row`."""
    for side in range(2):
        prefetch(starts, pairs[min(row + 8, len(pairs) - 1), side])
        prefetch_list(starts, items, pairs[min(row + 4, len(pairs) - 1), side])


@intrinsic  # type: ignore[untyped-decorator]
def count_set_bits(_: Any, value: Any) -> Any:
    return value(value), lambda _context, builder, _signature, arguments: builder.ctpop(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def count_trailing_zeros(_: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(*arguments, cgutils.false_bit)

    return value(value), generate
