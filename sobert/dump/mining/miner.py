"""What the miners of all tasks have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar

import pyarrow as pa

from sobert.dump.database import Database
from sobert.dump.sources import Source

Row = dict[str, Any]


class Miner(ABC):
    """A subclass is a dataclass of its task's options."""

    #: The rows' columns. `site` is filled in for the miner.
    schema: ClassVar[pa.Schema]
    #: The column whose values the report counts.
    counted: ClassVar[str | None] = "label"

    @abstractmethod
    def tables(self, dump: Source) -> list[str]:
        """The tables to read."""

    @abstractmethod
    def rows(self, database: Database, dropped: Counter[str]) -> Iterator[Row]:
        """Rows from the questions in the view `asked`, in a fixed order. What is left out is counted in `dropped`."""

    def advice(self, counts: Counter[str]) -> str | None:
        """What the user should know about a result with these counts."""
        return None


def schema_of(**columns: pa.DataType) -> pa.Schema:
    return pa.schema({**columns, **dict.fromkeys(("format", "site", "license"), pa.string())})
