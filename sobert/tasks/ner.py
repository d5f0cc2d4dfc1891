"""Software entities in a post, with the 20 types of StackOverflowNER (Tabassum et al., ACL 2020)."""

from sobert.tasks.recipes import Recipe, paper, quick
from sobert.tasks.tagging import Tagging

task = Tagging(
    name="ner",
    recipes={
        "default": Recipe(learning_rate=1e-4, batch_size=8, epochs=4),
        "quick": quick(learning_rate=1e-4, batch_size=8, epochs=3),
        "paper": paper(learning_rate=1e-4, batch_size=16, max_length=128, class_weights=True),
    },
)
load, finetune, evaluate, predict = task.load, task.finetune, task.evaluate, task.predict
load_model, predict_each = task.load_model, task.predict_each
