"""What a site is about."""

import re
from collections import Counter

from sobert.dosa.docs import Docs
from sobert.text import CODE_START

MIN_PAGES_WITH_NAME = 5

_PROPER_NOUN = re.compile(r"(?<=[a-z] )[A-Z]\w+")


def subject_of(docs: Docs) -> str:
    """The name of what the site documents: the proper noun on most pages, if it is on half of them."""
    prose = ((node.page, block) for node in docs for block in node.blocks if not block.startswith(CODE_START))
    pages = Counter(
        noun for _, noun in sorted({(page, noun) for page, text in prose for noun in _PROPER_NOUN.findall(text)})
    )
    least = max(len({node.page for node in docs}) / 2, MIN_PAGES_WITH_NAME)
    return next((noun for noun, count in pages.most_common(1) if count >= least), "")
