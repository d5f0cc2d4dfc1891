"""Will a question stay open and, if not, why? As in Kaggle's "Predict Closed Questions on Stack Overflow"."""

from sobert.tasks.classification import Classification

_task = Classification(
    "closed",
    known_labels=("open", "not a real question", "off topic", "not constructive", "too localized"),
    label_columns=("label", "openstatus"),
)
load, finetune, evaluate, predict = _task.load, _task.finetune, _task.evaluate, _task.predict
load_model, predict_each = _task.load_model, _task.predict_each
