import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from sobert.dump.sorting import sort_on_disk


@given(st.lists(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 5)), max_size=20)), st.integers(1, 2000))
def test_equals_a_sort_in_memory(tmp_path_factory, groups, run_bytes):
    schema = pa.schema({"a": pa.int64(), "b": pa.int64()})
    batches = [pa.RecordBatch.from_pylist([{"a": a, "b": b} for a, b in group], schema) for group in groups]
    tables = sort_on_disk(batches, ["a", "b"], tmp_path_factory.getbasetemp() / "runs", run_bytes)
    rows = [(row["a"], row["b"]) for table in tables for row in table.to_pylist()]
    assert rows == sorted(row for group in groups for row in group)
