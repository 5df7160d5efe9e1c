"""How well the experts learn hard dynamics and public tables.

    python benchmarks/experts.py [PART ...] [--first-seed 3000] [--count N] [--rows N ...] [--only NAME ...]

Seeds under 2,000 are for tuning. Times are CPU seconds, so pin the run to one core to compare them.
"""

import argparse
import time
from itertools import product

import numpy as np
from common import data_folder, table
from hard import drive, systems, walkers
from hard import tables as public
from hard.machines import MACHINES, lagging_log
from scipy.stats import norm
from threadpoolctl import threadpool_limits

import staymode as sm
from staymode.mixture.experts.gp import GPExpert, SeparateGPExpert
from staymode.mixture.experts.network import forward
from staymode.mixture.experts.neural import NeuralExpert
from staymode.mixture.student import Stretches
from staymode.numerics.runtime import numerical

WALKERS = ("Hopper", "Swimmer", "HalfCheetah")
# The settings that `tuning` tries for the peer. The largest errs 8% less than the one used, in over twice the time.
ENSEMBLES = [((128,) * 3, 3e-3), ((128,) * 3, 1e-2), ((128,) * 3, 2.5e-2), ((200,) * 4, 3e-3)]
TUNED = ENSEMBLES[1]


def cpu_timed(call, *args):
    began = time.process_time()
    return call(*args), time.process_time() - began


def seeds(args, usual):
    return range(args.first_seed, args.first_seed + (args.count or usual))


def chosen(args, names):
    return [name for name in names if not args.only or name in args.only]


def drag(args):
    def gap(seed):
        test, best = systems.drag_room(seed + 10**6, 20_000)
        return best - sm.fit(systems.drag_room(seed, 2000)[0]).log_density(test).mean()

    gaps = [gap(seed) for seed in seeds(args, 10)]
    table("Drag and a breeze: nats short of the generator", ("Mean", "Worst"), [(np.mean(gaps), max(gaps))])


def smooth(args):
    def is_right(system, seed, noise, patch):
        """Calm rows keep to one mode, a patch has one of its own, and any further mode is a stop's or a clip's."""
        data, inside, stopped = system.log(seed, 2000, noise=noise, patch=patch)
        model = sm.fit(data)
        modes = model.responsibilities(data).argmax(axis=1)
        kinds = [np.bincount((inside + 2 * stopped)[modes == mode].clip(0, 2)).argmax() for mode in np.unique(modes)]
        whole = np.bincount(modes[~inside & ~stopped]).max() > 0.98 * (~inside & ~stopped).sum()
        return whole and len(kinds) == model.modes and (kinds.count(0), kinds.count(1)) == (1, int(patch))

    def rows():
        for name in chosen(args, systems.SYSTEMS):
            settings = product((0.0, 0.01), (False, True))
            yield name, *(sum(is_right(systems.SYSTEMS[name], s, *each) for s in seeds(args, 2)) for each in settings)

    header = "System", "No noise", "No noise, a patch", "1% noise", "1% noise, a patch"
    table(f"Fits with the right modes, of {len(seeds(args, 2))}", header, rows())


def pushes(args):
    def is_right(data, felt):
        """Nine in ten of the calm rows are in one mode, and nine in ten of the pushed rows are out of it."""
        modes = sm.fit(data).mode_probabilities(data.states, data.controls).argmax(axis=1)
        is_calm = modes == np.bincount(modes[felt < 0.1]).argmax()
        return is_calm[felt < 0.1].mean() > 0.9 and is_calm[felt > 0.6].sum() <= 0.1 * (felt > 0.6).sum()

    def rows():
        for name in chosen(args, MACHINES):
            cells = []
            for flights, push in product((False, True), (1.0, 0.0)):
                logs = (MACHINES[name].log(s, push=push, smooth=s % 2 == 1, flights=flights) for s in seeds(args, 2))
                cells.append(sum(is_right(*log) for log in logs))
            yield name, *cells
        for name in chosen(args, ["Six lagging places"]):
            yield name, "", "", *(sum(is_right(*lagging_log(s, push=p)) for s in seeds(args, 2)) for p in (0.5, 0))

    header = "Machine", "Scattered rows, a push", "No push", "Flights, a push", "No push"
    table(f"Fits that map the ground rightly, of {len(seeds(args, 2))}", header, rows())


