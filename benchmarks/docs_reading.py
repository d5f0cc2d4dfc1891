"""Time the reading of documentation sites, and check each tree against the site's own inventory.

    python benchmarks/docs_reading.py SITE... [--peer]

Each site is read with an empty cache, and then again. "Found" counts the targets in its `objects.inv`, less Sphinx's
generated pages, on which the tree has a place. `--peer` times BeautifulSoup on lxml, as docs loaders commonly use it:
it only parses the same pages and takes their text.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

from bs4 import BeautifulSoup
from sphinx.util.inventory import InventoryFile

from sobert.dosa import Docs
from sobert.dosa.page import GENERATED_PAGE


def seconds(work: Callable[[], object]) -> str:
    start = time.perf_counter()
    work()
    return f"{time.perf_counter() - start:.1f}"


def found_targets(docs: Docs) -> str:
    if not docs.folder or not (file := docs.folder / "objects.inv").exists():
        return ""
    inventory = InventoryFile.loads(file.read_bytes(), uri="").data
    links = {unquote(item.uri) for items in inventory.values() for item in items.values()}
    links = {link for link in links if not GENERATED_PAGE.search(link.partition("#")[0])}
    return f"{sum(docs.find(link) is not None for link in links):,} of {len(links):,}"


def read_with_peer(docs: Docs) -> None:
    for page in {node.page for node in docs}:
        BeautifulSoup((docs.folder / page).read_bytes(), "lxml").get_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sites", nargs="+")
    parser.add_argument("--peer", action="store_true")
    options = parser.parse_args()
    print("| Site | Sections | Entries | Found | First read, s | Again, s | Peer, s |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["SOBERT_CACHE"] = cache
        for site in options.sites:
            first, again = (seconds(partial(Docs.load, site)) for _ in range(2))
            docs = Docs.load(site)
            peer = seconds(partial(read_with_peer, docs)) if options.peer and docs.folder else ""
            counts = f"{len(docs.sections):,} | {len(docs.entries):,} | {found_targets(docs)}"
            print(f"| {site} | {counts} | {first} | {again} | {peer} |")


if __name__ == "__main__":
    main()
