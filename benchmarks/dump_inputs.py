"""Make a large dump from the rows of real ones, with fresh ids: a folder of XML and a solid BZip2 .7z.

    python benchmarks/dump_inputs.py --megabytes 200 2000 --inputs FOLDER

The size counts Posts and Comments together. Packing needs the `7z` program, as does the usual route.
"""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

TABLES = ("Posts", "Comments")
IDS = re.compile(rb'(?: Id| ParentId| AcceptedAnswerId| PostId)="(\d+)(?=")')
DUMPS = Path(__file__).resolve().parents[2] / "shared" / "data" / "dumps"


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--megabytes", type=int, nargs="+", default=[200, 2000], help="sizes of XML")
    parser.add_argument("--inputs", type=Path, required=True, help="folder that keeps the generated dumps")
    parser.add_argument("--dumps", type=Path, default=DUMPS, help="folder of real dumps to take rows from")


def template(file: Path) -> tuple[bytes, list[int]]:
    """A table's rows with a %d for each id, and those ids."""
    rows = b"".join(line + b"\r\n" for line in file.read_bytes().splitlines() if line.lstrip().startswith(b"<row"))
    ids = [int(number) for number in IDS.findall(rows)]
    return IDS.sub(lambda match: match[0].rstrip(b"0123456789") + b"%d", rows.replace(b"%", b"%%")), ids


def make_xml(dumps: Path, megabytes: int, folder: Path) -> None:
    # One round of the sites is far longer than a BZip2 block or a Parquet page, so repeats do not compress away.
    sites = [
        {table: template(comments.with_name(f"{table}.xml")) for table in TABLES}
        for comments in sorted(dumps.glob("*/Comments.xml"))
    ]
    if not sites:
        raise SystemExit(f"{dumps} holds no folder with Posts.xml and Comments.xml; give --dumps")
    folder.mkdir(parents=True, exist_ok=True)
    files = {table: (folder / f"{table}.xml").open("wb") for table in TABLES}
    for table, file in files.items():
        file.write(f'\ufeff<?xml version="1.0" encoding="utf-8"?>\r\n<{table.lower()}>\r\n'.encode())
    offset = written = 0
    while written < megabytes * 1e6:
        for site in sites:
            for table, (rows, ids) in site.items():
                written += files[table].write(rows % tuple(number + offset for number in ids))
            offset += max(max(ids) for _, ids in site.values())
    for table, file in files.items():
        file.write(f"</{table.lower()}>".encode())
        file.close()


def prepare(dumps: Path, megabytes: int, inputs: Path) -> tuple[Path, Path]:
    """The folder of XML and its archive, made unless an earlier run left them."""
    folder, archive = inputs / f"{megabytes}mb", inputs / f"{megabytes}mb.7z"
    if not archive.exists():
        if not shutil.which("7z"):
            raise SystemExit("this benchmark needs the 7z program")
        make_xml(dumps, megabytes, folder)
        partial = inputs.resolve() / f"{megabytes}mb.partial.7z"
        partial.unlink(missing_ok=True)
        command = ["7z", "a", "-m0=BZip2", "-ms=1t", "-bso0", "-bsp0", str(partial), "Comments.xml", "Posts.xml"]
        subprocess.run(command, cwd=folder, check=True)
        partial.rename(archive)
    return folder, archive


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_input_options(parser)
    options = parser.parse_args()
    for size in options.megabytes:
        print(*prepare(options.dumps, size, options.inputs))
