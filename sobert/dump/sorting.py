"""Sort rows with long texts on disk.

DuckDB's own sort spills too, but its merge holds several blocks of every run for every thread, and runs out of
memory on some tens of times its limit. This one holds one small piece of each run.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

RUN_BYTES = 24 << 20
PIECES_A_RUN = 192


def sort_on_disk(
    batches: Iterable[pa.RecordBatch], order: Sequence[str], file: Path, run_bytes: int = RUN_BYTES
) -> Iterator[pa.Table]:
    """The rows in ascending `order`, nulls last. The first column in it has no nulls, and few rows to a value."""
    keys = [(name, "ascending") for name in order]
    runs = (run.sort_by(keys) for run in _runs(batches, run_bytes))
    first = next(runs, None)
    if first is None:
        return
    starts = []  # of each piece in the file
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_file(str(file), first.schema, options=options) as writer:
        for run in chain([first], runs):
            for piece in run.to_batches(len(run) // PIECES_A_RUN + 1):
                starts.append(piece[order[0]][0].as_py())
                writer.write_batch(piece)
    # Read in order of their starts, no later piece can hold a row that sorts before the next piece's start.
    with pa.OSFile(str(file)) as opened:
        reader = pa.ipc.open_file(opened, options=pa.ipc.IpcReadOptions(use_threads=False))
        held: list[pa.RecordBatch] = []
        new_bytes = 0
        for number in sorted(range(len(starts)), key=starts.__getitem__):
            if new_bytes >= run_bytes:
                rows = pa.Table.from_batches(held)
                ready = pc.less(rows[order[0]], starts[number])
                held, new_bytes = rows.filter(pc.invert(ready)).combine_chunks().to_batches(), 0
                yield rows.filter(ready).sort_by(keys)
            held.append(reader.get_batch(number))
            new_bytes += held[-1].get_total_buffer_size()
        yield pa.Table.from_batches(held).sort_by(keys)
    file.unlink()


def _runs(batches: Iterable[pa.RecordBatch], run_bytes: int) -> Iterator[pa.Table]:
    run, size = [], 0
    for batch in filter(len, batches):
        run.append(batch)
        size += batch.get_total_buffer_size()
        if size >= run_bytes:
            yield pa.Table.from_batches(run)
            run, size = [], 0
    if run:
        yield pa.Table.from_batches(run)
