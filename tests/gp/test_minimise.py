import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from staymode.numerics.optimising import minimise

START = np.array([-1.2, 1.0])


def descend(curvature, budget):
    return minimise(lambda x: (rosen(x), rosen_der(x)), START, curvature, budget, 1e-12)


def test_finds_the_bottom_of_a_curved_valley():
    x, value = descend(np.full(2, 100.0), 300)
    assert_allclose(x, [1, 1], atol=1e-4)
    assert_allclose(value, rosen(np.array(x)), atol=1e-12)


def test_a_larger_budget_is_never_worse():
    values = np.array([descend(np.full(2, 100.0), budget)[1] for budget in range(1, 30)])
    assert values[0] < rosen(START)
    assert (np.diff(values) <= 0).all()


def test_infinite_curvature_freezes_a_coordinate():
    assert_allclose(descend(np.array([np.inf, 100.0]), 300)[0], [-1.2, 1.44], atol=1e-6)


def test_backs_away_from_where_the_objective_is_undefined():
    def objective(x):
        return (10 * x - np.log(x)).sum(), 10 - 1 / x

    x, _ = minimise(objective, np.ones(2), np.ones(2), 100, 1e-12)
    assert_allclose(x, 0.1, atol=1e-5)
