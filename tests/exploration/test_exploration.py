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
    assert len(result.episodes) <= 6
    assert ROOM.mode(result.data.states).sum() <= 6
    assert ROOM.fly(ROOM.start, result.plan.controls).stay_rate >= 0.8
    for episode in result.episodes:
        assert np.array_equal(episode.surprises, ROOM.mode(episode.data.states) == 1)
    assert result.episodes[-1].belief.seen.sum() > result.episodes[0].belief.seen.sum()


def test_a_reset_is_never_learned_as_a_transition():
    result = sm.explore(Opaque(ROOM, longest=3), DATA, ROOM.target, max_episodes=2)
    assert (result.status, [len(episode.data) for episode in result.episodes]) == ("budget", [3, 3])
    assert ROOM.log_density(result.data.states, result.data.controls, result.data.next_states).min() > -8


@pytest.mark.parametrize("seed", range(3))
def test_a_walled_off_target_gets_its_verdict_within_the_bound(seed, explorer_in, fly):
    rng = np.random.default_rng(seed)
    wall = envs.box(-4, 4, *np.sort(rng.uniform([-1, 0.2], [-0.6, 0.6])))
    room = envs.Room([ROOM.airs[0], envs.Air((0, -1.5), (0.1, 0.1), [wall])], ROOM.start, ROOM.target)
    explorer, off_mode = explorer_in(room, max_episodes=10_000), 0
    while not explorer.done:
        off_mode += sum(fly(explorer, room, seed=len(explorer.episodes))[1])
        explorer.finish_episode()
    assert explorer.status == "walled_off" and off_mode <= 25
    assert len(explorer.episodes) <= 3 < explorer.episode_bound == 20**2 + 10 * 2 * 10**2 + 20 * 4


class Wander(sm.Strategy):
    """It never heads for the target, so only the bound can end its run."""

    def episode(self, situation):
        for _ in range(3):
            situation = yield situation.rng.uniform(-1, 1, 2) - (0.8, -1.6)


@pytest.mark.parametrize("seed", range(3))
def test_every_episode_but_the_last_covers_new_ground(seed, explorer_in, fly):
    explorer = explorer_in(ROOM, strategy=Wander(), max_episodes=10_000, seed=seed)
    while not explorer.done:
        fly(explorer, ROOM, seed=len(explorer.episodes))
        explorer.finish_episode()

    def cells(data):
        places, tenths = (data.states + 3) / 0.6, np.floor(data.controls + 5)
        whole = {(*place, index, own) for place, row in zip(np.floor(places), tenths) for index, own in enumerate(row)}
        return whole | set(map(tuple, np.floor(2 * places)))

    covered, grew = cells(DATA), []
    for episode in explorer.episodes:
        grew.append(bool(cells(episode.data) - covered))
        covered |= cells(episode.data)
    assert explorer.status == "stalled" and grew == [True] * (len(grew) - 1) + [False]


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


def test_a_resumed_run_goes_on_exactly_as_an_unbroken_one(tmp_path):
    broken_at = 12

    class Stop(Exception):
        pass

    def stop(steps=iter(range(1, 1000))):  # noqa: B008
        if next(steps) == broken_at:
            raise Stop

    def explore(**options):
        return sm.explore(ROOM, DATA, ROOM.target, max_episodes=2, episode_steps=8, **options)

    with pytest.raises(Stop):
        explore(journal=tmp_path / "run.jsonl", on_step=stop)
    resumed, unbroken = explore(journal=tmp_path / "run.jsonl"), explore()
    assert [len(episode.data) for episode in resumed.episodes] == [8, 8]
    assert np.array_equal(resumed.data.inputs, unbroken.data.inputs)
    assert np.array_equal(resumed.plan.controls, unbroken.plan.controls)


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


def test_the_plan_that_exploring_finds_pays_the_users_cost():
    calm = envs.Room(envs.room1().airs[:1], (0, 0), (-2, 0))
    data = sm.Transitions(*calm.sample_near_start(120))
    plain, costed = (sm.explore(calm, data, calm.target, cost=own) for own in (None, lambda x, u: (x[0] + 2) ** 2))
    assert plain.certified and costed.certified
    assert costed.plan.states[:, 0].mean() < plain.plan.states[:, 0].mean() - 0.2
