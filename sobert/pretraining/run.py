"""`pretrain`: a dump or a corpus → a masked language model's folder."""

import json
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from transformers import TrainerCallback, set_seed

from sobert.display import summary_html
from sobert.errors import InputError
from sobert.hub import Pushable
from sobert.model.configuration import SOBertConfig
from sobert.model.corpus_texts import open_corpus
from sobert.model.loading import load_config, readable_length
from sobert.model.sizes import size_named
from sobert.pretraining import start
from sobert.pretraining.arguments import PretrainingArguments, plan_steps, pretraining_arguments, row_layout
from sobert.pretraining.checkpoints import RunFolder
from sobert.pretraining.curves import loss_curves
from sobert.pretraining.masking import MaskedRows
from sobert.pretraining.preparation import rows_for, tokenizer_for
from sobert.pretraining.trainer import PretrainingTrainer
from sobert.storage import StrPath, cache_directory, digest, public_name

logger = logging.getLogger(__name__)

# The options that decide a run's weights. Others, such as the devices or the logging, may change when it resumes.
_DECISIVE = (
    *("max_length", "tokens_per_step", "max_steps", "seed", "data_seed", "mask_probability", "dropout", "optim"),
    *("learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "weight_decay", "max_grad_norm"),
    *("adam_beta1", "adam_beta2", "adam_epsilon"),
)


@dataclass(frozen=True)
class Pretrained(Pushable):
    """A finished run. It is a path too, so `from_pretrained` and `finetune` take it."""

    path: Path
    metrics: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def _repr_html_(self) -> str:
        return summary_html(self.metrics, self.path / "loss.png")


def pretrain(
    source: Any,
    out: StrPath,
    *,
    size: str | None = None,
    from_model: StrPath | None = None,
    tokenizer: StrPath | None = None,
    preset: str | None = None,
    format: str | None = None,
    callbacks: Sequence[TrainerCallback] = (),
    **fields: Any,
) -> Pretrained:
    """Pretrain a new SOBert of `size` (`tiny` by default), or continue any masked language model, `from_model`.

    `source` is a dump, a corpus, a list of either, a `Dataset` or a list of texts. `fields` are those of
    `PretrainingArguments`. Called again with the same arguments, it resumes from the last checkpoint in `out`.
    """
    folder = RunFolder(Path(out))
    folder.manifest()  # refuses a stranger's folder before the corpus is prepared
    trainer, run = build_trainer(
        source, out, size=size, from_model=from_model, tokenizer=tokenizer, preset=preset, format=format, **fields
    )
    for callback in callbacks:
        trainer.add_callback(callback)
    with ExitStack() as stack:
        if trainer.args.should_save:
            stack.enter_context(_sole_writer(folder))
        folder.check_is_same_run(run["settings"])
        metrics = (folder.manifest() or {}).get("metrics")
        trainer.wait_for_all()
        if metrics:
            logger.info("%s holds this run, finished", out)
        else:
            metrics = _train(trainer, run)
    return Pretrained(folder.path, metrics)


def build_trainer(
    source: Any,
    out: StrPath,
    *,
    size: str | None = None,
    from_model: StrPath | None = None,
    tokenizer: StrPath | None = None,
    preset: str | None = None,
    format: str | None = None,
    **fields: Any,
) -> tuple[PretrainingTrainer, dict[str, Any]]:
    """The trainer that `pretrain` runs, and its record, whose `settings` tell this run from another."""
    if from_model and (size or tokenizer or fields.get("vocab_size")):
        raise InputError("A continued model keeps its size and tokenizer; give either it or those.")
    base_model = from_model and public_name(from_model)
    size = None if from_model else size or "tiny"
    # DeepSpeed reads the batch size when the arguments are made, so it waits until that is known.
    draft = pretraining_arguments(str(out), size, preset, fields | {"deepspeed": None})
    config = load_config(from_model) if from_model else SOBertConfig.for_size(size or "")
    named_tokenizer = from_model or tokenizer
    vocabulary = start.masking_tokenizer(named_tokenizer) if named_tokenizer else None
    limit = readable_length(config, vocabulary) if from_model else None
    layout = row_layout(draft, config, limit)

    texts = open_corpus(source, format)
    if vocabulary is None:
        vocabulary = tokenizer_for(texts, draft.vocab_size or size_named(size or "").vocabulary)
    train, held_out = rows_for(texts, vocabulary, layout)

    set_seed(draft.seed)
    if from_model:
        model = start.continued_model(from_model, config, vocabulary)
    else:
        vocabulary.model_max_length = layout.max_length
        frequencies = train.unigram_log_probabilities(vocabulary.all_special_ids)
        model = start.new_model(size or "", vocabulary, layout.max_length, frequencies)
    if layout.packed:
        start.set_dropout(model, draft.dropout)

    args = pretraining_arguments(str(out), size, preset, plan_steps(draft, fields, train, size, config))
    steps_rows = args.max_steps * args.tokens_per_step // layout.row_tokens
    eval_rows = min(len(held_out), max(1, (args.eval_tokens or 0) // layout.row_tokens))
    seed = args.seed if args.data_seed is None else args.data_seed
    trainer = PretrainingTrainer(
        model,
        args,
        MaskedRows(train, steps_rows, vocabulary, probability=args.mask_probability, seed=seed),
        MaskedRows(held_out, eval_rows, vocabulary, probability=args.mask_probability, seed=0, always_hide=True),
        processing_class=vocabulary,
    )
    settings = {
        "model": size or start.fingerprint(model),
        "corpus": train.summary["content"],
        "row_tokens": layout.row_tokens,
        **_decisive_fields(args),
    }
    data = {"from": list(texts.sources) or None, "tokens": train.summary["tokens"]}
    return trainer, {"base_model": base_model, "training_data": data, "settings": settings}


def _decisive_fields(args: PretrainingArguments) -> dict[str, Any]:
    return json.loads(json.dumps({name: getattr(args, name) for name in _DECISIVE}))


def _sole_writer(folder: RunFolder) -> Any:
    lock = FileLock(cache_directory("locks") / f"{digest(folder.path.resolve())}.lock", timeout=0)
    try:
        return lock.acquire()
    except Timeout:
        raise InputError(f"Another process is pretraining into {folder.path}; stop it, or give a new folder.") from None


def _train(trainer: PretrainingTrainer, run: dict[str, Any]) -> dict[str, Any]:
    args, folder, rows = trainer.args, trainer.folder, trainer.train_dataset.rows
    parameters = trainer.model.num_parameters()
    if args.should_save:
        folder.record(run)
        folder.clear_staging()
    trainer.wait_for_all()
    checkpoint = folder.last_checkpoint()
    logger.info(
        "Pretraining %s parameters on %s tokens: %s steps of %s tokens%s",
        *(f"{count:,}" for count in (parameters, rows.summary["tokens"], args.max_steps, args.tokens_per_step)),
        f", resuming from {checkpoint}" if checkpoint else "",
    )
    trainer.train(resume_from_checkpoint=checkpoint)

    history = trainer.state.log_history
    if (
        not any("eval_loss" in entry and entry["step"] == args.max_steps for entry in history)
        or args.load_best_model_at_end
    ):
        trainer.evaluate()
    metrics = {
        "parameters": parameters,
        "steps": trainer.state.global_step,
        "tokens": trainer.state.num_input_tokens_seen,
        "eval_loss": next(entry["eval_loss"] for entry in reversed(history) if "eval_loss" in entry),
        "unigram_loss": trainer.eval_dataset.unigram_loss(),
    }
    trainer.save_model(str(folder.staging), _internal_call=True)
    if args.should_save:
        trainer.state.save_to_json(str(folder.staging / "trainer_state.json"))
        loss_curves(history, metrics["unigram_loss"]).savefig(folder.staging / "loss.png", dpi=120)
        folder.publish()
        folder.record(run, metrics)
    trainer.wait_for_all()
    return metrics
