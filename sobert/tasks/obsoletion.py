"""Does an answer or a comment say that some code, API or approach is obsolete?"""

from typing import TYPE_CHECKING, Any

from sobert.storage import StrPath
from sobert.tasks.classification import Classification, ClassRates
from sobert.tasks.recipes import Recipe, paper, quick
from sobert.tasks.tuned import TaskModel

if TYPE_CHECKING:
    from datasets import Dataset

    from sobert.dump.filters import Names, When

# The starts of words and phrases that such a text tends to hold, the surest first.
# They only rank and filter: the model decides.
CUES = (
    *("deprec", "depreciat", "obsole", "outdate", "out of date", "out-of-date", "out-dated", "supersed", "superced"),
    *("no longer", "renamed", "legacy", "removed", "replaced", "discontinu", "unmaintained", "abandoned"),
    *("end of life", "end-of-life", "anymore", "any more", "moved to", "moved into", "is gone", "dropped"),
    *("used to be", "old-style", "old style", "old way", "older", "nowadays", "these days", "in favo", "is now"),
    *("are now", "disappeared", "changed in", "newer"),
)

task = Classification(
    name="obsoletion",
    known_labels=("not obsolete", "obsolete"),
    question="Does this Stack Overflow answer or comment say that some code, API or approach is deprecated, "
    "removed, renamed or superseded?",
    reading={"cues": CUES},
    recipes={
        "default": Recipe(learning_rate=5e-5, batch_size=8, epochs=3, max_length=256),
        "quick": quick(learning_rate=5e-5, batch_size=8, epochs=4),
        "paper": paper(learning_rate=1e-4, batch_size=32, max_length=512, class_weights=True),
    },
)
load, finetune, evaluate, predict = task.load, task.finetune, task.evaluate, task.predict
load_model, predict_each = task.load_model, task.predict_each
cross_validate = task.cross_validate


def scan(
    model: StrPath | TaskModel,
    source: StrPath,
    *,
    tags: "Names | None" = None,
    since: "When | None" = None,
    until: "When | None" = None,
    threshold: float = 0.5,
    prefilter: bool = True,
    class_rates: ClassRates = None,
    **loading: Any,
) -> "Dataset":
    """A dump's answers to review: first those that a comment calls obsolete, then those that warn of something old.

    With `prefilter`, the model reads only the answers and comments that hold one of `CUES`.
    """
    from datasets import Dataset

    from sobert.dump.filters import Filters
    from sobert.tasks.scanning import FEATURES, answers_to_review, in_review_order

    filters, tuned = Filters.of(tags, since, until), load_model(model, **loading)
    answers = answers_to_review(task, tuned, source, filters, CUES if prefilter else (), threshold, class_rates)
    rows = in_review_order(answers)
    return Dataset.from_dict({name: [row[name] for row in rows] for name in FEATURES}, FEATURES)
