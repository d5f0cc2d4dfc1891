"""Weak supervision: the docs' own text, cut into windows and labelled with the headings above it."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from sobert.dosa.docs import Docs
from sobert.dosa.page import Node
from sobert.dosa.question import without_markers
from sobert.errors import InputError
from sobert.text import CODE_START

SEPARATOR = " > "
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)\s+(?=[^a-z\s]|\w+[._(])")


@dataclass(frozen=True)
class Label:
    #: "Category > Sub-category"
    text: str
    link: str


@dataclass(frozen=True)
class Window:
    text: str
    label: Label


def split_sentences(node: Node) -> list[str]:
    """A node's own sentences. A code block is one sentence."""
    sentences: list[str] = []
    for block in node.blocks:
        sentences += [without_markers(block)] if block.startswith(CODE_START) else _SENTENCE_END.split(block)
    return sentences


def label_nodes(docs: Docs, depth: int = 2) -> list[Label]:
    """Each node's label: the first `depth` headings from its chapter down. Equal headings get a number."""
    if depth < 1:
        raise InputError(f"depth is {depth}; give 1 for categories, 2 for sub-categories, or more")
    labels: list[Label] = []
    taken: Counter[str] = Counter()
    for index, node in enumerate(docs):
        path = docs.path(index)
        above = labels[path[-2]] if len(path) > 1 else None
        # The paper's two levels are headings. Entries become labels only below those.
        is_heading = node.kind in ("page", "section")
        if above and (len(path) > depth or (depth <= 2 and not is_heading)):
            labels.append(above)
            continue
        text = name = f"{above.text}{SEPARATOR}{node.title}" if above else node.title
        while taken[text.casefold()]:
            taken[name.casefold()] += 1
            text = f"{name} ({taken[name.casefold()]})"
        taken[text.casefold()] += 1
        labels.append(Label(text, node.link))
    return labels


def cut_windows(docs: Docs, *, size: int = 3, depth: int = 2) -> list[Window]:
    """Every run of `size` consecutive sentences of a node, whose heading counts as its first sentence."""
    windows = []
    for node, label in zip(docs, label_nodes(docs, depth), strict=True):
        sentences = split_sentences(node)
        if node.kind in ("page", "section"):  # an entry's text starts with its signature already
            sentences.insert(0, f"{node.title}.")
        for start in range(max(len(sentences) - size, 0) + 1):
            windows.append(Window(" ".join(" ".join(sentences[start : start + size]).split()), label))
    return windows


def balance(windows: list[Window], limit: int) -> list[Window]:
    """At most `limit` evenly spaced windows a label, or the model would learn that long sections are likely."""
    by_label = defaultdict(list)
    for window in windows:
        by_label[window.label].append(window)
    return [
        group[place * len(group) // min(len(group), limit)]
        for group in by_label.values()
        for place in range(min(len(group), limit))
    ]
