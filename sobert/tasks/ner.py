"""Software entities in a post, with the 20 types of StackOverflowNER (Tabassum et al., ACL 2020)."""

from sobert.tasks.tagging import Tagging

_task = Tagging("ner", epochs=3)
load, finetune, evaluate, predict = _task.load, _task.finetune, _task.evaluate, _task.predict
load_model, predict_each = _task.load_model, _task.predict_each
