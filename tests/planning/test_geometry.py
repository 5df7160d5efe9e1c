import jax.numpy as jnp
import numpy as np
import pytest

import staymode as sm
from staymode.numerics.runtime import numerical
from staymode.planning.collocation import geodesic

TIMES = np.linspace(0, 1, 50)


def half_plane(_, x):
    return jnp.eye(2) / x[:, 1, None, None] ** 2


def sphere(_, x):
    """In latitude and longitude."""
    return jnp.eye(2) * jnp.stack([jnp.ones(len(x)), jnp.cos(x[:, 0]) ** 2], axis=1)[:, None]


def test_a_geodesic_of_the_half_plane_is_the_unit_semicircle():
    path, converged = numerical(geodesic)(half_plane, (), np.array([[-0.8, 0.6], [0.8, 0.6]]), 1e-4)
    assert converged
    # At constant speed, x = tanh(s) for arc length s.
    arc = np.arctanh(0.8) * (2 * TIMES - 1)
    assert path(TIMES) == pytest.approx(np.column_stack([np.tanh(arc), 1 / np.cosh(arc)]), abs=1e-5)


def test_a_geodesic_of_the_sphere_is_a_great_circle():
    path, converged = numerical(geodesic)(sphere, (), np.array([[0.6, -1.0], [0.9, 1.1]]), 1e-4)
    latitude, longitude = path(TIMES).T
    points = np.array([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)])
    assert converged
    assert np.abs(np.cross(points[:, 0], points[:, -1]) @ points).max() < 1e-5


def test_the_metric_is_built_from_the_gates_slope_in_the_users_units(room_model):
    states = np.array([[0.0, -0.2], [-2.0, 1.0], [1.0, 1.3]])
    slopes = [
        (room_model.gating(states + h)[0] - room_model.gating(states - h)[0])[:, 0] / 2e-4 for h in 1e-4 * np.eye(2)
    ]
    found = sm.geometry(room_model, states, metric_weight=3)
    mean = found.jacobian_mean[:, 0]
    assert mean == pytest.approx(np.column_stack(slopes), rel=1e-3, abs=1e-2)
    assert found.expected_metric == pytest.approx(
        mean[:, :, None] * mean[:, None] + 3 * found.jacobian_covariance[:, 0]
    )
    assert (np.linalg.eigvalsh(found.metric) > 0).all()
    assert found.length**2 <= 2 * found.energy
