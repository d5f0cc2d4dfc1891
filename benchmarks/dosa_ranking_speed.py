"""`DOSAModel.rank` beside stock constrained beam search, on the same model, labels and questions.

    python benchmarks/dosa_ranking_speed.py MODEL QUESTIONS [--docs SITE]

MODEL is a DOSA aligner or, with --docs, any causal language model. The peer is `generate` with
`prefix_allowed_tokens_fn` over a trie of dictionaries, and as many beams as labels are asked for. It renormalises
over the allowed tokens and has no length penalty, so both look for the same labels.
"""

import argparse
import json
import time
from collections import defaultdict
from itertools import islice

import torch

from sobert.dosa import Aligner, Docs, DOSAModel
from sobert.dosa.question import Question
from sobert.records import read_records


def stock_search(model, top_k):
    end, allowed = model.trie.eos_token_id, defaultdict(set)
    for sequence in model.trie.sequences:
        for place, token in enumerate(sequence):
            allowed[sequence[:place]].add(token)

    def search(text):
        prompt = torch.tensor(model.encode([text]), device=model.language_model.device)
        output = model.language_model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            prefix_allowed_tokens_fn=lambda _, row: list(allowed.get(tuple(row[prompt.shape[1] :].tolist()), [end])),
            num_beams=top_k,
            num_return_sequences=top_k,
            max_new_tokens=model.trie.depth,
            renormalize_logits=True,
            length_penalty=0.0,
            eos_token_id=end,
            pad_token_id=end,
        )
        return model.labels[model.trie.identify(output[:, prompt.shape[1] :])[0]]

    return search


def timed(search, texts):
    wall, cpu = time.perf_counter(), time.process_time()
    labels = [search(text) for text in texts]
    return labels, (time.perf_counter() - wall) / len(texts), (time.process_time() - cpu) / len(texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("questions")
    parser.add_argument("--docs")
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--top-k", type=int, nargs="+", default=[5, 20])
    arguments = parser.parse_args()
    if arguments.docs:
        model = DOSAModel.from_docs(Docs.load(arguments.docs), arguments.model)
    else:
        model = Aligner.from_pretrained(arguments.model).dosa
    texts = [model.text_of(Question.read(row)) for row in islice(read_records(arguments.questions), arguments.count)]
    model.rank("warm up")
    for top_k in arguments.top_k:
        ours, wall, cpu = timed(lambda text, top_k=top_k: model.rank(text, top_k)[0][0], texts)
        theirs, stock_wall, stock_cpu = timed(stock_search(model, top_k), texts)
        figures = {"seconds": wall, "stock_seconds": stock_wall, "speed_up": stock_wall / wall}
        figures |= {"cpu_seconds": cpu, "stock_cpu_seconds": stock_cpu, "cpu_speed_up": stock_cpu / cpu}
        same = sum(label == other for label, other in zip(ours, theirs, strict=True))
        rounded = {name: round(value, 3) for name, value in figures.items()}
        print(json.dumps({"top_k": top_k, "labels": len(model.labels), **rounded, "same_top": f"{same}/{len(texts)}"}))


if __name__ == "__main__":
    main()
