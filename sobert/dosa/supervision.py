"""What a DOSA model learns from: the paper's windows, texts made to look like questions, and linked questions."""

import math
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from sobert.dosa.docs import Docs
from sobert.dosa.lexical import STOP_WORDS
from sobert.dosa.linked import Target
from sobert.dosa.methods import DOCS_PARTS
from sobert.dosa.places import best
from sobert.dosa.question import Question
from sobert.dosa.ranker import Ranker
from sobert.dosa.windows import Label, balance, cut_windows, label_nodes, split_sentences
from sobert.errors import InputError

SUPERVISIONS = ("questions", "windows")
#: Beyond these, a run grows only by one window a label.
WINDOWS, LOOKALIKES, LOOKALIKES_A_NODE = 1_600, 34_000, 40
LABELS_A_TEXT = 6
#: The retriever's chances are raised to this power. A student learns faster from a decided teacher.
SHARPNESS = 1.5

_WORD = re.compile(r"[^\W_]+")
_OPENINGS = (
    *("how to", "how do i", "how can i", "how to use", "using", "is it possible to", "what is the best way to"),
    *("why does", "why is my", "what is", "cannot", "unable to", "problem with", "getting", "trying to", "get"),
)
_JOINS = ("in", "with", "from", "to", "and", "for", "on", "using", "when", "a", "the", "of", "my", "into", "is")
_ENDINGS = ("not working", "does not work", "error", "issue", "fails", "correctly", "example")


@dataclass(frozen=True)
class Example:
    text: str
    #: Its right labels, with shares that sum to 1.
    shares: dict[Label, float]
    #: Whether to teach the label to its end. The trie needs it only as far as it differs from all others.
    whole: bool = True


def check_supervision(supervision: str) -> str:
    if (name := str(supervision).strip().lower()) not in SUPERVISIONS:
        raise InputError(f"{supervision!r} is no kind of supervision; use {' or '.join(SUPERVISIONS)}")
    return name


def weak_examples(
    docs: Docs, depth: int = 2, supervision: str = "questions", seed: int = 0, encoder: str | Path | None = None
) -> list[Example]:
    """`windows` is the paper's: every window. `questions` has a few windows a label, and many lookalikes."""
    windows = cut_windows(docs, depth=depth)
    if check_supervision(supervision) == "windows":
        return [Example(window.text, {window.label: 1}) for window in windows]
    labels = label_nodes(docs, depth)
    notes = {label for label, is_note in zip(labels, docs.release_notes, strict=True) if is_note}
    kept = balance([window for window in windows if window.label not in notes], max(WINDOWS // len(set(labels)), 1))
    return [*(Example(window.text, {window.label: 1}) for window in kept), *_lookalikes(docs, labels, seed, encoder)]


def linked_examples(texts: Sequence[str], targets: Sequence[list[Target]], labels: list[Label]) -> list[Example]:
    """`labels` has each node's label."""
    counts = (Counter(labels[target.node] for target in found[:LABELS_A_TEXT]) for found in targets)
    return [
        Example(text, {label: times / count.total() for label, times in count.items()}, whole=False)
        for text, count in zip(texts, counts, strict=True)
    ]


def _lookalikes(docs: Docs, labels: list[Label], seed: int, encoder: str | Path | None) -> Iterator[Example]:
    """A few words say little about where they were taken from, so the hybrid retriever labels them."""
    teacher = Ranker.from_docs(docs, DOCS_PARTS, encoder)
    prior = next(teacher.signals["prior"].features(teacher.batch([Question("any", "", "")])))
    # A long text also has more to be asked about.
    popularity = np.exp(
        sum(teacher.weights.get(name, 0) * values for name, values in prior.items()) + prior["length"] / 2
    )
    choose = random.Random(seed)
    nodes = choose.choices(range(len(docs)), popularity.tolist(), k=min(LOOKALIKES, LOOKALIKES_A_NODE * len(docs)))
    writer = TitleWriter(docs, teacher.encoder.subject if teacher.encoder else "", choose)
    questions = [Question(writer.write(node), "", "") for node in nodes]
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    distinct, owners = list(numbers), np.array([numbers[label] for label in labels])
    found = teacher.features(teacher.batch(questions, "Reading made-up questions"))
    for question, features in zip(tqdm(questions, desc="Labelling them", delay=1, leave=False), found, strict=True):
        chances = np.bincount(owners, teacher.chances(features)) ** SHARPNESS
        top = best(chances, LABELS_A_TEXT)
        shares = chances[top] / chances[top].sum()
        yield Example(
            question.title, {distinct[n]: share for n, share in zip(top, shares.tolist(), strict=True)}, False
        )


class TitleWriter:
    """Makes up a question's title from a node: a phrase or some keywords, words of its headings, and noise."""

    def __init__(self, docs: Docs, subject: str, choose: random.Random) -> None:
        self.subject, self.choose = subject, choose
        self.sentences = [[_words(text) for text in (node.title, *split_sentences(node))] for node in docs]
        self.headings = [_keywords(_words(" ".join(docs.headings(index)[-2:]))) for index in range(len(docs))]
        self.counts = [Counter(_keywords([word for words in text for word in words])) for text in self.sentences]
        self.holders = Counter(word for counts in self.counts for word in counts)
        self.noise = list(self.holders.elements()) or ["it"]

    def write(self, node: int) -> str:
        choose, counts = self.choose, self.counts[node]
        if counts and choose.random() < 0.65:
            telling = [count**0.7 * math.log1p(len(self.counts) / self.holders[word]) for word, count in counts.items()]
            pieces = choose.choices(list(counts), telling, k=choose.randint(1, 4))
        else:
            sentence, length = choose.choice(self.sentences[node]), choose.randint(3, 7)
            start = choose.randint(0, max(len(sentence) - length, 0))
            pieces = [" ".join(sentence[start : start + length])]
        pieces += [word for word in self.headings[node] if choose.random() < 0.3]
        pieces += choose.choices(self.noise, k=choose.randint(0, 2))
        pieces += [self.subject.lower()] * (choose.random() < 0.6)
        pieces = list(dict.fromkeys(pieces))
        choose.shuffle(pieces)
        words = [self._perhaps(_OPENINGS, 0.35), pieces[0]]
        for piece in pieces[1:]:
            words += [self._perhaps(_JOINS, 0.25), piece]
        title = " ".join(filter(None, [*words, self._perhaps(_ENDINGS, 0.1)])) or "it"
        if choose.random() < 0.3:  # as a careful asker writes it
            title = title.replace(self.subject.lower(), self.subject).replace(" i ", " I ")
            title = title[0].upper() + title[1:] + choose.choice(("", "?"))
        return title

    def _perhaps(self, phrases: Sequence[str], chance: float) -> str:
        return self.choose.choice(phrases) if self.choose.random() < chance else ""


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _keywords(words: list[str]) -> list[str]:
    return [word for word in words if word not in STOP_WORDS and not word.isdigit()]
