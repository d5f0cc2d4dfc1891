"""Sentence vectors for a site's passages and for the questions about it."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm
from transformers import AutoModel

from sobert.dosa.places import Scores
from sobert.dosa.question import Question
from sobert.hardware import has_native_bf16
from sobert.model.loading import load_for_inference, save_model
from sobert.pretraining.packing import like_length_rows
from sobert.storage import digest, file_identity

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENCODER_FOLDER = "encoder"
QUESTION_TOKENS, QUESTION_CHARACTERS = 128, 1500
BATCH_TOKENS = 2048


class Encoder:
    """Mean-pooled unit vectors from any encoder that was trained for them."""

    def __init__(self, name: str | Path, subject: str = "") -> None:
        self.model, self.tokenizer = load_for_inference(AutoModel, name, dtype=torch.float32)
        files = [file_identity(file) for file in sorted(Path(name).glob("*.*"))]
        self.identity = digest(str(name), getattr(self.model.config, "_commit_hash", None), files)
        self.name, self.subject = name, subject

    def save(self, folder: Path) -> None:
        save_model(self.model, self.tokenizer, folder / ENCODER_FOLDER)

    def embed_questions(self, questions: Sequence[Question], bulk: str | None = None) -> Scores:
        """Without the name of the site's subject, which would pull every question towards its introduction."""
        texts = [question.text[:QUESTION_CHARACTERS] for question in questions]
        if self.subject:
            name = re.compile(rf"\b((in|with|using|on|for) )?{re.escape(self.subject)}\b", re.IGNORECASE)
            texts = [name.sub("", text).strip() or text for text in texts]
        return self.embed(texts, QUESTION_TOKENS, bulk)

    @torch.inference_mode()
    def embed(self, texts: Sequence[str], max_length: int, bulk: str | None = None) -> Scores:
        """`bulk` names a long job, which runs in bf16. Others stay in fp32, so that no answer depends on its batch."""
        rows = self.tokenizer(list(texts), truncation=True, max_length=max_length, split_special_tokens=True)
        lengths = np.array([len(row) for row in rows["input_ids"]])
        vectors = np.empty((len(texts), self.model.config.hidden_size), np.float32)
        model = copy.deepcopy(self.model).bfloat16() if bulk and has_native_bf16() else self.model
        shown = {"desc": bulk, "disable": not bulk, "unit": "token", "unit_scale": True, "mininterval": 1}
        with tqdm(total=int(lengths.sum()), **shown) as progress:
            for batch in like_length_rows(lengths.tolist(), BATCH_TOKENS):
                ids = pad_sequence([torch.tensor(rows["input_ids"][row]) for row in batch], batch_first=True)
                mask = (torch.arange(ids.shape[1]) < torch.from_numpy(lengths[batch, None])).long().to(model.device)
                hidden = model(input_ids=ids.to(model.device), attention_mask=mask).last_hidden_state.float()
                vectors[batch] = torch.nn.functional.normalize((hidden * mask[..., None]).sum(1)).cpu().numpy()
                progress.update(int(lengths[batch].sum()))
        return vectors
