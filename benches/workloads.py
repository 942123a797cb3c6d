"""The tensors and models that the peers' benchmark passes around, and their losses in f64."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray
from safetensors.numpy import load_file

Floats = NDArray[np.float64]

# Shape and draws. `small` is for TensorLy, which needs the dense array.
ZIPF = {
    "small": ((200, 300, 300), 300_000),
    "zipf-8m": ((10_000, 100_000, 100_000), 8_000_000),
    "zipf": ((10_000, 100_000, 100_000), 80_000_000),
    "matrix-8m": ((30_000, 170_000), 8_000_000),
    "matrix": ((30_000, 170_000), 30_000_000),
}


def write_zipf(name: str, path: Path) -> None:
    """Write a workload as a .tns file, shuffled so that no reader finds it sorted."""
    shape, draws = ZIPF[name]
    random = np.random.default_rng(0)
    drawn = [np.floor((rows + 1) ** random.random(draws) - 1).astype(np.int64) for rows in shape]
    cells, counts = np.unique(np.ravel_multi_index(drawn, shape), return_counts=True)
    order = random.permutation(len(cells))
    indices = [rows + 1 for rows in np.unravel_index(cells[order], shape)]
    columns = [*indices, np.round(1 + np.log(counts[order]), 5)]
    table = pa.table(columns, names=[str(column) for column in range(len(columns))])
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    pyarrow.csv.write_csv(table, path, options)


def write_input(name: str, folder: Path, polyad: Path) -> Path:
    """Write a workload, or any file that polyad reads, as a .tns file in a folder."""
    path = folder / f"{Path(name).name.split('.')[0]}.tns"
    if name in ZIPF:
        write_zipf(name, path)
    else:
        convert = [str(polyad), "convert", "--quiet", name, "-o", str(path)]
        subprocess.run(convert, check=True, stdout=subprocess.DEVNULL)
    return path


@dataclass
class Tensor:
    """Indices (order × entries, from 0) and values."""

    indices: NDArray[np.int64]
    values: Floats

    @staticmethod
    def read(path: Path) -> "Tensor":
        """Read a .tns file with Arrow, the quickest reader that Python has."""
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(autogenerate_column_names=True),
            pyarrow.csv.ParseOptions(delimiter=" "),
        )
        *indices, values = (column.to_numpy() for column in table.columns)
        return Tensor(np.stack(indices) - 1, values.astype(np.float64))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(rows) + 1 for rows in self.indices.max(axis=1))


@dataclass
class Model:
    """A sum of outer products. The factors share the weights."""

    factors: list[Floats]

    @staticmethod
    def load(path: Path) -> "Model":
        arrays = load_file(path)
        count = sum(name.startswith("factor.") for name in arrays)
        share = arrays["weights"].astype(np.float64) ** (1 / count)
        return Model([arrays[f"factor.{mode}"] * share for mode in range(count)])

    def inner(self, other: "Model") -> float:
        pairs = zip(self.factors, other.factors, strict=True)
        return float(np.prod([ours.T @ theirs for ours, theirs in pairs], axis=0).sum())

    def distance(self, other: "Model") -> float:
        """Return ‖self − other‖ / ‖other‖ over all cells."""
        size = other.inner(other)
        return float(np.sqrt(max(self.inner(self) - 2 * self.inner(other) + size, 0) / size))

    def loss(self, tensor: Tensor, is_kl: bool) -> float:
        x, model = tensor.values, np.empty(len(tensor.values))
        for first in range(0, len(x), 4096):
            block = slice(first, first + 4096)
            pairs = zip(self.factors, tensor.indices, strict=True)
            product = np.prod([factor[rows[block]] for factor, rows in pairs], axis=0)
            model[block] = product.sum(axis=1)
        if not is_kl:
            return float(x @ x / 2 - x @ model + self.inner(self) / 2)
        mass = np.prod([factor.sum(axis=0) for factor in self.factors], axis=0).sum()
        return float(x @ np.log(x / np.maximum(model, 1e-300)) - x.sum() + mass)