def _ensemble(data, hidden, rate):
    import torch
    from hard.ensemble import Ensemble

    torch.set_num_threads(1)
    ensemble, seconds = cpu_timed(Ensemble(hidden, rate).fit, data.inputs, data.increments)

    def predict(states, controls):
        mean, deviation = ensemble.predict(np.hstack([states, controls]))
        return states + mean, deviation

    return predict, seconds


def tuning(args):
    data, test = systems.walker_log("Hopper", 4000, 0), systems.walker_log("Hopper", 4000, 1)
    fits = ((each, _ensemble(data, *each)) for each in ENSEMBLES)
    rows = ((*each, *walkers.scores(predict, test), seconds) for each, (predict, seconds) in fits)
    table("The PyTorch ensemble on Hopper", ("Layers", "Rate", "One step", "Ten", "Covered", "Seconds"), rows)


def walking(args):
    def ours(data):
        model, seconds = cpu_timed(sm.fit, data)

        def predict(states, controls):
            prediction = model.predict(states, controls)
            return prediction.mean, np.sqrt(prediction.variance)

        return predict, seconds

    def rows():
        for size, name in product(args.rows, chosen(args, WALKERS)):
            data, test = (systems.walker_log(name, n, args.first_seed + k) for k, n in enumerate((size, 4000)))
            for who, fit in (("staymode", ours), ("PyTorch", lambda data: _ensemble(data, *TUNED))):
                predict, seconds = fit(data)
                yield name, size, who, *walkers.scores(predict, test), seconds

    table("Walkers", ("System", "Rows", "Model", "One step", "Ten steps", "Covered", "Seconds"), rows())


@numerical
def uncertainty(args):
    """Each kind of epistemic variance, on rows that lie ever further beyond the logged speeds."""
    rng, pendulum = np.random.default_rng(args.first_seed), systems.SYSTEMS["InvertedPendulum"]

    def steps(count, low, high):
        unit = rng.uniform(-1, 1, (count, 5))
        unit[:, 3] = np.sign(unit[:, 3]) * rng.uniform(low, high, count)
        before, after, _ = pendulum.step(unit[:, :4] * (0.5, 0.8, 2, 4), 3 * unit[:, 4:])
        return unit, after - before

    x, y = steps(2000, 0, 1)
    scale = y.std(axis=0)
    rows = x, y / scale + 0.01 * rng.standard_normal(y.shape), np.ones(len(x)), Stretches(np.arange(len(x)))
    shared, separate, neural = (family.fit(*rows, rng) for family in (GPExpert, SeparateGPExpert, NeuralExpert))
    kinds = {
        "Shared GP": shared.predict,
        "A GP for each output": separate.predict,
        "Ensemble alone": lambda x: (
            neural.parts(x)[1],
            neural.scale**2 * forward(neural.layers, x)[1].var(axis=0, ddof=1),
        ),
        "Bayesian last layer alone": lambda x: (neural.mean(x), neural.weights.predict(neural.features(x))[1]),
        "The neural expert": neural.predict,
    }
    bands = {f"{low:g} to {high:g}": steps(1000, low, high) for low, high in ((0, 1), (1, 1.5), (1.5, 2), (2, 3))}

    def cell(predict, x, y):
        mean, variance = map(np.asarray, predict(x))
        errors = mean - y / scale
        covered = (np.abs(errors) < 1.645 * np.sqrt(variance)).mean()
        return f"{np.sqrt((errors**2).mean()):.3f}, {np.sqrt(variance.mean()):.3f}, {covered:.0%}"

    cells = ((name, *(cell(predict, *band) for band in bands.values())) for name, predict in kinds.items())
    table("Error, epistemic deviation and 90% cover of the true function, by speed", ("Expert", *bands), cells)


