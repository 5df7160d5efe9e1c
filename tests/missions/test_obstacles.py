"""Shapes and maps against Shapely, and the files that describe them."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import staymode as sm
from staymode.obstacles import Obstacles

PLANE = sm.Schema(("x", "y"), ("u", "v"))
MAP = "image: map.png\nresolution: 0.5\norigin: [1, 2, {}]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"


@given(st.integers(0, 10**6))
def test_distances_and_lines_agree_with_shapely(seed):
    rng = np.random.default_rng(seed)
    turns, radius = 2 * np.pi * np.arange(9) / 9, rng.choice([0, 0.2])
    star = rng.uniform(0.1, 1.5, (9, 1)) * np.column_stack([np.cos(turns), np.sin(turns)])
    a, b = rng.uniform(-2, 2, (2, 200, 2))
    for shape, outline in [
        (sm.Polygon(star), shapely.Polygon(star)),
        (sm.Box([0, -1], [1e-6, 1]), shapely.box(0, -1, 1e-6, 1)),
        (sm.Ball({"y": 0.5, "x": 0}, 0.7), shapely.Point(0, 0.5).buffer(0.7, 512)),
    ]:
        walls, points = Obstacles.of([shape], radius, PLANE), shapely.points(a)
        signed = np.where(outline.contains(points), -1, 1) * outline.boundary.distance(points)
        assert walls.clearance(a) == pytest.approx(signed - radius, abs=1e-5)
        gaps, touched = outline.distance(shapely.linestrings(np.stack([a, b], axis=1))), walls.touched(a, b)
        assert touched[gaps <= radius].all() and not touched[gaps > radius + 0.01].any()


def test_a_polygon_can_be_flown_over():
    wall = sm.Polygon([[0, 0], [1, 0], [1, 1], [0, 1]], heights=(0, 2))
    assert wall.distance(np.array([[0.5, 0.5, 3], [4, 0.5, 6], [0.5, 0.5, 1.9]])) == pytest.approx([1, 5, -0.1])


def test_a_ros_map_has_its_top_row_first_and_turns_about_its_origin(tmp_path):
    Image.fromarray(np.array([[0, 254, 254], [254, 254, 205]], np.uint8)).save(tmp_path / "map.png")
    centres = np.array([[0.25, 0.75], [1.25, 0.25], [0.25, 0.25], [0.75, 0.75], [9, 9]])
    for yaw, places in ((0, centres), (np.pi / 2, centres[:, ::-1] * [-1, 1])):
        (tmp_path / "map.yaml").write_text(MAP.format(yaw))
        for unknown, blocked in (("blocked", [1, 1, 0, 0, 1]), ("free", [1, 0, 0, 0, 0])):
            grid = sm.OccupancyMap(tmp_path / "map.yaml", unknown=unknown)
            assert (grid.distance(places + np.array([1, 2])) < 0).tolist() == blocked


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a: [", "parsing"), ("image: map.png", "no resolution"), (MAP.format(0), "map.png"), ("", "no image")],
)
def test_a_bad_map_names_its_fault(tmp_path, text, cause):
    (tmp_path / "map.yaml").write_text(text)
    with pytest.raises(sm.InputError, match=cause):
        sm.OccupancyMap(tmp_path / "map.yaml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[ball]]\nradius = 1", "takes centre"),
        ("[[wall]]", "each key"),
        ("", "empty"),
        ("[[box]]\nlow = [1]\nhigh = [0]", "low and"),
    ],
)
def test_a_bad_mission_names_its_fault(tmp_path, text, cause):
    (tmp_path / "mission.toml").write_text(text)
    with pytest.raises(sm.InputError, match=cause):
        sm.read_mission(tmp_path / "mission.toml")
