"""How often a post's HTML and the Markdown of its last revision give the same text.

    python benchmarks/text_formats.py DUMP [DUMP ...]

The baseline renders the Markdown with CommonMark, strips the tags from both sides and collapses all whitespace.
"""

import argparse

import cmarkgfm
from bs4 import BeautifulSoup

import sobert

BODY_REVISIONS = (2, 5, 8)


def pairs(dump: str) -> list[tuple[str, str]]:
    history = sobert.load_dump(dump, "post_history").sort(["creation_date", "id"])
    last = {row["post_id"]: row["text"] or "" for row in history if row["post_history_type_id"] in BODY_REVISIONS}
    posts = sobert.load_dump(dump, "posts")
    return [(post["body"], last[post["id"]]) for post in posts if post["post_type_id"] in (1, 2) and post["id"] in last]


def stripped(html: str) -> list[str]:
    return BeautifulSoup(html, "lxml").get_text().split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dumps", nargs="+", help="each with Posts and PostHistory")
    print("| Dump | Posts | Same text | Baseline |\n|---|---|---|---|")
    for dump in parser.parse_args().dumps:
        posts = pairs(dump)
        ours = sum(sobert.to_text(html, "html") == sobert.to_text(markdown, "markdown") for html, markdown in posts)
        baseline = sum(stripped(html) == stripped(cmarkgfm.markdown_to_html(markdown)) for html, markdown in posts)
        print(f"| {dump} | {len(posts):,} | {ours / len(posts):.1%} | {baseline / len(posts):.1%} |")


if __name__ == "__main__":
    main()
