"""A question's quality, as in Kaggle's "60k Stack Overflow Questions with Quality Rating"."""

from sobert.tasks.classification import Classification

_task = Classification("quality", known_labels=("HQ", "LQ_EDIT", "LQ_CLOSE"), label_columns=("label", "y"))
load, finetune, evaluate, predict = _task.load, _task.finetune, _task.evaluate, _task.predict
load_model, predict_each = _task.load_model, _task.predict_each
