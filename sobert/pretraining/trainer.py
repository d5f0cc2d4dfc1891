"""The `Trainer` for masked language modelling on `MaskedRows`."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from transformers import TrainerControl

from sobert.errors import TrainingError
from sobert.model.heads import IGNORED, SOBertForMaskedLM, labelled_indices, summed_cross_entropy
from sobert.pretraining.arguments import PretrainingArguments, device_count
from sobert.pretraining.checkpoints import RunFolder, stop_requests
from sobert.pretraining.masking import MaskedRows
from sobert.pretraining.throughput import Throughput, matmul_peak, work_of
from sobert.training import QuietTrainer


def _sum_over_devices(values: Tensor) -> Tensor:
    # Not through accelerate, which takes DeepSpeed's CPU ranks for one process and so misreports the loss.
    if device_count() > 1:
        dist.all_reduce(values)
    return values


def compile_layers(model: SOBertForMaskedLM) -> None:
    """The layers share one compiled graph, which is far quicker to build than the whole model's."""
    for layer in model.bert.encoder.layer:
        layer.compile()
    model.head.compile(dynamic=True)  # the number of labelled tokens changes with each batch


def _detach_bias_alias(model: Any, tied: dict[str, str]) -> None:
    """BERT-style heads hold their bias under two names, which FSDP refuses. The unused one becomes a frozen copy."""
    for alias in tied.values():
        owner, _, name = alias.rpartition(".")
        if name == "bias":
            holder = model.get_submodule(owner)
            holder.bias = torch.nn.Parameter(holder.bias.detach().clone(), requires_grad=False)


