"""A question's quality, as in Kaggle's "60k Stack Overflow Questions with Quality Rating"."""

from sobert.tasks.classification import Classification
from sobert.tasks.recipes import Recipe, paper, quick

task = Classification(
    name="quality",
    known_labels=("HQ", "LQ_EDIT", "LQ_CLOSE"),
    label_columns=("label", "y"),
    question="What is the quality of this Stack Overflow question? HQ is high quality. A label that starts with LQ is "
    "low quality: LQ_EDIT if others must edit the question, LQ_CLOSE if it will be closed.",
    reading={"notices": False},
    recipes={
        "default": Recipe(learning_rate=5e-5, batch_size=8, epochs=2),
        "quick": quick(learning_rate=5e-5, batch_size=16, epochs=2),
        "paper": paper(learning_rate=1e-5, batch_size=32, max_length=512, class_weights=False),
    },
)
load, finetune, evaluate, predict = task.load, task.finetune, task.evaluate, task.predict
load_model, predict_each = task.load_model, task.predict_each
cross_validate = task.cross_validate
