"""Time XML to Parquet and .7z to corpus beside their peers, with peak memory, and project to Stack Overflow.

    python benchmarks/dump_speed.py --megabytes 200 2000 --inputs FOLDER

Every run is a fresh process with an empty cache, timed from start to exit. Memory is the peak sum of the resident
sets of the process and its children. Runs on fewer cores than the machine has need Linux or Windows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from dump_inputs import add_input_options, prepare
from loky import cpu_count

# Stack Overflow in April 2024. Only the rows of Comments are published, so its size is taken from our input's rows.
POSTS_BYTES, HISTORY_BYTES, COMMENT_ROWS = 97e9, 181e9, 90.4e6
NAMES = {
    "sobert-parquet": "sobert",
    "sobert-corpus": "sobert",
    "etree": "xml.etree iterparse",
    "lxml": "lxml iterparse",
    "usual": "7z x, iterparse, BeautifulSoup",
}


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_memory: int
    peak_disk: int
    output_bytes: int
    cache_bytes: int
    rows: int


def folder_bytes(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with suppress(OSError):
            total += file.stat().st_size
    return total


def measure(job: str, source: Path, processes: int, cores: int, inputs: Path) -> Run:
    with tempfile.TemporaryDirectory(dir=inputs) as name:
        work = Path(name)
        script = Path(__file__).with_name("dump_jobs.py")
        command = [sys.executable, str(script), job, str(source), str(work / "out"), str(processes)]
        environment = {**os.environ, "SOBERT_CACHE": str(work / "cache"), "TQDM_DISABLE": "1"}
        start, memory, disk = time.perf_counter(), 0, 0
        cpu_before = sum(os.times()[2:4])
        process = psutil.Popen(command, env=environment, stdout=subprocess.PIPE)
        if cores < cpu_count():
            process.cpu_affinity(process.cpu_affinity()[:cores])
        children: set[psutil.Process] = set()
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                # A child that has only just been forked would count its parent's memory a second time.
                earlier, children = children, set(process.children(recursive=True))
                memory = max(memory, sum(one.memory_info().rss for one in [process, *(children & earlier)]))
                disk = max(disk, folder_bytes(work))
                process.wait(0.1)
        seconds, output = time.perf_counter() - start, process.stdout.read()
        if not output:
            raise SystemExit(f"{job} failed")
        disk = max(disk, folder_bytes(work))
        cpu = sum(os.times()[2:4]) - cpu_before
        return Run(seconds, cpu, memory, disk, folder_bytes(work / "out"), folder_bytes(work / "cache"), int(output))


def compare(title: str, ours: str, peers: list[str], source: Path, size: int, options: argparse.Namespace) -> Run:
    """Print a row for sobert, on all cores and on one, and for each peer, plain and with a process a core."""
    cores = options.cores
    plans = [(ours, cores, cores)] + [(ours, 1, 1)] * (cores > 1)
    plans += [(peer, count, cores) for peer in peers for count in sorted({1, cores}) if count == cores or options.plain]
    best = None
    for job, processes, allowed in plans:
        runs = [measure(job, source, processes, allowed, options.inputs) for _ in range(options.repeat)]
        run = min(runs, key=lambda run: run.seconds)
        best = best or run
        if run.rows != best.rows:
            raise SystemExit(f"{job} made {run.rows} rows and sobert {best.rows}")
        name = NAMES[job] + ("" if job == ours else f", {processes} process{'es' * (processes > 1)}")
        print(
            f"| {title} | {size / 1e6:,.0f} | {name} | {allowed} | {run.seconds:.1f} | {run.cpu_seconds:.1f} "
            f"| {size / 1e6 / run.seconds:.0f} | {run.seconds / best.seconds:.2f} | "
            f"{run.peak_memory / 1e6:,.0f} | {run.rows:,} |",
            flush=True,
        )
    assert best
    return best


def project(folder: Path, size: int, parquet: Run, corpus: Run) -> None:
    with (folder / "Comments.xml").open("rb") as lines:
        sample = lines.readlines(50_000_000)
    both = POSTS_BYTES + COMMENT_ROWS * sum(map(len, sample)) / len(sample)
    scale = both / size
    print(f"\nProjection from the last size to Stack Overflow's Posts and Comments, {both / 1e9:.0f} GB of XML:\n")
    print(f"- XML to Parquet: {parquet.seconds * scale / 60:.0f} min; {parquet.output_bytes * scale / 1e9:.0f} GB")
    gigabytes = scale / 1e9
    print(
        f"- .7z to corpus: {corpus.seconds * scale / 60:.0f} min; {corpus.output_bytes * gigabytes:.0f} GB of corpus, "
        f"{corpus.cache_bytes * gigabytes:.0f} GB of cache, {corpus.peak_disk * gigabytes:.0f} GB of disk at the peak"
    )
    scale = HISTORY_BYTES / size
    print(
        f"- PostHistory ({HISTORY_BYTES / 1e9:.0f} GB) from XML at the same rates: "
        f"{parquet.seconds * scale / 60:.0f} min; {parquet.output_bytes * scale / 1e9:.0f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_input_options(parser)
    parser.add_argument("--cores", type=int, default=cpu_count())
    parser.add_argument("--repeat", type=int, default=1, help="report the fastest of this many runs")
    parser.add_argument("--no-plain", dest="plain", action="store_false", help="skip the peers' one-process runs")
    options = parser.parse_args()
    inputs = [prepare(options.dumps, megabytes, options.inputs) for megabytes in options.megabytes]
    print("| Job | XML MB | Program | Cores | Seconds | CPU seconds | MB/s | Time / sobert's | Peak MB | Rows |")
    print("|---" * 10 + "|")
    for folder, archive in inputs:
        size = folder_bytes(folder)
        parquet = compare("XML to Parquet", "sobert-parquet", ["etree", "lxml"], folder, size, options)
        corpus = compare(".7z to corpus", "sobert-corpus", ["usual"], archive, size, options)
    project(folder, size, parquet, corpus)


if __name__ == "__main__":
    main()
