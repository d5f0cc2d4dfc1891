"""Matching by words: BM25 over the nodes, and the API names that a question mentions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
import Stemmer
from scipy import sparse

from sobert.dosa.docs import Docs
from sobert.dosa.places import Indices, Places, Scores, relative
from sobert.dosa.question import Question, without_markers
from sobert.dosa.signals import Batch, Features, Signal

K1, B = 1.2, 0.75
HEADING_REPEATS = 3
TITLE_TERMS = 8
PROSE_WEIGHT, CODE_WEIGHT = 0.25, 0.15  # beside 1 for a word of the question's title

_WORD = re.compile(r"\w+")
_WORD_PART = re.compile(r"[A-Z]+(?:s|ed|ing)?(?![a-z])|[A-Z]?[^\WA-Z_]+")  # URLs and POSTed stay whole
_DOTTED_NAME = re.compile(r"\.?\b[^\W\d]\w*(?:\.[^\W\d]\w*)*\(?")
STOP_WORDS = frozenset(
    """a about am an and any are as at be been but by can could did do does for from had has have how i if in into is
    it its m me my not of on or s should so some t than that the their them then there these they this to was we were
    what when where which why will with would you your""".split()  # noqa: SIM905
)


@lru_cache(maxsize=1 << 17)
def _word_terms(word: str) -> tuple[str, ...]:
    """`get_json` and `JSONEncoder` count as themselves and as their parts."""
    forms = dict.fromkeys(form.lower() for form in (word, *_WORD_PART.findall(word)))
    stemmer = Stemmer.Stemmer("english", 0)  # one cannot be shared between threads
    return tuple(stemmer.stemWord(form) for form in forms if form not in STOP_WORDS)


def terms(text: str) -> list[str]:
    return [term for word in _WORD.findall(text) for term in _word_terms(word)]


class BM25(Signal):
    """Every term's weight in every node, section and page, worked out once. A query weights terms by their place."""

    def __init__(self, docs: Docs, places: Places) -> None:
        self.places = places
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
        self.counts = sparse.csr_array((np.array(counts, np.float32), columns, starts), shape=shape)
        self.weights, self.rarity = _weigh(self.counts)
        self.unseen_rarity = np.log1p((len(docs) + 0.5) / 0.5)

    @cached_property
    def wider(self) -> dict[str, sparse.csc_array]:
        groups = {"section": self.places.section, "page": self.places.page}
        return {name: _weigh(self.places.members(group) @ self.counts)[0] for name, group in groups.items()}

    @cached_property
    def page_counts(self) -> sparse.csc_array:
        return (self.places.members(self.places.page) @ self.counts).tocsc()

    def score(self, question: Question) -> Scores:
        """Each node's score as a share of the highest possible one, from 0 to 1."""
        columns, weights, unknown = self._query(question)
        ceiling = self.rarity[columns] @ weights + self.unseen_rarity * unknown
        return np.asarray(self.weights[:, columns] @ weights / (ceiling or 1), np.float32)

    def title_match(self, question: Question) -> float:
        """How much of the question's title the best single node holds, from 0 to 1."""
        title = Question(question.title, "", "") if question.title else question
        return float(self.score(title).max(where=~self.places.is_note, initial=0))

    def missing_words(self, question: Question) -> Scores:
        """For each node, how many of the title's words its page lacks. A common word counts less than 1.

        A long title counts as `TITLE_TERMS` words, and so does the code of a question that has nothing else.
        """
        columns, weights, unknown = self._query(Question(question.title or question.text, "", ""))
        share = TITLE_TERMS / max(weights.sum() + unknown, TITLE_TERMS)
        weights = weights * self.rarity[columns] / self.unseen_rarity
        held = self.page_counts[:, columns]
        held.data = held.data / (held.data + 1)  # one mention is half of having it
        return (share * (unknown + weights.sum() - held @ weights))[self.places.page]

    def features(self, batch: Batch) -> Iterator[Features]:
        for question in batch.questions:
            columns, weights, _ = self._query(question)
            yield {
                "bm25": relative(self.weights[:, columns] @ weights),
                "section_bm25": relative(self.wider["section"][:, columns] @ weights)[self.places.section],
                "page_bm25": relative(self.wider["page"][:, columns] @ weights)[self.places.page],
            }

    def _query(self, question: Question) -> tuple[Indices, Scores, float]:
        """The columns and weights of the terms that the site has, and the total weight of the others."""
        query = query_weights(question)
        known = {self.vocabulary[term]: weight for term, weight in query.items() if term in self.vocabulary}
        unknown = sum(weight for term, weight in query.items() if term not in self.vocabulary)
        return np.array(list(known), int), np.array(list(known.values()), np.float32), unknown


def _weigh(counts: sparse.csr_array) -> tuple[sparse.csc_array, Scores]:
    """BM25's weight for each count, and each term's rarity. Rows with no terms are no documents."""
    lengths = counts.sum(axis=1)
    documents = max(int(np.count_nonzero(lengths)), 1)
    saturation = K1 * (1 - B + B * lengths / max(lengths.sum() / documents, 1))
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    rarity = np.log1p((documents - holders + 0.5) / (holders + 0.5))
    weights = counts.copy()
    weights.data *= rarity[counts.indices] / (counts.data + np.repeat(saturation, np.diff(counts.indptr)))
    return weights.tocsc(), rarity


def query_weights(question: Question) -> dict[str, float]:
    query: dict[str, float] = defaultdict(float)
    for text, weight in ((question.title, 1), (question.prose, PROSE_WEIGHT), (question.code, CODE_WEIGHT)):
        for term, count in Counter(terms(text)).items():
            query[term] += weight * count**0.5
    return query


def mentioned_names(question: Question) -> list[list[str]]:
    """The parts of each word that looks like code. A bare lower-case word is more often English than a name."""
    mentions = dict.fromkeys(_DOTTED_NAME.findall(question.text))
    names = (name for name in mentions if not name.isalpha() or any(letter.isupper() for letter in name[1:]))
    return [name.strip(".(").lower().split(".")[-6:] for name in names]


class ApiNames(Signal):
    """Finds `os.walk`, `.get_json(` or `send_file` among the site's entries."""

    def __init__(self, docs: Docs, places: Places) -> None:
        self.places = places
        self.by_ending: dict[str, list[int]] = defaultdict(list)
        for index, node in enumerate(docs):
            if node.kind == "entry":
                parts = node.title.lower().split(".")
                for start in range(len(parts)):
                    self.by_ending[".".join(parts[start:])].append(index)

    def score(self, question: Question) -> Scores:
        """1 for an entry that is named unmistakably, and less where several entries share the name."""
        scores = np.zeros(self.places.size, np.float32)
        for parts in mentioned_names(question):
            endings = (".".join(parts[start:]) for start in range(len(parts)))
            if entries := next((self.by_ending[ending] for ending in endings if ending in self.by_ending), None):
                scores[entries] = np.maximum(scores[entries], len(entries) ** -0.5)
        return scores

    def features(self, batch: Batch) -> Iterator[Features]:
        for scores in map(self.score, batch.questions):
            yield {"api_name": scores, "page_api_name": self.places.highest(scores, self.places.page)}
