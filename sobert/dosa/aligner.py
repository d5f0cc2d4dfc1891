"""Questions in, ranked links into one documentation site out."""

import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from tqdm.auto import tqdm

from sobert.dosa.answer import Answer
from sobert.dosa.docs import Docs
from sobert.dosa.labels import LabelSignal
from sobert.dosa.lexical import query_weights, terms
from sobert.dosa.methods import DEFAULT_METHOD, ENCODER_PARTS, PARTS, name_method, read_method
from sobert.dosa.places import Ranking
from sobert.dosa.question import Question
from sobert.dosa.ranker import Ranker
from sobert.dosa.subject import subject_of
from sobert.dosa.windows import split_sentences
from sobert.errors import InputError
from sobert.hub import Pushable
from sobert.records import as_rows
from sobert.saved import MANIFEST, saved_folder
from sobert.storage import atomic_directory, public_name, read_manifest, write_manifest
from sobert.text import Post, check_format

if TYPE_CHECKING:  # it imports torch
    from sobert.dosa.model import DOSAModel

FORMAT_VERSION = 2
ANSWERABLE_FROM = 0.5
QUESTIONS_AT_ONCE = 256
EXCERPT_SENTENCES, EXCERPT_CHARACTERS = 3, 400
EMPTY = "the question has no words; give its title or its text"
_ORIGIN = ("base_model", "training_data", "validation")


