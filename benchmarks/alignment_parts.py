"""What each part of an aligner adds, as a Markdown table of hit@1 / hit@5.

    python benchmarks/alignment_parts.py ALIGNER QUESTIONS [--dosa DOSA_ALIGNER]

Each row adds one part to those above it. Nothing is fitted again: a row has the weights that its method would have,
and the combiner, which reads all parts, comes last. Only questions with links are read.
"""

import argparse

from sobert.dosa import Aligner
from sobert.dosa.metrics import score_links
from sobert.dosa.question import Question
from sobert.records import read_records

LEVELS = ("chapter", "section", "entry")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("aligner")
    parser.add_argument("questions")
    parser.add_argument("--dosa", help="an aligner for the same site whose DOSA model is added at the end")
    arguments = parser.parse_args()
    ranker = Aligner.from_pretrained(arguments.aligner).ranker
    rows = [row for row in read_records(arguments.questions) if row["links"]]
    batch = ranker.batch([Question.read(row) for row in rows])

    def print_row(name, scores):
        cells = (f"{scores[f'{n}@1']:.3f} / {scores[f'{n}@5']:.3f}" if f"{n}@1" in scores else "" for n in LEVELS)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    def measure(name):
        links = [[ranker.docs.nodes[node].link for node in ranking.nodes] for ranking in ranker.rank(batch, 20)]
        print_row(name, scores := score_links(ranker.docs, [row["links"] for row in rows], links))
        return scores

    signals, combiner = {part: ranker.signals[part] for part in ranker.parts}, ranker.combiner
    ranker.signals, ranker.combiner = {}, None
    print(f"| Parts | {' | '.join(map(str.capitalize, LEVELS))} |\n|---|---|---|---|")
    for part, signal in signals.items():
        ranker.add(part, signal)
        scores = measure(f"+ `{part}`")
    if combiner:
        ranker.combiner = combiner
        measure("+ the combiner")
    if arguments.dosa:
        ranker.add("dosa", Aligner.from_pretrained(arguments.dosa).ranker.signals["dosa"])
        measure("+ `dosa`")
    print_row("Always the commonest gold links", scores["baseline"])


if __name__ == "__main__":
    main()
