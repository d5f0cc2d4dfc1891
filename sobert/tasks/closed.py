"""Will a question stay open and, if not, why? As in Kaggle's "Predict Closed Questions on Stack Overflow"."""

from sobert.tasks.classification import Classification
from sobert.tasks.recipes import Recipe, paper, quick

task = Classification(
    name="closed",
    known_labels=("open", "not a real question", "off topic", "not constructive", "too localized"),
    label_columns=("label", "openstatus"),
    question="Will this Stack Overflow question stay open? If not, for which reason will it be closed?",
    reading={"notices": False},
    recipes={
        "default": Recipe(learning_rate=5e-5, batch_size=8, epochs=3),
        "quick": quick(learning_rate=5e-5, batch_size=8, epochs=4),
        "paper": paper(learning_rate=1e-5, batch_size=32, max_length=512, class_weights=False),
    },
)
load, finetune, evaluate, predict = task.load, task.finetune, task.evaluate, task.predict
load_model, predict_each = task.load_model, task.predict_each
cross_validate = task.cross_validate
