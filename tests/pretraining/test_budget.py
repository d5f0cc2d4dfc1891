import pytest

from sobert import InputError
from sobert.pretraining.budget import budget


@pytest.mark.parametrize(("size", "hours", "dollars"), [("base", 672, 374), ("large", 2880, 1600)])
def test_the_papers_costs_follow_from_its_inputs(size, hours, dollars):
    assert budget(size, gpu_hours=hours, speedup=1.8, price=1)["cost"] == pytest.approx(dollars, abs=1)
    assert budget(size, preset="paper")["cost"] == pytest.approx(dollars, abs=1)


def test_a_speed_gives_hours_and_cost():
    plan = budget("base", tokens=7.2e9, tokens_per_second=1e5, devices=4, price=2.5)
    assert (plan["gpu_hours"], plan["hours"], plan["cost"]) == (20, 5, 50)
    assert plan["tokens_at_20_per_parameter"] == 20 * plan["parameters"]
    assert budget("mini")["cost"] is None
    with pytest.raises(InputError, match="devices is 0"):
        budget(devices=0)
