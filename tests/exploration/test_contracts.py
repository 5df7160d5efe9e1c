"""What every criterion and every strategy must do, a user's own included."""

import numpy as np
import pytest
from scipy.special import entr, ndtr
from scipy.stats import multivariate_normal

import staymode as sm
from staymode.exploration import CRITERIA, STRATEGIES, Gating
from staymode.fitting.gate_fit import LARGEST_DEVIATION


class Variance(sm.Criterion):
    def information(self, gating):
        return gating.variance.sum(axis=-1)


class Sway(sm.Strategy):
    def episode(self, situation):
        for step in range(4):
            situation = yield situation.belief.task.rest + (-1) ** step


ALL_CRITERIA = {**CRITERIA, "own": Variance()}
ALL_STRATEGIES = {**STRATEGIES, "own": Sway()}


def random_gating(seed, paths=6, places=4):
    rng = np.random.default_rng(seed)
    roots = rng.normal(0, 0.4, (paths, places, places))
    return Gating(rng.normal(0, 0.4, (paths, places)), roots @ roots.swapaxes(1, 2))


@pytest.mark.parametrize("criterion", ALL_CRITERIA.values(), ids=ALL_CRITERIA)
class TestCriterion:
    @pytest.mark.parametrize("seed", range(3))
    def test_each_path_is_valued_alone_and_in_any_order_of_its_places(self, criterion, seed):
        gating, order = random_gating(seed), [2, 0, 3, 1]
        worth = criterion.information(gating)
        shuffled = Gating(gating.mean[:, order], gating.covariance[:, order][:, :, order])
        assert worth.shape == (6,) and np.isfinite(worth).all()
        assert criterion.information(Gating(gating.mean[2:3], gating.covariance[2:3])) == pytest.approx(worth[2:3])
        assert criterion.information(shuffled) == pytest.approx(worth)

    def test_known_ground_is_worth_no_more_than_new_ground(self, criterion):
        mean, covariance = np.array([np.ones(3), np.zeros(3)]), np.array([np.zeros((3, 3)), np.eye(3)])
        known, new = criterion.information(Gating(mean, covariance))
        assert known <= new

    def test_it_gets_past_a_patch(self, criterion, room, explorer_in, fly):
        data, modes = fly(explorer_in(room, criterion=criterion), room, 60)
        assert np.linalg.norm(data.next_states[-1] - room.target) < 0.6 and sum(modes) <= 3


def test_criteria_agree_with_sampling_and_closed_forms():
    gating = random_gating(0, paths=1)
    value = {name: criterion.information(gating)[0] for name, criterion in CRITERIA.items()}
    drawn = ndtr(
        LARGEST_DEVIATION * np.random.default_rng(0).normal(gating.mean[0], np.sqrt(gating.variance[0]), (200_000, 4))
    )
    marginal = (entr(drawn.mean(axis=0)) + entr(1 - drawn.mean(axis=0))).sum()
    assert value["indicator"] == pytest.approx(marginal, abs=0.02)
    assert value["bald"] == pytest.approx(marginal - (entr(drawn) + entr(1 - drawn)).mean(axis=0).sum(), abs=0.02)
    noisy, unit = gating.covariance[0] + 0.01 * np.eye(4), multivariate_normal(cov=np.eye(4)).entropy()
    assert value["joint"] == pytest.approx(multivariate_normal(cov=noisy).entropy() - unit)
    assert value["factorised"] == pytest.approx(multivariate_normal(cov=np.diag(np.diag(noisy))).entropy() - unit)


@pytest.mark.parametrize("strategy", ALL_STRATEGIES.values(), ids=ALL_STRATEGIES)
def test_a_strategy_keeps_to_its_limits_and_repeats_with_its_seed(strategy, room, explorer_in, fly):
    flights = []
    for _ in range(2):
        explorer = explorer_in(room, strategy=strategy, episode_steps=4)
        flights.append(fly(explorer, room)[0])
    assert 1 <= len(flights[0]) <= 4 and np.abs(flights[0].controls).max() <= 5
    assert np.array_equal(flights[0].controls, flights[1].controls)
    assert len(explorer.finish_episode().data) == len(flights[0])


class Scalar(sm.Criterion):
    def information(self, gating):
        return 1.0


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"criterion": Scalar()}, "for each of the"), ({"criterion": "best"}, "'bald'"), ({"strategy": 3}, "'modeopt'")],
)
def test_a_faulty_one_is_named(options, cause, room, explorer_in):
    with pytest.raises(sm.InputError, match=cause):
        explorer_in(room, **options).ask(room.start)
