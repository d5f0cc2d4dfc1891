import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from sobert import InputError
from sobert.tasks import obsoletion
from sobert.tasks.calibration import fit_span_scores, fit_temperature, rate_correction, span_chance
from sobert.tasks.metrics import ClassScores, SpanScores, class_scores


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abcd")), min_size=1, max_size=30))
def test_averages_are_scikit_learns(pairs):
    gold, said = zip(*pairs, strict=True)
    expected = {
        "accuracy": metrics.accuracy_score(gold, said),
        "balanced_accuracy": metrics.balanced_accuracy_score(gold, said),
    }
    for average in "macro", "weighted":
        scores = metrics.precision_recall_fscore_support(gold, said, average=average, zero_division=0)
        expected |= {f"{average}_{name}": scores[at] for at, name in enumerate(["precision", "recall", "f1"])}
    assert class_scores(said, gold) == pytest.approx(expected)


def test_the_interval_and_the_matrix_match_those_made_the_long_way():
    draw = np.random.default_rng(1)
    gold = draw.choice(list("abc"), 150)
    said = np.where(draw.random(150) < 0.6, gold, "a")
    scores = ClassScores().compute(predictions=said.tolist(), references=gold.tolist())
    resampled = [metrics.f1_score(gold[at], said[at], average="macro") for at in draw.integers(150, size=(300, 150))]
    assert scores["macro_f1_interval"] == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.02)
    matrix = [list(row.values()) for row in scores["confusion"].values()]
    assert matrix == metrics.confusion_matrix(gold, said).tolist()


def test_a_span_needs_both_ends_and_its_type():
    def spans(*triples):
        return [dict(zip(("start", "end", "label"), triple, strict=True)) for triple in triples]

    gold, said = [spans((0, 2, "A"), (3, 5, "B")), spans((0, 2, "A")), []], [spans((0, 2, "A"), (3, 5, "A"))] * 3
    scores = SpanScores().compute(predictions=said, references=gold)
    assert (scores["span_precision"], scores["span_recall"]) == pytest.approx((2 / 6, 2 / 3))
    assert scores["confusion"]["B"]["A"] == 1
    assert scores["confusion"]["O"]["A"] == 3
    assert SpanScores().compute(predictions=[[]], references=[[]])["span_f1"] == 0


def test_calibration_finds_a_known_distortion():
    draw = np.random.default_rng(0)
    logits = draw.normal(size=(4000, 3)) * 2
    gold = (logits + draw.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * 3, gold, np.ones(4000)) == pytest.approx(3, rel=0.06)

    chances = draw.random(4000)
    calibration = fit_span_scores(chances**2 / (chances**2 + (1 - chances) ** 2), draw.random(4000) < chances, 2000)
    assert span_chance(0.9, calibration) == pytest.approx(0.75, abs=0.03)


def test_a_small_flawless_validation_set_does_not_bring_certainty():
    logits = np.tile([[0.1, -0.1], [-0.1, 0.1]], (10, 1)) * 10
    temperature = fit_temperature(logits, np.tile([0, 1], 10), np.ones(20))
    assert 0.95 < softmax(logits[0] / temperature)[0] < 0.99


def test_class_rates_follow_bayes_rule(classifier):
    assumed = {"open": 0.5, "a": 0.3, "b": 0.2}
    corrected = softmax(np.log([0.5, 0.3, 0.2]) + rate_correction(assumed, {"Open": 0.94}))
    assert corrected == pytest.approx([0.94, 0.036, 0.024])
    rare, usual = (obsoletion.predict(classifier, "a", class_rates={"obsolete": rate}) for rate in (0.01, 0.5))
    odds = [row["scores"]["obsolete"] / row["scores"]["not obsolete"] for row in (rare, usual)]
    assert odds[1] / odds[0] == pytest.approx(99)


@pytest.mark.parametrize("rates", [{"c": 0.5}, {"a": 94}, {"a": 0.5, "b": 0.2}, "equal"])
def test_impossible_rates_are_refused(rates):
    with pytest.raises(InputError, match="class rate"):
        rate_correction({"a": 0.5, "b": 0.5}, rates)


def test_cross_validation_scores_every_row_once_beside_tfidf(labelled, pretrained):
    scores = obsoletion.cross_validate(labelled, pretrained, folds=2, num_train_epochs=8)
    assert scores["examples"] == sum(sum(row.values()) for row in scores["confusion"].values()) == 100
    assert min(scores["macro_f1"], scores["tfidf"]["macro_f1"]) > 0.9 > scores["baseline"]["macro_f1"]
    with pytest.raises(InputError, match="Cannot make 99 folds"):
        obsoletion.cross_validate(labelled, pretrained, folds=99)
