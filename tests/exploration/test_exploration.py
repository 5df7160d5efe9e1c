"""Exploring, with the simulator counting the steps in another mode."""

import gymnasium as gym
import numpy as np
import pytest

import staymode as sm
from staymode import envs

ROOM = envs.room1(exploring=True)
DATA = sm.Transitions(*ROOM.sample_near_start(120))
LIMITS = {"state_limits": (-3, 3), "control_limits": (-5, 5)}


class Opaque(gym.Env):
    """Only the Gymnasium API, in float32, ending episodes early and handing out one array that it reuses."""

    observation_space = gym.spaces.Box(-3, 3, (2,), np.float32)
    action_space = gym.spaces.Box(-5, 5, (2,), np.float32)

    def __init__(self, room, longest=np.inf):
        self._room, self._longest, self._shown = room, longest, np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        self._steps, self._shown[:] = 0, self._room.reset(seed=seed)[0]
        return self._shown, {}

    def step(self, action):
        assert action in self.action_space
        self._steps, self._shown[:] = self._steps + 1, self._room.step(action)[0]
        return self._shown, 0.0, False, self._steps >= self._longest, {}


def test_room_1_ends_with_a_certified_plan_that_flies():
    result = sm.explore(Opaque(ROOM), DATA, ROOM.target)
    assert result.status == "certified"
    # One run's bounds. The medians over seeds are a benchmark's.
    assert len(result.episodes) <= 9
    assert ROOM.mode(result.data.states).sum() <= 6
    assert ROOM.fly(ROOM.start, result.plan.controls).stay_rate >= 0.8
    for episode in result.episodes:
        assert np.array_equal(episode.surprises, ROOM.mode(episode.data.states) == 1)
    assert result.episodes[-1].belief.seen.sum() > result.episodes[0].belief.seen.sum()


def test_a_reset_is_never_learned_as_a_transition():
    result = sm.explore(Opaque(ROOM, longest=3), DATA, ROOM.target, max_episodes=2)
    assert (result.status, [len(episode.data) for episode in result.episodes]) == ("budget", [3, 3])
    assert ROOM.log_density(result.data.states, result.data.controls, result.data.next_states).min() > -8


def test_a_walled_off_target_gets_a_plain_verdict():
    room = envs.Room(
        [ROOM.airs[0], envs.Air((0, -1.5), (0.1, 0.1), [envs.box(-4, 4, -0.8, 0.4)])], ROOM.start, ROOM.target
    )
    result = sm.explore(room, DATA, room.target)
    assert (result.status, result.plan.certified) == ("walled_off", False)
    assert len(result.episodes) < 20
    assert result.model.mode_probabilities([[2, -0.5]])[0, 0] < 0.3


def test_one_mode_seen_makes_the_gate_no_surer_of_the_rest():
    model = sm.Explorer(DATA, ROOM.start, ROOM.target, **LIMITS).result().model
    assert model.mode_probabilities([ROOM.start, [0, 0], [-2, 2]])[:, 0] == pytest.approx([1, 0.5, 0.5], abs=0.02)


def test_an_open_loop_episode_keeps_every_step_within_the_risk_allowed():
    explorer = sm.Explorer(DATA, ROOM.start, ROOM.target, strategy="modeopt", step_risk=0.1, **LIMITS)
    controls, model = explorer.ask_episode(), explorer.result().model
    flown = ROOM.fly(ROOM.start, controls, flights=1).states
    # The risk is the belief's, so it is averaged over the belief's own flights, drawn afresh.
    believed, rng = sm.roll_out(model, ROOM.start, controls, propagation="sampled", seed=1), np.random.default_rng(0)
    states = (rng.multivariate_normal(*moments, 1000) for moments in zip(believed.states, believed.covariances))
    risks = np.array([model.mode_probabilities(each)[:, 1].mean() for each in states])
    assert len(controls) == 15
    assert 0.05 < risks.max() < 0.11
    explorer.tell(flown[0, :-1], controls, flown[0, 1:])
    assert explorer.episode_over
    assert len(explorer.finish_episode().data) == 15


def test_a_run_resumes_from_its_journal_even_if_the_last_line_is_torn(tmp_path):
    def explorer(target=ROOM.target):
        return sm.Explorer(DATA, ROOM.start, target, journal=tmp_path / "run.jsonl", **LIMITS)

    first, state, told = explorer(), ROOM.reset(seed=0)[0], []
    for step in range(4):
        told.append((state, control := first.ask(state), state := ROOM.step(control)[0]))
        first.tell(*told[-1])
        if step == 1:
            first.finish_episode()
    with (tmp_path / "run.jsonl").open("a") as file:
        file.write('{"inputs": [0.1, ')
    with pytest.raises(sm.InputError, match="another target"):
        explorer([0, 0])
    result = explorer().result()
    assert [len(episode.data) for episode in result.episodes] == [2, 2]
    assert np.array_equal(result.data.next_states[120:], [after for *_, after in told])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"action_space": gym.spaces.Discrete(3)}, "action_space must be a Box"),
        ({"observation_space": gym.spaces.Box(-3, 3, (3,))}, "observes Box"),
        ({"reset": lambda seed: np.zeros(2)}, "observation, info"),
        ({"step": lambda action: (np.zeros(2), 0, False, {})}, "old Gym API"),
    ],
)
def test_an_unsupported_environment_is_explained(change, cause):
    env = Opaque(ROOM)
    vars(env).update(change)
    with pytest.raises(sm.InputError, match=cause):
        sm.explore(env, DATA, ROOM.target)
