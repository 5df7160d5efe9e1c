from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.text import Text
from PIL import Image

import staymode as sm
from staymode import report
from staymode.certificate.result import Failure
from staymode.report.layers import line_of
from staymode.report.style import mode_colour, rounded


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def labelled(panel, label):
    return next(line for line in panel.lines if line.get_label() == label)


def test_the_mode_map_puts_each_colour_where_its_mode_is(model):
    image = report.plot_modes(model).axes[0].images[0]
    left, right, bottom, top = image.get_extent()
    pixels = np.asarray(image.get_array())
    for (x, y), mode in [((1.5, 0.5), 1), ((0.5, 1.8), 0), ((-1.5, 0.5), 0)]:
        pixel = pixels[int(len(pixels) * (y - bottom) / (top - bottom)), int(len(pixels) * (x - left) / (right - left))]
        assert pixel == pytest.approx(mpl.colors.to_rgb(mode_colour(mode)), abs=0.05)


def test_the_overview_draws_the_plan_and_flights_and_shows_in_a_notebook(model, plan, room):
    before = dict(mpl.rcParams.copy())
    figure = sm.plot_overview(model, plan, room.fly(plan.states[0], plan.controls, flights=30).states)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.canvas.manager is None and dict(mpl.rcParams.copy()) == before
    panel = figure.axes[0]
    assert labelled(panel, "plan").get_xydata() == pytest.approx(plan.states)
    assert [len(c.get_segments()) for c in panel.collections if isinstance(c, LineCollection)] == [30]
    assert (panel.get_xlabel(), panel.get_ylabel()) == (model.schema.state[0], r"\$\nosuch\$")
    assert {"unseen", "logged", "mode 1"} <= set(texts(figure))


def test_one_axis_gives_curves_in_slices_across_the_gates_other_input(model):
    x, y = model.schema.state
    for plot in (report.plot_modes, report.plot_unknown):
        panels = plot(model, axes=[y]).axes
        assert len(panels) == len({panel.get_title("left") for panel in panels}) == 3
        assert not panels[0].images
    (panel,) = report.plot_modes(model, axes=[y], at={x: 1.5}).axes
    assert panel.get_title("left") == f"Modes at {x} = 1.5"


def test_a_control_can_be_an_axis(model, plan):
    panel = report.plot_overview(model, plan, axes=[model.schema.state[0], "=1+1"]).axes[0]
    assert panel.get_ylabel() == "=1+1"
    assert labelled(panel, "plan").get_ydata()[:-1] == pytest.approx(plan.controls[:, 0])


def test_a_plan_is_drawn_without_its_model_with_its_risk_and_where_it_fails(plan):
    figure = report.plot_plan(replace(plan, failure=Failure("unseen", 7, plan.states[7])))
    path, risk = figure.axes[:2]
    assert labelled(path, "fails here").get_xydata()[0] == pytest.approx(plan.states[7])
    assert labelled(risk, "so far on the path").get_ydata() == pytest.approx(1 - plan.certificate.survival)
    assert figure.get_suptitle().startswith("Not certified")


def test_a_path_breaks_where_an_angle_wraps():
    path = np.array([[0, 3.0], [5, 3.1], [10, -3.1]])
    line = line_of(sm.Schema(("x", "heading"), angles=("heading",)), (0, 1), path)
    assert np.isnan(line[:, 0]).tolist() == [False, False, True, False]


def test_plots_of_flights_say_so_when_no_rows_chain(model, data):
    for figure in (report.plot_predictions(model, data[::2]), report.plot_disturbance(data[::2])):
        assert any("no flights" in text for text in texts(figure))


def test_the_animation_has_a_frame_for_each_episode(exploration, tmp_path):
    report.animate_exploration(exploration, tmp_path / "run.gif")
    with Image.open(tmp_path / "run.gif") as animation:
        assert animation.n_frames == 3
    assert [path.name for path in tmp_path.iterdir()] == ["run.gif"]


def test_an_exploration_of_one_state_or_of_no_episodes_is_drawn(exploration):
    first = exploration.episodes[0]
    line = replace(first, belief=replace(first.belief, axes=(0, 0)))
    assert "step" in texts(report.plot_exploration(replace(exploration, episodes=(line,))))
    assert "Learned modes" in texts(report.plot_exploration(replace(exploration, episodes=())))


@pytest.mark.parametrize(("value", "span", "text"), [(2.46, 6, "2.5"), (-0.01, 6, "0.0"), (5_002_463, 6000, "5002500")])
def test_coordinates_are_rounded_to_the_maps_size(value, span, text):
    assert rounded(value, span) == text


def test_bad_input_is_refused(model, plan, exploration, tmp_path):
    other = replace(plan, schema=sm.Schema(("a", "b"), ("c", "d")))
    for call, message in [
        (lambda: report.plot_modes(plan), "must be a staymode.Model"),
        (lambda: report.plot_modes(model, axes=["z"]), "axes must be one of"),
        (lambda: report.plot_modes(model, axes=["_v", "_v"]), "two different"),
        (lambda: report.plot_unknown(model, at={"_v": np.nan}), "must be finite"),
        (lambda: report.plot_overview(model, plan, plan.states), "flights must have shape"),
        (lambda: report.plot_plan(other, model), "The plan is for"),
        (lambda: report.plot_held_out(model, model.sample[:20]), "needs 50 rows"),
        (lambda: report.animate_exploration(exploration, tmp_path / "run.mp4"), "end in .gif"),
    ]:
        with pytest.raises(sm.InputError, match=message):
            call()
