"""Does an answer or a comment say that some code, API or approach is obsolete?"""

from sobert.tasks.classification import Classification
from sobert.tasks.recipes import Recipe, paper, quick

# The starts of words and phrases that such a text tends to hold, the surest first. They rank and filter; the model decides.
CUES = (
    *("deprec", "depreciat", "obsole", "outdate", "out of date", "out-of-date", "out-dated", "supersed", "superced"),
    *("no longer", "renamed", "legacy", "removed", "replaced", "discontinu", "unmaintained", "abandoned"),
    *("end of life", "end-of-life", "anymore", "any more", "moved to", "moved into", "is gone", "dropped"),
    *("used to be", "old-style", "old style", "old way", "older", "nowadays", "these days", "in favo", "is now"),
    *("are now", "changed", "newer"),
)

task = Classification(
    name="obsoletion",
    known_labels=("not obsolete", "obsolete"),
    question="Does this Stack Overflow answer or comment say that some code, API or approach is deprecated, "
    "removed, renamed or superseded?",
    reading={"cues": CUES},
    recipes={
        "default": Recipe(learning_rate=4e-5, batch_size=8, epochs=4, max_length=256),
        "quick": quick(learning_rate=5e-5, batch_size=8, epochs=4),
        "paper": paper(learning_rate=1e-4, batch_size=32, max_length=512, class_weights=True),
    },
)
load, finetune, evaluate, predict = task.load, task.finetune, task.evaluate, task.predict
load_model, predict_each = task.load_model, task.predict_each