class PretrainingTrainer(QuietTrainer):
    """The loss is the mean over a whole step's labelled tokens, however the step is cut into batches and devices."""

    control: TrainerControl

    def __init__(self, model: Any, args: PretrainingArguments, train: MaskedRows, held_out: MaskedRows, **kwargs: Any):
        super().__init__(model, args, train.collate, train, held_out, **kwargs)
        self.model_accepts_loss_kwargs = True  # the Trainer then leaves the loss's scale alone
        self.folder = RunFolder(Path(args.output_dir))
        self._is_sobert = isinstance(model, SOBertForMaskedLM)
        self._vocabulary_head = model.get_output_embeddings()
        self._is_saving = False
        self._tied = dict(model.all_tied_weights_keys)
        if self.is_fsdp_enabled:
            _detach_bias_alias(model, self._tied)
        # Compiled layers have not been tried with sharded weights.
        alone = args.device.type == "cuda" and not (
            args.torch_compile or self.is_fsdp_enabled or self.is_deepspeed_enabled
        )
        if self._is_sobert and (alone if args.compile_layers is None else args.compile_layers):
            compile_layers(model)
        dtype = torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else torch.float32
        peak = args.peak_tflops * 1e12 if args.peak_tflops else matmul_peak(args.device, dtype)
        self.throughput = Throughput(model, peak * device_count())

    def train(self, *args: Any, **kwargs: Any) -> Any:
        self.throughput.restart()
        with stop_requests() as self._stop_requested:
            return super().train(*args, **kwargs)

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> tuple[list[Any], int]:
        batches = [next(epoch_iterator) for _ in range(num_batches)]
        work = sum(work_of(batch.pop("lengths"), (batch["labels"] != IGNORED).sum()) for batch in batches)
        tokens, _, labelled = counts = _sum_over_devices(torch.as_tensor(work).to(device)).tolist()
        self.throughput.add_step(counts)
        self.state.num_input_tokens_seen += tokens
        return batches, max(labelled, 1)

    def _track_num_input_tokens(self, inputs: Any) -> None:
        """Counted in `get_batch_samples`, without the padding."""

    def floating_point_ops(self, inputs: Any) -> int:
        return 0  # the stock estimate walks all parameters at every batch; `Throughput` counts instead

    def compute_loss(self, model: Any, inputs: dict[str, Tensor], num_items_in_batch: int = 1, **kwargs: Any) -> Tensor:
        # Gradients are averaged over the devices afterwards.
        return self._summed_loss(model, inputs) * (device_count() / num_items_in_batch)

    def _summed_loss(self, model: Any, inputs: dict[str, Tensor]) -> Tensor:
        if self._is_sobert:
            return model(**inputs, num_items_in_batch=1, loss_only=True).loss
        keep = labelled_indices(inputs["labels"])
        with self._vocabulary_head.register_forward_pre_hook(lambda _, states: states[0].flatten(0, 1)[keep]):
            logits = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"]).logits
        if logits.ndim == 3:  # the model multiplied by its head's weights itself
            logits = logits.flatten(0, 1)[keep]
        return summed_cross_entropy(logits, inputs["labels"].flatten()[keep])

    @torch.no_grad()
    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        """The mean loss over the held-out rows' hidden tokens."""
        model, rows, size = self.model_wrapped, self.eval_dataset, self.args.per_device_eval_batch_size
        model.eval()
        rank = dist.get_rank() if device_count() > 1 else 0
        filler = rows[0] | {"labels": np.full_like(rows[0]["labels"], IGNORED)}
        totals = torch.zeros(2, device=self.args.device)
        for first in range(0, len(rows), size * device_count()):
            start = first + rank * size
            # Unlabelled rows fill the end: sharded weights need all devices to run, and compiled layers one shape.
            batch = rows.collate([rows[at] if at < len(rows) else filler for at in range(start, start + size)])
            del batch["lengths"]
            loss = self._summed_loss(model, self._prepare_inputs(batch))
            totals += torch.stack([loss.float(), (batch["labels"] != IGNORED).sum().to(loss.device)])
        loss, labelled = _sum_over_devices(totals).tolist()
        metrics = {"eval_loss": loss / max(labelled, 1)}
        self._stop_unless_finite(metrics["eval_loss"], "validation loss")
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            logs |= self.throughput.report(self.state.max_steps - self.state.global_step)
            self._logged_at = time.perf_counter()
        super().log(logs, start_time)

    def _maybe_log_save_evaluate(self, tr_loss: Tensor, grad_norm: Any, *args: Any, **kwargs: Any) -> None:
        """Runs after every step, before anything is saved. All devices reach the same verdict."""
        # With fp16, an infinite gradient is routine: the scaler skips that step.
        norm = 0.0 if grad_norm is None or self.args.fp16 else float(grad_norm)
        shared = tr_loss.new_tensor([tr_loss.item(), norm, self._stop_requested.is_set()])
        loss, norm, stop = (_sum_over_devices(shared) / device_count()).tolist()
        self._stop_unless_finite(loss, "loss")
        self._stop_unless_finite(norm, "gradient")
        tr_loss.fill_(loss)
        stops_early = stop > 0 and self.state.global_step < self.state.max_steps
        if stops_early:
            self.control.should_save, self.control.should_evaluate = True, False
        self._logged_at = time.perf_counter()  # `log` moves this on when it restarts the throughput's clock
        super()._maybe_log_save_evaluate(tr_loss, grad_norm, *args, **kwargs)
        self.throughput.leave_out(time.perf_counter() - self._logged_at)
        if stops_early:
            raise TrainingError(
                f"Stopped on request after saving step {self.state.global_step}; run the same command to resume."
            )

    def _stop_unless_finite(self, value: float, name: str) -> None:
        if not math.isfinite(value):
            kept = self.folder.last_checkpoint()
            raise TrainingError(
                f"The {name} is {value} at step {self.state.global_step}; "
                + (f"{kept} is the last good checkpoint, so continue from it" if kept else "start again")
                + " in a new folder with a lower learning rate."
            )

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Any] | None = None) -> None:
        # FSDP and DeepSpeed gather a copy for each name of a tied weight. It is stored once, as one process does.
        for used, stored in self._tied.items():
            if state_dict and used in state_dict:
                state_dict[stored] = state_dict.pop(used)
        super()._save(output_dir, state_dict)

    def _get_output_dir(self, trial: Any) -> str:
        return str(self.folder.staging if self._is_saving else self.folder.path)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        if self.state.best_global_step == self.state.global_step:
            self.state.best_model_checkpoint = str(self.folder.path / f"checkpoint-{self.state.global_step}")
        # Set aside, or the Trainer would record the staged path as the best checkpoint.
        best, self.state.best_global_step = self.state.best_global_step, None
        self._is_saving = True
        try:
            super()._save_checkpoint(*args, **kwargs)
        finally:
            self._is_saving, self.state.best_global_step = False, best
        self.wait_for_all()
        if self.args.should_save:
            self.folder.publish()
            self.folder.keep_latest(self.args.save_total_limit, self.state.best_model_checkpoint)
        self.wait_for_all()

    def wait_for_all(self) -> None:
        if device_count() > 1:
            dist.barrier()