def emps(args):
    data, test = drive.emps_logs(data_folder())
    logged = data.increments, data.controls
    polynomial = min(drive.error(drive.narx(*logged, *each), test) for each in product((1, 2, 3), (1, 2, 4)))
    neural = min(drive.error(drive.state_space(*logged, *each), test) for each in product((4, 16), (0, 1)))
    row = drive.our_error(sm.fit(data), test), polynomial, neural
    table("EMPS, RMSE 0.5 s ahead", ("staymode", "SysIdentPy, best of 9", "jax-sysid, best of 4"), [row])


def rover(args):
    logged = np.loadtxt(data_folder() / "rover" / "turns.csv", delimiter=",", skiprows=1)
    x, y, ice = logged[:, :4], logged[:, 4], logged[:, 5]

    def named(shares):
        modes = shares.argmax(axis=1)
        return f"{sum(np.bincount(ice[modes == k].astype(int)).max() for k in np.unique(modes)) / len(ice):.1%}"

    def rows():
        for modes, seed in product(("auto", 2), seeds(args, 3)):
            fit = sm.MixtureRegressor(modes, random_state=seed).fit(x, y)
            yield modes, seed, fit.n_modes_, named(fit.mode_probabilities(x)), named(fit.responsibilities(x, y))

    table("The rover's ground", ("Asked", "Seed", "Modes", "Named by the gate", "With the outcome"), rows())


def wide(args):
    def rows():
        for shape, seed in product(("plane", "ball"), seeds(args, 2)):
            model, (test, inside) = (
                sm.fit(systems.wide_mode(seed, 4000, shape)[0]),
                systems.wide_mode(seed, 5000, shape),
            )
            right = (model.mode_probabilities(test.states).argmax(axis=1) == inside).mean()
            yield shape, seed, model.modes, len(model.mixture.gate_inputs), f"{right:.1%}"

    table("A mode set by 8 of 20 states", ("Boundary", "Seed", "Modes", "Gate's inputs", "New rows right"), rows())


def tables(args):
    def scores(x, y, seed):
        test, train = np.split(np.random.default_rng(seed).permutation(len(x)), [len(x) // 5])
        ours = sm.MixtureRegressor().fit(x[train], y[train])
        peers = [peer(x[train], y[train], x[test]) for peer in (public.exact_gp, public.ngboost)]
        errors = [np.mean((mean - y[test]) ** 2) for mean in (ours.predict(x[test]), *(each[0] for each in peers))]
        return (
            *errors,
            ours.log_density(x[test], y[test]).mean(),
            *(norm.logpdf(y[test], *each).mean() for each in peers),
        )

    def rows():
        for name in chosen(args, public.TABLES):
            errors, densities = np.mean([scores(*public.load(name), seed) for seed in seeds(args, 3)], axis=0).reshape(
                2, 3
            )
            yield name, *np.sqrt(errors), f"{np.sqrt(errors[0] / errors[1:].min()) - 1:+.1%}", *densities

    header = "Table", "RMSE", "Exact GP", "NGBoost", "Over the better", "Log density", "Exact GP", "NGBoost"
    means = np.mean([row[-3:] for row in table("Public tables, 80/20 splits", header, rows())], axis=0)
    print("\nMean log density: {:.3f}, exact GP {:.3f}, NGBoost {:.3f}".format(*means))


def main():
    every = drag, smooth, pushes, walking, uncertainty, emps, rover, wide, tables, tuning
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; by default all")
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--count", type=int, help="of seeds")
    parser.add_argument("--rows", type=int, nargs="+", default=[4000, 40_000], help="of each walker's log")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the systems or tables to run")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}")
    with threadpool_limits(1):
        for name in args.parts or parts:
            parts[name](args)


if __name__ == "__main__":
    main()
