"""Matching by words: BM25 over the nodes, and the API names that a question mentions."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

import numpy as np
import Stemmer
from numpy.typing import NDArray
from scipy import sparse

from sobert.dosa.docs import Docs
from sobert.dosa.question import Question, without_markers

Scores = NDArray[np.float32]

K1, B = 1.2, 0.75
HEADING_REPEATS = 3
PROSE_WEIGHT, CODE_WEIGHT = 0.25, 0.15  # beside 1 for a word of the question's title

_WORD = re.compile(r"\w+")
_WORD_PART = re.compile(r"[A-Z]+(?:s|ed|ing)?(?![a-z])|[A-Z]?[^\WA-Z_]+")  # URLs and POSTed stay whole
_DOTTED_NAME = re.compile(r"\.?\b[^\W\d]\w*(?:\.[^\W\d]\w*)*\(?")
_STOP_WORDS = frozenset(
    """a about am an and any are as at be been but by can could did do does for from had has have how i if in into is
    it its m me my not of on or s should so some t than that the their them then there these they this to was we were
    what when where which why will with would you your""".split()  # noqa: SIM905
)


@lru_cache(maxsize=1 << 17)
def _word_terms(word: str) -> tuple[str, ...]:
    """`get_json` and `JSONEncoder` count as themselves and as their parts."""
    forms = dict.fromkeys(form.lower() for form in (word, *_WORD_PART.findall(word)))
    stemmer = Stemmer.Stemmer("english", 0)  # one cannot be shared between threads
    return tuple(stemmer.stemWord(form) for form in forms if form not in _STOP_WORDS)


def terms(text: str) -> list[str]:
    return [term for word in _WORD.findall(text) for term in _word_terms(word)]


class BM25:
    """Every term's weight in every node, worked out once. A query weights its terms by where they stand."""

    def __init__(self, docs: Docs) -> None:
        self.vocabulary: dict[str, int] = {}
        columns: list[int] = []
        counts: list[int] = []
        starts = [0]
        for index, node in enumerate(docs):
            text = "\n".join([*docs.headings(index)[-3:-1], *[node.title] * HEADING_REPEATS, *node.blocks])
            frequencies = Counter(terms(without_markers(text)))
            columns += [self.vocabulary.setdefault(term, len(self.vocabulary)) for term in frequencies]
            counts += frequencies.values()
            starts.append(len(columns))
        shape = (len(docs), len(self.vocabulary))
        matrix = sparse.csr_array((np.array(counts, np.float32), columns, starts), shape=shape)
        lengths = matrix.sum(axis=1)
        saturation = np.repeat(K1 * (1 - B + B * lengths / max(lengths.mean(), 1)), np.diff(starts))
        holders = np.bincount(matrix.indices, minlength=shape[1])
        self.rarity = np.log1p((len(docs) - holders + 0.5) / (holders + 0.5))
        self.unseen_rarity = np.log1p((len(docs) + 0.5) / 0.5)
        matrix.data *= self.rarity[matrix.indices] / (matrix.data + saturation)
        self.weights = matrix.tocsc()

    def score(self, question: Question) -> Scores:
        """Each node's score as a share of the highest possible one, from 0 to 1."""
        query = query_weights(question)
        known = {self.vocabulary[term]: weight for term, weight in query.items() if term in self.vocabulary}
        columns, weights = np.array(list(known), int), np.array(list(known.values()))
        unknown = sum(weight for term, weight in query.items() if term not in self.vocabulary)
        ceiling = self.rarity[columns] @ weights + self.unseen_rarity * unknown
        return np.asarray(self.weights[:, columns] @ weights / (ceiling or 1), np.float32)


def query_weights(question: Question) -> dict[str, float]:
    query: dict[str, float] = defaultdict(float)
    for text, weight in ((question.title, 1), (question.prose, PROSE_WEIGHT), (question.code, CODE_WEIGHT)):
        for term, count in Counter(terms(text)).items():
            query[term] += weight * count**0.5
    return query


class ApiNames:
    """Finds `os.walk`, `.get_json(` or `send_file` among the site's entries."""

    def __init__(self, docs: Docs) -> None:
        self.size = len(docs)
        self.by_ending: dict[str, list[int]] = defaultdict(list)
        for index, node in enumerate(docs):
            if node.kind == "entry":
                parts = node.title.lower().split(".")
                for start in range(len(parts)):
                    self.by_ending[".".join(parts[start:])].append(index)

    def score(self, question: Question) -> Scores:
        """1 for an entry that is named unmistakably, and less where several entries share the name."""
        scores = np.zeros(self.size, np.float32)
        for mention in set(_DOTTED_NAME.findall(question.text)):
            # A bare lower-case word is more often English than a name.
            if mention.isalpha() and not any(letter.isupper() for letter in mention[1:]):
                continue
            parts = mention.strip(".(").lower().split(".")[-6:]
            endings = (".".join(parts[start:]) for start in range(len(parts)))
            if entries := next((self.by_ending[ending] for ending in endings if ending in self.by_ending), None):
                scores[entries] = np.maximum(scores[entries], len(entries) ** -0.5)
        return scores
