"""The jobs that dump_speed.py times, each in a process of its own: python dump_jobs.py JOB SOURCE OUT CORES

The peers do the same work as sobert: the same typed columns into Zstandard Parquet, and the same samples.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

TABLES = ("posts", "comments")
URL, EMAIL = re.compile(r"https?://\S+"), re.compile(r"[\w.+-]+@[\w-]+\.[\w.]+")


def sobert_parquet(source: Path, out: Path, cores: int) -> int:
    from sobert.dump import export_dump

    return sum(export_dump(source, out, TABLES).values())


def sobert_corpus(source: Path, out: Path, cores: int) -> int:
    from sobert.dump import write_corpus

    return int(write_corpus(source, out).report["samples"])


class Lines:
    """The rows on a stretch of a file's lines, as an XML file."""

    def __init__(self, file: Path, start: int, end: int) -> None:
        self.blocks = self.generate(file, start, end)

    def generate(self, file: Path, start: int, end: int) -> Iterator[bytes]:
        yield b"<rows>"
        with file.open("rb") as opened:
            opened.seek(start)
            while block := opened.read(min(1 << 14, end - opened.tell())):
                yield block
        yield b"</rows>"

    def read(self, size: int) -> bytes:
        return next(self.blocks, b"")


def stretches(file: Path, count: int) -> list[tuple[int, int]]:
    size, edges = file.stat().st_size, []
    with file.open("rb") as opened:
        for part in range(count):
            opened.seek(size * part // count)
            opened.readline()
            opened.readline()
            edges.append(opened.tell())
    return list(pairwise([*edges, size - len(f"</{file.stem}>")]))


def iterate(library: str, xml: Any) -> Iterator[dict[str, str]]:
    if library == "lxml":
        for _, row in import_module("lxml.etree").iterparse(xml, tag="row"):
            yield dict(row.items())
            row.getparent().remove(row)
    else:
        events = import_module("xml.etree.ElementTree").iterparse(xml, ["start"])
        _, root = next(events)
        for _, row in events:
            yield row.attrib
            root.clear()


def convert(library: str, table: str, file: Path, stretch: tuple[int, int], out: Path) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    from sobert.dump.schema import SCHEMAS, TAGS, TIME, xml_name

    def typed(column: Any, kind: Any) -> Any:
        if kind == TAGS:
            return pc.split_pattern_regex(pc.utf8_trim(column, "<>|"), r"><|\|")
        return column.cast(pa.timestamp("ms")).cast(TIME) if kind == TIME else column.cast(kind)

    schema, count = SCHEMAS[table], 0
    strings = pa.struct({xml_name(name): pa.string() for name in schema.names})
    rows = iterate(library, Lines(file, *stretch))
    with pq.ParquetWriter(out, schema, compression="zstd", use_dictionary=False) as writer:
        while batch := list(islice(rows, 5000)):
            writer.write_table(
                pa.table(list(map(typed, pa.array(batch, strings).flatten(), schema.types)), schema=schema)
            )
            count += len(batch)
    return count


def iterparse_parquet(library: str, source: Path, out: Path, cores: int) -> int:
    """With more than one core, each file is cut at line ends into a stretch for each process."""
    out.mkdir()
    with ProcessPoolExecutor(cores) as pool:
        jobs = [
            pool.submit(convert, library, table, file, stretch, out / f"{table}-{stretch[0]}.parquet")
            for table in TABLES
            for file in [source / f"{table.title()}.xml"]
            for stretch in stretches(file, cores)
        ]
    return sum(job.result() for job in jobs)


def soup_sample(sample: tuple[str, list[str]]) -> str:
    from bs4 import BeautifulSoup

    body, comments = sample
    soup = BeautifulSoup(body, "lxml")
    for code in soup.find_all("code"):
        code.replace_with(f"<code>{code.get_text()}</code>")
    return EMAIL.sub("[EMAIL]", URL.sub("[URL]", "<RS>".join([soup.get_text().strip(), *comments])))


def usual_corpus(source: Path, out: Path, cores: int) -> int:
    """`7z x`, iterparse with the comments in a dict, and BeautifulSoup, in a pool if there are cores for one."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    subprocess.run(["7z", "x", "-bso0", "-bsp0", f"-o{out}", str(source)], check=True)
    comments = defaultdict(list)
    for row in iterate("etree", str(out / "Comments.xml")):
        comments[row["PostId"]].append((row["CreationDate"], row["Text"]))
    posts = iterate("etree", str(out / "Posts.xml"))
    answers = (row for row in posts if row["PostTypeId"] == "2" and int(row["Score"]) >= 1 and row["Id"] in comments)
    schema, count = pa.schema({"id": pa.int64(), "text": pa.string()}), 0
    with (
        ProcessPoolExecutor(cores) as pool,
        pq.ParquetWriter(out / "corpus.parquet", schema, compression="zstd") as file,
    ):
        while batch := list(islice(answers, 10_000)):
            samples = [(row["Body"], [text for _, text in sorted(comments[row["Id"]])]) for row in batch]
            texts = pool.map(soup_sample, samples, chunksize=250) if cores > 1 else map(soup_sample, samples)
            file.write_table(pa.table([[int(row["Id"]) for row in batch], list(texts)], schema=schema))
            count += len(batch)
    return count


if __name__ == "__main__":
    job, source, out, cores = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4])
    if job in ("etree", "lxml"):
        print(iterparse_parquet(job, source, out, cores))
    else:
        jobs = {"sobert-parquet": sobert_parquet, "sobert-corpus": sobert_corpus, "usual": usual_corpus}
        print(jobs[job](source, out, cores))
