"""Tasks that mark spans of a post. The model tags each token of a sentence as B-Type, I-Type or O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModelForTokenClassification

from sobert.errors import InputError
from sobert.model.heads import IGNORED
from sobert.records import SUFFIXES, Record, suffix_of
from sobert.tasks.batches import Feature
from sobert.tasks.conll import read_conll
from sobert.tasks.offsets import Span, source_spans
from sobert.tasks.task import Task, TaskModel
from sobert.text import CODE, Post, check_format, post_parts, to_text

_CONLL_SUFFIXES = (".txt", ".conll", ".bio")
_SENTENCE = re.compile(r"\S.*?(?:(?<=[a-z)][.?!])(?= [A-Z])|$)", re.M)
# An entity never starts or ends inside one of these, which keeps `os.path.join` and `C++` whole.
_WORD = re.compile(r"\w+(?:(?:\.|::|->)\w+)*(?:\+\+|#)?")
# The spaces that a corpus split into words has, and typed text lacks: `today 's date ( UTC ) .`
_SPLITTING_SPACE = re.compile(r"(?<=\S) (?=(?:[.,;:?!)]|'s|n't|'m|'re|'ve|'ll|'d)(?: |$))|(?<=(?<!\S)\() ")


@dataclass(frozen=True)
class _Sentence:
    post: int
    input_ids: list[int]
    spans: list[Span | None]
    """Where each token is in the post. None for a token that is not the author's."""
    continues_word: list[bool]
    """Or continues a character, since one may take several byte tokens."""


@dataclass(frozen=True)
class Tagging(Task):
    auto_class = AutoModelForTokenClassification
    suffixes = SUFFIXES + _CONLL_SUFFIXES

    def read_file(self, path: Path) -> Iterable[Record]:
        return read_conll(path) if suffix_of(path) in _CONLL_SUFFIXES else super().read_file(path)

    def target(self, row: Record) -> dict[str, Any]:
        length = len(_source(row, None)[0])
        try:
            spans = [
                {"start": int(e["start"]), "end": int(e["end"]), "label": str(e["label"])} for e in row["entities"]
            ]
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{row.place} has no `entities`; give a list of `start`, `end` and `label`.") from None
        if outside := [span for span in spans if not 0 <= span["start"] < span["end"] <= length]:  # type: ignore[operator]
            raise InputError(f"{row.place} has an entity outside its text, {outside[0]}; count characters from 0.")
        return {"entities": spans}

    def labels_of(self, examples: list[Record]) -> list[str]:
        types = sorted({entity["label"] for example in examples for entity in example["entities"]})
        if not types:
            raise InputError(f"No training row from {examples[0].place} on has an entity; add some.")
        return ["O", *(f"{prefix}-{kind}" for kind in types for prefix in "BI")]

    def features(self, tuned: TaskModel, examples: list[Record]) -> list[Feature]:
        numbers, features = tuned.model.config.label2id, []
        for sentence in _sentences(tuned.tokenizer, examples, None, respace_half=True):
            entities, previous, labels = examples[sentence.post]["entities"], None, []
            for span in sentence.spans:
                if span is None:
                    labels.append(IGNORED)
                    continue
                entity = next((e for e in entities if e["start"] < span[1] and span[0] < e["end"]), None)
                tag = f"{'I' if entity is previous else 'B'}-{entity['label']}" if entity else "O"
                labels.append(numbers.get(tag, IGNORED))  # validation may hold a type that training lacks
                previous = entity
            features.append({"input_ids": sentence.input_ids, "labels": labels})
        return features

    def predictions(self, tuned: TaskModel, posts: Sequence[Post], format: str | None) -> list[dict[str, Any]]:
        sentences, labels = list(_sentences(tuned.tokenizer, posts, format)), tuned.labels
        found: dict[int, list[dict[str, Any]]] = defaultdict(list)
        for sentence, logits in zip(sentences, tuned.logits([s.input_ids for s in sentences]), strict=True):
            found[sentence.post] += _entities(sentence, logits.log_softmax(-1).numpy(), labels)
        return [
            {"entities": [e | {"text": _source(post, format)[0][e["start"] : e["end"]]} for e in found[number]]}
            for number, post in enumerate(posts)
        ]

    def scores(self, tuned: TaskModel, examples: list[Record]) -> dict[str, Any]:
        from sobert.tasks.metrics import SpanScores

        metric, gold = SpanScores(keep_in_memory=True), [example["entities"] for example in examples]
        said = [
            [{name: entity[name] for name in ("start", "end", "label")} for entity in row["entities"]]
            for row in self.predict(tuned, examples)
        ]
        return {"examples": len(gold), **metric.compute(predictions=said, references=gold)}


