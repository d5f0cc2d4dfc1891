"""A method is one or more parts, joined by `+`. `hybrid` stands for all that are cheap."""

import re

from sobert.errors import InputError

DEFAULT_METHOD = "hybrid"
DOCS_PARTS = ("bm25", "dense", "names", "prior")
#: These learn from linked questions.
LINKED_PARTS = ("neighbours", "classifier")
PARTS = (*DOCS_PARTS, *LINKED_PARTS, "dosa")
ENCODER_PARTS = ("dense", *LINKED_PARTS)
#: With fewer linked questions no combiner is learned, and the weights stay as they are for any site.
FEWEST_TO_COMBINE = 200


def read_method(method: str, *, linked: bool = False) -> tuple[str, ...]:
    """The method's parts. `linked` says whether there are linked questions."""
    names = {name.strip().replace("neighbors", "neighbours") for name in re.split("[+,]", str(method).lower())}
    if unknown := sorted(names - {*PARTS, "hybrid"}):
        raise InputError(
            f"{unknown[0]!r} is not an alignment method; use hybrid, {', '.join(PARTS)}, or several joined by +"
        )
    if not linked and (needy := sorted(names & {*LINKED_PARTS})):
        raise InputError(f"the {needy[0]} method needs linked questions; run `sobert finetune alignment --data` first")
    if "hybrid" in names:
        names |= {*DOCS_PARTS, *(LINKED_PARTS if linked else ())}
    return tuple(part for part in PARTS if part in names)


def name_method(parts: tuple[str, ...]) -> str:
    """The shortest way to write `parts`."""
    for whole in ((*DOCS_PARTS, *LINKED_PARTS), DOCS_PARTS):
        if parts[: len(whole)] == whole and not set(LINKED_PARTS) & set(parts[len(whole) :]):
            return "+".join(("hybrid", *parts[len(whole) :]))
    return "+".join(parts)
