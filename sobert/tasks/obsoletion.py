"""Does an answer or a comment say that some code, API or approach is obsolete?"""

from sobert.tasks.classification import Classification

_task = Classification("obsoletion", known_labels=("not obsolete", "obsolete"))
load, finetune, evaluate, predict = _task.load, _task.finetune, _task.evaluate, _task.predict
load_model, predict_each = _task.load_model, _task.predict_each
