"""How long an aligner takes to open, to answer one question, and to answer a file of them.

python benchmarks/alignment_speed.py ALIGNER QUESTIONS [--predictions FILE]
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from sobert.dosa import Aligner
from sobert.records import read_records

SINGLE_QUESTIONS = 100


def timed(work, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    return work(*arguments), {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("aligner")
    parser.add_argument("questions")
    parser.add_argument("--predictions", type=Path, help="write the answers there, as JSON Lines")
    arguments = parser.parse_args()
    rows = list(read_records(arguments.questions))
    aligner, opening = timed(Aligner.from_pretrained, arguments.aligner)
    answers, whole = timed(aligner.align, rows)
    singles = [timed(aligner.align, row)[1] for row in rows[:SINGLE_QUESTIONS]]
    for clock in ("wall", "cpu"):
        median, slowest = np.percentile([1000 * single[clock] for single in singles], [50, 95])
        seconds = {"open_s": opening[clock], f"all_{len(rows)}_s": whole[clock]}
        figures = {**seconds, "one_median_ms": median, "one_95th_percentile_ms": slowest}
        print(json.dumps({"clock": clock, **{name: round(value, 1) for name, value in figures.items()}}))
    if arguments.predictions:
        lines = (json.dumps({"id": row["id"], **answer}) for row, answer in zip(rows, answers, strict=True))
        arguments.predictions.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
