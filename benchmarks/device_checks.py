"""Check the fast path on the device at hand against the plain one. `pretraining_speed.py` runs this first."""

import copy

import torch

from sobert import SOBertConfig, SOBertForMaskedLM
from sobert.hardware import default_device, has_native_bf16
from sobert.model.attention import has_varlen_kernel
from sobert.pretraining.trainer import compile_layers

# Two batches of one shape but different numbers of documents, as in training.
BATCHES = ([2048], [700, 1, 323, 1024]), ([5, 2043], [64] * 32)


def packed_batch(rows: tuple[list[int], ...], device: torch.device) -> dict[str, torch.Tensor]:
    positions = torch.stack([torch.cat([torch.arange(length) for length in row]) for row in rows])
    ids = torch.randint(1, 512, positions.shape)
    labels = ids.where(torch.rand(ids.shape) < 0.15, -100)
    return {"input_ids": ids.to(device), "position_ids": positions.to(device), "labels": labels.to(device)}


def loss_and_gradient(model: SOBertForMaskedLM, batch: dict, *, bf16: bool, **options: bool) -> tuple:
    model.zero_grad()
    with torch.autocast(model.device.type, torch.bfloat16, enabled=bf16):
        loss = model(**batch, **options).loss
    loss.backward()
    return loss.item(), torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def check(name: str, value: float, limit: float) -> None:
    print(f"- {name}: {value:.2g} (limit {limit:g})", flush=True)
    if not value <= limit:
        raise SystemExit("The fast path disagrees with the plain one on this device.")


def check_device() -> None:
    torch.manual_seed(0)
    device, bf16 = default_device(), has_native_bf16()
    for head_size in (64, 96):  # Base's and Large's
        varlen = bf16 and has_varlen_kernel(device, head_size)
        print(f"Head size {head_size} on {device.type}, bf16 {bf16}, variable-length kernel {varlen}:")
        shape = {"hidden_size": 2 * head_size, "num_attention_heads": 2, "intermediate_size": 256, "vocab_size": 512}
        config = SOBertConfig(**shape, num_hidden_layers=2, hidden_dropout_prob=0.0, initializer_range=0.08)
        plain = SOBertForMaskedLM(config).to(device).train()
        fast = copy.deepcopy(plain)
        if device.type == "cuda":
            compile_layers(fast)
        for rows in BATCHES:
            batch = packed_batch(rows, device)
            loss, gradient = loss_and_gradient(plain, batch, bf16=False, output_attentions=True)
            fast_loss, fast_gradient = loss_and_gradient(fast, batch, bf16=bf16, loss_only=True)
            check("error of the loss", abs(fast_loss - loss), 0.01)
            check("relative error of the gradient", ((fast_gradient - gradient).norm() / gradient.norm()).item(), 0.05)

        del batch["labels"]
        changed = batch["input_ids"].clone()
        changed[0, :5] = 1
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            difference = fast(**batch).logits - fast(**batch | {"input_ids": changed}).logits
        check("change in the other documents when one changes", difference.flatten(0, 1)[5:].abs().max().item(), 0)


if __name__ == "__main__":
    check_device()
