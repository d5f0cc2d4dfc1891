"""The arrays of an aligner's folder, in safetensors files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy import sparse

from sobert.errors import InputError, first_line
from sobert.storage import atomic_file


def write_arrays(file: Path, arrays: Mapping[str, NDArray]) -> None:
    with atomic_file(file) as partial:
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, partial)


def read_arrays(file: Path) -> dict[str, NDArray]:
    try:
        return load_file(file)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{file}: cannot be read ({first_line(error)}); restore it, or delete it and make the aligner again"
        ) from None


def pack_sparse(matrix: sparse.sparray, name: str) -> dict[str, NDArray]:
    rows = matrix.tocsr()
    pieces = {"values": rows.data, "columns": rows.indices.astype(np.int32), "starts": rows.indptr, "shape": rows.shape}
    return {f"{name}.{piece}": np.asarray(array) for piece, array in pieces.items()}


def unpack_sparse(arrays: Mapping[str, NDArray], name: str) -> sparse.csr_array:
    values, columns, starts, shape = (arrays[f"{name}.{piece}"] for piece in ("values", "columns", "starts", "shape"))
    matrix = sparse.csr_array((values, columns, starts), tuple(shape))
    matrix.check_format()  # scipy's kernels trust the indices, and the file may be anyone's
    return matrix
