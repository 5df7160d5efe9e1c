"""How well the default fit finds modes: `python benchmarks/modes.py [rooms] [choosing] [tello]`."""

import numpy as np
from common import data_folder, run_parts, table, timed
from worlds import DIFFERENCES, generator_nlpp, room_with_modes, thesis_room, transitions

import staymode as sm


def rooms():
    def rows():
        for number in (1, 2):
            room, data = thesis_room(data_folder(), number)
            train, test = data[: int(0.8 * len(data))], data[int(0.8 * len(data)) :]
            best, truth = generator_nlpp(room, test)
            models, seconds = zip(*(timed(sm.fit, train, seed=seed) for seed in range(5)))
            gaps = [-model.log_density(test).mean() - best for model in models]
            right = [(model.mode_probabilities(test.states).argmax(axis=1) == truth).mean() for model in models]
            yield number, f"{best:.3f}", max(gaps), f"{min(right):.1%}", np.median(seconds)

    header = "Room", "Generator's NLPP", "Worst gap to it", "Fewest modes right", "Seconds, warm"
    table("The thesis's rooms, box removed, last 20% held out, five seeds", header, rows())


def choosing():
    def rows():
        for modes in (1, 2, 3, 4):
            right, covered = 0, []
            for seed in range(10):
                room = room_with_modes(modes, 1000 * modes + seed, DIFFERENCES[seed % 4])
                model, test = sm.fit(transitions(room, 2000, seed)), transitions(room, 2000, 100 + seed)
                levels = model.predict(test.states, test.controls).cdf(test.next_states)
                right += model.modes == modes
                covered.append((np.abs(levels - 0.5) < 0.45).mean())
            yield modes, f"{right} of 10", f"{min(covered):.1%} to {max(covered):.1%}"

    header = "True modes", "`auto` is right", "Held-out values in 90% intervals"
    table("Modes that differ in noise, drift, response or all three; 2,000 rows", header, rows())


def tello():
    data = sm.read_logs(data_folder() / "tello" / "transitions.csv", state="x,y")
    fits = {
        "one sparse GP": {"modes": 1},
        "one, robust": {"modes": 1, "robust": True},
        "two": {"modes": 2},
        "auto": {},
    }

    def rows():
        for name, options in fits.items():
            scores, noisy = [], []
            for seed in range(5):
                test, train = np.split(np.random.default_rng(seed).permutation(len(data)), [len(data) // 5])
                model = sm.fit(data[train], **options)
                scores.append(-model.log_density(data[test]).mean())
                noisy.append(model.mode_probabilities([[2.0, -0.2], [2.0, 1.5]])[:, -1])
            yield name, f"{np.mean(scores):.2f}", *(f"{p:.2f}" for p in np.mean(noisy, axis=0))

    header = "Modes", "NLPP", "Pr(noisiest) before the fan, (2, −0.2)", "Away from it, (2, 1.5)"
    table("Tello transitions, mean of five 80/20 splits", header, rows())


if __name__ == "__main__":
    run_parts(rooms, choosing, tello)
