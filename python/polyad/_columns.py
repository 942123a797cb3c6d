"""Other libraries' arrays and frames as columns of indices. None of the libraries is imported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._modes import spelled
from ._options import reading


def _values(values: Any) -> NDArray[np.float64]:
    if np.iscomplexobj(values):
        raise TypeError("the values must be real numbers")
    return np.ascontiguousarray(values, dtype=np.float64).ravel()


def of_indices(indices: Sequence[Any], values: Any, shape: Sequence[int] | None) -> _native.Tensor:
    """`indices` has one array for each mode."""
    if shape is not None and len(shape) != len(indices):
        raise ValueError(f"the shape has {len(shape)} modes, but the indices have {len(indices)}")
    columns = []
    for mode, rows in enumerate(map(np.asarray, indices)):
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= 2**32):
            raise ValueError("indices must be integers from 0, and below 2³²")
        length = int(rows.max(initial=0)) + 1 if shape is None else shape[mode]
        is_small = rows.dtype == np.int32 and rows.flags.c_contiguous
        unsigned = rows.view(np.uint32) if is_small else np.ascontiguousarray(rows, np.uint32)
        columns.append((None, unsigned, length, None))
    return _native.Tensor.from_columns(columns, _values(values))


def of_array(data: Any, shape: Sequence[int] | None) -> _native.Tensor:
    """Take a SciPy sparse array, a pyttb tensor, indices with values, or a dense array."""
    if hasattr(data, "tocoo"):
        entries = data.tocoo(copy=False)
        indices = getattr(entries, "coords", None) or (entries.row, entries.col)
        return of_indices(indices, entries.data, entries.shape)
    if hasattr(data, "subs"):
        return of_indices(data.subs.T, data.vals, data.shape)
    if isinstance(data, tuple) and len(data) == 2 and np.ndim(data[1]) == 1:
        indices, values = data
        # A tuple has an array for each mode, as from np.nonzero. Anything else has a row per entry.
        by_mode = indices if isinstance(indices, tuple) else np.atleast_2d(indices).T
        return of_indices(list(by_mode), values, shape)
    dense = np.asarray(data.double() if hasattr(data, "to_sptensor") else data)
    if dense.dtype.kind not in "biuf":
        raise TypeError(
            f"cannot make a tensor of {type(data).__name__} with cells of {dense.dtype}"
        )
    indices = np.nonzero(np.atleast_1d(dense))
    return of_indices(indices, np.atleast_1d(dense)[indices], dense.shape or (1,))


def coded(column: Any) -> tuple[NDArray[np.uint32], list[Any]]:
    """Number the distinct cells of a list, or of a pandas or a polars column."""
    if isinstance(column, list):
        numbers = {label: at for at, label in enumerate(dict.fromkeys(column))}
        return np.fromiter(map(numbers.__getitem__, column), np.uint32, len(column)), list(numbers)
    is_pandas = hasattr(column, "factorize")
    if (column.isna() if is_pandas else column.is_null()).any():
        raise ValueError(
            f"the column {column.name!r} has a missing cell, but each entry needs a label"
        )
    if is_pandas:
        codes, labels = column.factorize()
    else:
        labels = column.unique()
        codes = column.replace_strict(labels, np.arange(len(labels), dtype=np.uint32)).to_numpy()
    return np.ascontiguousarray(codes, np.uint32), labels.to_list()


def with_index(frame: Any) -> Any:
    """A pandas index that has a name holds labels, as after `groupby`."""
    names = getattr(getattr(frame, "index", None), "names", ())
    named = [name for name in names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def of_frame(frame: Any, options: dict[str, Any]) -> _native.Tensor:
    """Take a frame with a column of labels for each mode, and perhaps one of values."""
    frame = with_index(frame)
    columns = [frame[name] for name in frame.columns]
    header = [str(name) for name in frame.columns]
    heads = (map(str, column.head(_native.SAMPLE_ROWS)) for column in columns)
    sample = list(zip(*heads, strict=True))
    modes, value = _native.choose_columns(header, sample, reading(options, len(header)))
    try:
        values = np.ones(len(frame)) if value is None else _values(columns[value].to_numpy())
    except ValueError as error:
        raise ValueError(f"the column {header[value or 0]!r} must hold numbers: {error}") from None
    if value is not None and not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values))
        raise ValueError(f"the column {header[value]!r} has no finite number in row {row}")
    # As in a file, a zero adds nothing, not even its labels.
    if not values.all():
        kept = np.flatnonzero(values)
        columns = [getattr(column, "iloc", column)[kept] for column in columns]
        values = values[kept]
    numbered = ((header[mode], *coded(columns[mode])) for mode in modes)
    labelled = [
        (name, codes, len(labels), list(map(spelled, labels))) for name, codes, labels in numbered
    ]
    return _native.Tensor.from_columns(labelled, values)
