"""Fine-tune a pretrained SOBert for NER beside the same model from random weights.

    python benchmarks/pretraining_gain.py MODEL NER_FOLDER

Each start takes the learning rate with the best span F1 on dev, and is then scored once on test.
"""

import argparse
import tempfile
from pathlib import Path

from transformers import AutoTokenizer, set_seed

from sobert import SOBertConfig, SOBertForMaskedLM
from sobert.tasks import ner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", help="a folder with train.txt, dev.txt and test.txt")
    parser.add_argument("--learning-rates", type=float, nargs="+", default=[3e-4, 1e-3])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        random = Path(scratch, "random")
        set_seed(0)
        SOBertForMaskedLM(SOBertConfig.from_pretrained(options.model)).save_pretrained(random)
        AutoTokenizer.from_pretrained(options.model).save_pretrained(random)

        print("| Start | Dev F1 by learning rate | Test F1 |\n|---|---|---|")
        for name, start in {"pretrained": options.model, "random weights": random}.items():
            runs = {
                rate: ner.finetune(options.data, start, out=Path(scratch, "tuned"), learning_rate=rate)
                for rate in options.learning_rates
            }
            dev = {rate: tuned.manifest["validation"]["span_f1"] for rate, tuned in runs.items()}
            test = ner.evaluate(runs[max(dev, key=dev.get)], options.data, split="test")["span_f1"]
            print(
                f"| {name} | {', '.join(f'{f1:.3f} at {rate:g}' for rate, f1 in dev.items())} | {test:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