def _source(post: Post, format: str | None) -> tuple[str, str | None]:
    """The text that offsets count, and its format. A title comes first, on a line of its own."""
    title, body, format = post_parts(post, format)
    return f"{title}\n{body}" if title else body, format and check_format(format)


def _prose(post: Post, format: str | None) -> tuple[str, list[Span | None]]:
    """The model's text without code marks or code blocks, and where each character is in `_source`."""
    title, body, format = post_parts(post, format)
    text, spans, shift = "", [], 0
    for part, part_format in [(title, "plain")] * bool(title) + [(body, format and check_format(format))]:
        prepared = to_text(part, part_format)
        # Blocks stay, behind a mark of their own, until their words have been matched with the post's.
        prepared = CODE.sub(lambda code: f"\0{code[1]}\0" if "\n" in code[1] else code[1], prepared)
        found = source_spans(prepared, part, part_format)
        at = 0
        for number, piece in enumerate(prepared.split("\0")):
            if number % 2 == 0:
                text += piece + "\n"
                spans += [span and (span[0] + shift, span[1] + shift) for span in found[at : at + len(piece)]] + [None]
            at += len(piece) + 1
        shift += len(part) + 1
    return text, spans


def _sentences(
    tokenizer: Any, posts: Sequence[Post], format: str | None, respace_half: bool = False
) -> Iterator[_Sentence]:
    """`respace_half` spaces every other post as people type, so that a model learns both that and the corpus's way."""
    pieces = []
    for number, post in enumerate(posts):
        text, spans = _prose(post, format)
        for sentence in _SENTENCE.finditer(text):
            dropped = (
                {space.start() for space in _SPLITTING_SPACE.finditer(sentence[0])}
                if respace_half and number % 2
                else ()
            )
            kept = [sentence.start() + at for at in range(len(sentence[0])) if at not in dropped]
            # Behind a space, the first word has the same tokens as anywhere else.
            pieces.append((number, " " + "".join(text[at] for at in kept), [None, *(spans[at] for at in kept)]))
    if not pieces:
        return
    encoded = tokenizer([text for _, text, _ in pieces], truncation=True, split_special_tokens=True)
    for (number, text, spans), whole in zip(pieces, encoded.encodings, strict=True):
        inside_words = {at for word in _WORD.finditer(text) for at in range(word.start() + 1, word.end())}
        for window in (whole, *whole.overflowing):
            places = [[span for span in spans[start:end] if span] for start, end in window.offsets]
            yield _Sentence(
                number,
                window.ids,
                [(place[0][0], place[-1][1]) if place else None for place in places],
                [start in inside_words or start < end for (_, end), (start, _) in pairwise([(0, 0), *window.offsets])],
            )


def _entities(sentence: _Sentence, log_probabilities: np.ndarray, labels: list[str]) -> list[dict[str, Any]]:
    """The spans of the likeliest tags in which I follows its own type, and no word is cut. `labels` is O, B, I, B, …"""
    real = [(at, span) for at, span in enumerate(sentence.spans) if span]
    tags = np.arange(len(labels))
    is_inside = (tags > 0) & (tags % 2 == 0)
    # Both are indexed (previous tag, next tag).
    same_type = ((tags[:, None] + 1) // 2) == ((tags + 1) // 2)
    between_words = np.where(~is_inside | same_type, 0, -np.inf)
    within_word = np.where(same_type & (tags % 2 == 0), 0, -np.inf)

    best, came_from = np.where(tags == 0, 0, -np.inf), []
    for number, (at, _) in enumerate(real):
        paths = best[:, None] + (within_word if number and sentence.continues_word[at] else between_words)
        came_from.append(paths.argmax(0))
        best = paths.max(0) + log_probabilities[at]
    path = [int(best.argmax())]
    for step in came_from[:0:-1]:
        path.append(int(step[path[-1]]))

    entities: list[dict[str, Any]] = []
    for (at, (start, end)), tag in zip(real, reversed(path), strict=False):
        probability = float(np.exp(log_probabilities[at, tag]))
        if is_inside[tag]:
            entities[-1] |= {"end": end, "score": min(entities[-1]["score"], probability)}
        elif tag:
            entities.append({"start": start, "end": end, "label": labels[tag][2:], "score": probability})
    return entities
