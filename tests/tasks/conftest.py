import json
import random

import pytest


@pytest.fixture(scope="session")
def posts():
    def draw_posts(count, seed):
        draw = random.Random(seed)
        for number in range(count):
            verdict, label = draw.choice([("is deprecated", "obsolete"), ("works well", "not obsolete")])
            text = f"<p>The <code>f{draw.randrange(999)}</code> call {verdict}.</p>"
            yield {"id": number, "text": text, "label": label}

    return draw_posts


@pytest.fixture(scope="session")
def labelled(posts, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "posts.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in posts(100, seed=0)))
    return path


@pytest.fixture(scope="session")
def classifier(pretrained, labelled):
    from sobert.tasks import obsoletion

    obsoletion.finetune(labelled, pretrained, out=labelled.parent / "model")
    return labelled.parent / "model"
