"""Time prediction beside a stock pipeline, and a fine-tuning epoch beside the stock Trainer, on the same weights.

python benchmarks/task_speed.py predict MODEL POSTS [--count 2000]
python benchmarks/task_speed.py finetune TASK DATA [--model NAME] [--count 500]
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from itertools import chain, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import transformers
from transformers.pipelines.text_classification import TextClassificationPipeline
from transformers.pipelines.token_classification import TokenClassificationPipeline

from sobert import tasks
from sobert.hardware import precision_arguments
from sobert.records import read_records
from sobert.saved import saved_task
from sobert.tasks.prose import prose_of
from sobert.tasks.reading import classifier_text
from sobert.text import post_parts

STOCK_BATCH = 16


def timed(job):
    start = time.perf_counter()
    result = job()
    return result, time.perf_counter() - start


def command(*words):
    """Seconds, and the peak memory in MB of the largest command so far."""
    _, seconds = timed(
        lambda: subprocess.run([sys.executable, "-m", "sobert", *words], check=True, stdout=subprocess.DEVNULL)
    )
    return {"seconds": seconds, "peak_mb": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024}


def predict(model, posts, count, peers, memory):
    rows = islice(read_records(posts), count)
    posts = [dict(zip(("title", "body", "format"), post_parts(row), strict=True)) for row in rows]
    name = saved_task(model)
    task = tasks.module_of(name)
    tuned = task.load_model(model)
    parts = {"model": tuned.model, "tokenizer": tuned.tokenizer}
    # The stock pipeline is handed the text that ours prepares, off the clock.
    if name == "ner":
        texts = [" ".join(word.text for word in chain(*prose_of(post).sentences)) or "." for post in posts]
        stock, options = TokenClassificationPipeline(**parts), {"aggregation_strategy": "first", "stride": 0}
    else:
        texts = [classifier_text(post, **tuned.reading) for post in posts]
        stock, options = TextClassificationPipeline(**parts), {"truncation": True}

    task.predict(tuned, posts[:2])
    ours, seconds = timed(lambda: task.predict(tuned, posts))
    report = {"posts": len(posts), "predict": seconds}
    for batch in peers:
        theirs, seconds = timed(lambda batch=batch: stock(texts, batch_size=batch, **options))
        report[f"stock, batch {batch}"] = {"seconds": seconds, "ratio": seconds / report["predict"]}
        if name != "ner":
            report["same_labels"] = sum(a["label"] == b["label"] for a, b in zip(ours, theirs, strict=True))
    halved = task.load_model(model, "bfloat16")
    rough, report["predict, bfloat16"] = timed(lambda: task.predict(halved, posts))
    if name != "ner":
        report["same_labels, bfloat16"] = sum(a["label"] == b["label"] for a, b in zip(ours, rough, strict=True))

    few = posts[:20]
    pipeline = transformers.pipeline("ner" if name == "ner" else "text-classification", model)
    report["one post, warm"] = {
        "predict": timed(lambda: [task.predict(tuned, post) for post in few])[1] / len(few),
        "pipeline": timed(lambda: [pipeline(post) for post in few])[1] / len(few),
        "stock": timed(lambda: [stock(text, **options) for text in texts[:20]])[1] / len(few),
    }
    report["one post, cold command"] = command("predict", model, posts[0]["body"])
    for times in (1, 10) if memory else ():
        with TemporaryDirectory() as folder:
            path = Path(folder, "posts.jsonl")
            path.write_text("".join(json.dumps(post) + "\n" for post in islice(cycle(posts), times * len(posts))))
            report[f"command, {times * len(posts)} posts"] = command("predict", model, "--input", str(path))
    return report


class Stopwatch(transformers.TrainerCallback):
    def on_train_begin(self, args, state, control, **parts):
        self.start, self.batch = time.perf_counter(), args.per_device_train_batch_size

    def on_train_end(self, *args, **parts):
        self.seconds = time.perf_counter() - self.start


def finetune(name, data, model, count):
    """Both sides take the same rows, tokens, batch size and precision."""
    task = tasks.module_of(name).task
    rows = task.for_training(task.examples(data), 42, data)["train"][:count]
    watch, report, model = Stopwatch(), {"rows": len(rows)}, model or task.recipe("quick").model
    with TemporaryDirectory() as folder:
        options = {"num_train_epochs": 1, "per_device_train_batch_size": STOCK_BATCH, "disable_tqdm": True}
        tuned = task.fit({"train": rows}, model, Path(folder), preset="paper", callbacks=[watch], **options)
        report["sobert"] = watch.seconds
        features = [{key: row[key] for key in ("input_ids", "labels")} for row in task.features(tuned, rows)]
        kind = (
            transformers.DataCollatorForTokenClassification if name == "ner" else transformers.DataCollatorWithPadding
        )
        for strategy in "random", "group_by_length":
            args = transformers.TrainingArguments(
                folder, save_strategy="no", train_sampling_strategy=strategy, **options, **precision_arguments()
            )
            network = task.auto_class.from_pretrained(model, num_labels=len(tuned.labels))
            trainer = transformers.Trainer(network, args, kind(tuned.tokenizer), features, callbacks=[watch])
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
            report[f"stock, {strategy}"] = {"seconds": watch.seconds, "ratio": watch.seconds / report["sobert"]}
    return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = parser.add_subparsers(required=True)
    job = jobs.add_parser("predict")
    job.set_defaults(run=predict)
    job.add_argument("model")
    job.add_argument("posts")
    job.add_argument("--count", type=int, default=2000)
    job.add_argument("--peers", type=int, nargs="+", default=[STOCK_BATCH, 1], help="the stock pipeline's batch sizes")
    job.add_argument(
        "--memory", action="store_true", help="also run the command on the posts, and on ten times as many"
    )
    job = jobs.add_parser("finetune")
    job.set_defaults(run=finetune)
    job.add_argument("name", metavar="task")
    job.add_argument("data")
    job.add_argument("--model")
    job.add_argument("--count", type=int, default=500)
    arguments = vars(parser.parse_args())
    transformers.logging.set_verbosity_error()
    print(json.dumps(arguments.pop("run")(**arguments), indent=2))