class Aligner(Pushable):
    """A site and a method of ranking its places. Start with `from_docs`, `from_pretrained` or `alignment.finetune`.

    `manifest` holds what is known of its `base_model`, its `training_data` and its `validation` scores.
    """

    def __init__(self, ranker: Ranker, manifest: Mapping[str, Any] | None = None) -> None:
        self.ranker = ranker
        self.docs = ranker.docs
        self.manifest = dict(manifest or {})

    @property
    def method(self) -> str:
        return name_method(self.ranker.parts)

    @property
    def dosa(self) -> "DOSAModel | None":
        """The language model, if the method has one."""
        signal = self.ranker.signals.get("dosa")
        return signal.model if isinstance(signal, LabelSignal) else None

    def __repr__(self) -> str:
        return f"Aligner({self.docs!r}, method={self.method!r})"

    @classmethod
    def from_docs(
        cls,
        docs: str | Path | Docs,
        method: str = DEFAULT_METHOD,
        *,
        base_url: str | None = None,
        root: str | None = None,
        encoder: str | Path | None = None,
    ) -> Self:
        """Retrieval with no training, over anything that `Docs.load` reads. `encoder` is a sentence encoder's name."""
        parts = read_method(method)
        if "dosa" in parts:
            raise InputError("the dosa method needs training; run `sobert finetune alignment --method dosa` first")
        return cls.untrained(Docs.load(docs, root=root, base_url=base_url), parts, encoder)

    @classmethod
    def untrained(cls, docs: Docs, parts: tuple[str, ...], encoder: str | Path | None) -> Self:
        """With those of `parts` that need no training."""
        if encoder and not set(parts) & set(ENCODER_PARTS):
            raise InputError(f"the {name_method(parts)} method uses no encoder; leave it out, or choose hybrid")
        ranker = Ranker.from_docs(docs, parts, encoder)
        return cls(ranker, {"base_model": public_name(ranker.encoder.name)} if ranker.encoder else {})

    @classmethod
    def from_pretrained(cls, name: str | Path, *, base_url: str | None = None, **hub_options: Any) -> Self:
        """Open a folder from `save_pretrained`, or the same on the Hub."""
        folder = saved_folder(name, **hub_options)
        manifest = read_manifest(folder / MANIFEST, kind="aligner", version=FORMAT_VERSION)
        if manifest["version"] == 1 and "ranker" not in manifest:
            docs = Docs.from_pretrained(folder).published_at(base_url)
            return cls(Ranker.load_format_1(folder, docs, read_method(manifest.get("method", ""))))
        if not isinstance(settings := manifest.get("ranker"), dict):
            raise InputError(f"{folder / MANIFEST} is damaged: it has no ranker; restore it, or fine-tune again")
        if not set(settings["parts"]) <= set(PARTS):
            raise InputError(f"{name}: its method {manifest['method']!r} is unknown to this release; upgrade sobert")
        ranker = Ranker.load(folder, Docs.from_pretrained(folder).published_at(base_url), settings)
        return cls(ranker, {key: manifest[key] for key in _ORIGIN if key in manifest})

    def save_pretrained(self, folder: str | Path) -> None:
        """Write all that `from_pretrained` needs, the docs' text included."""
        with atomic_directory(folder, marker=MANIFEST) as partial:
            self.docs.save_pretrained(partial)
            fields = {"task": "alignment", "method": self.method, **self.manifest, "ranker": self.ranker.save(partial)}
            site = {
                "docs": subject_of(self.docs),
                "sections": len(self.docs.sections),
                "entries": len(self.docs.entries),
            }
            fields["training_data"] = {**{k: v for k, v in site.items() if v}, **self.manifest.get("training_data", {})}
            write_manifest(partial / MANIFEST, kind="aligner", version=FORMAT_VERSION, **fields)

    @overload
    def align(self, questions: Post, format: str | None = None, top_k: int = 20) -> Answer: ...  # type: ignore[overload-overlap]

    @overload
    def align(self, questions: Iterable[Post], format: str | None = None, top_k: int = 20) -> list[Answer]: ...

    def align(self, questions: Post | Iterable[Post], format: str | None = None, top_k: int = 20) -> Any:
        """Rank links for one question or many. A question is a string, or has `text`, or `title` and `body`.

        One empty question is an error. Among many it gets no links and an `error`, and the rest are answered.
        """
        if top_k < 1:
            raise InputError(f"top_k is {top_k}; give 1 or more")
        format = format and check_format(format)
        questions = as_rows(questions)
        if isinstance(questions, str | Mapping):
            (answer,) = self.align([questions], format, top_k)
            if "error" in answer:
                raise InputError(answer["error"])
            return answer

        read = [_read(post, format) for post in questions]
        if read and all(isinstance(question, InputError) for question in read):
            raise InputError(str(read[0]))  # the columns are wrong, rather than one row
        usable = [question for question in read if isinstance(question, Question) and question]
        batches = (usable[start : start + QUESTIONS_AT_ONCE] for start in range(0, len(usable), QUESTIONS_AT_ONCE))
        rankings = (ranking for batch in batches for ranking in self.ranker.rank(self.ranker.batch(batch), top_k))
        answers = []
        for question in tqdm(read, desc="Aligning", unit="question", delay=2, leave=False):
            if isinstance(question, Question) and question:
                answers.append(self._describe(next(rankings), question))
            else:
                cause = EMPTY if isinstance(question, Question) else str(question)
                answers.append(Answer(self._describe(Ranking([], [], 0.0), None), error=cause))
        return answers

    def _describe(self, ranking: Ranking, question: Question | None) -> Answer:
        confidence = round(ranking.confidence, 4)
        return Answer(
            links=[self.docs.nodes[node].link for node in ranking.nodes],
            scores=[float(f"{score:.4g}") for score in ranking.scores],
            confidence=confidence,
            answerable=confidence >= ANSWERABLE_FROM,
            urls=[self.docs.url(node) for node in ranking.nodes],
            headings=[self.docs.headings(node) for node in ranking.nodes],
            excerpt=self._excerpt(ranking.nodes[0], question) if question else "",
        )

    def _excerpt(self, index: int, question: Question) -> str:
        """The sentences that share most with the question. A bare heading borrows the text that follows it."""
        following = (node for node in self.docs.nodes[index:] if node.page == self.docs.nodes[index].page)
        sentences = next((split_sentences(node) for node in following if node.blocks), [])
        query = query_weights(question)
        starts = range(max(len(sentences) - EXCERPT_SENTENCES, 0) + 1)
        windows = (" ".join(sentences[start : start + EXCERPT_SENTENCES]) for start in starts)
        shown = (" ".join(window.split())[: EXCERPT_CHARACTERS + 1] for window in windows)
        best = max(shown, key=lambda text: sum(query.get(term, 0) for term in sorted(set(terms(text)))))
        return textwrap.shorten(best, EXCERPT_CHARACTERS, placeholder=" …")


def _read(post: Post | None, format: str | None) -> Question | InputError:
    try:
        return Question.read("" if post is None else post, format)
    except InputError as error:
        return error
