"""Fitting and predicting beside GPyTorch, GPJax and the thesis's Adam recipe, as ratios from one run.

Every time is warm: it leaves out compiling, and scoring the held-out rows. A peer trains for a fixed time,
and is then charged only up to the moment when it first came within 0.01 nats of its own best held-out NLPP.
Peers get standardised data, one lengthscale an input, and as many inducing inputs as the default fit used.
A ratio over 1 means that staymode is faster.
"""

import itertools
from dataclasses import replace
from functools import partial

import equinox as eqx
import gpjax as gpx
import gpytorch
import jax
import numpy as np
import optax
import torch
from common import timed
from gpjax.fit import get_batch
from scipy.stats import norm

import staymode as sm
from staymode import envs
from staymode.fitting.mixture_fit import Options
from staymode.model.adam import train
from staymode.numerics.runtime import numerical

INPUTS = 3
BLOCKS = (1024, 4096, 8192)
NEAR = 0.01
TORCH_THREADS = torch.get_num_threads()


def warm(call, repeats=1):
    """The median seconds of calls after the first, and the first's result."""
    result = call()
    return np.median([timed(call)[1] for _ in range(repeats)]), result


def smooth_problem(rng, rows):
    """Standardised training rows and 4,096 held-out rows, of a few random waves plus noise."""
    x = rng.uniform(-(3**0.5), 3**0.5, (rows + 4096, INPUTS))
    y = np.sin(x @ rng.normal(0, 0.8, (INPUTS, 6)) + rng.uniform(0, 2 * np.pi, 6)).sum(axis=1)
    y = (y - y.mean()) / y.std() + rng.normal(0, 0.1, len(y))
    return x[:rows], y[:rows], x[rows:], y[rows:]


# A recipe returns step(), which does one update, and predictor(), which gives x -> (mean, variance).


def gpytorch_recipe(x, y, size, *, collapsed):
    """With Adam, as in its tutorials: SGPR on every row, or SVGP on minibatches of 1,024.

    SVGP runs in the tutorials' float32. SGPR's predictive variances go negative there, so it gets float64.
    """
    dtype = torch.float64 if collapsed else torch.float32
    x, y = torch.tensor(x, dtype=dtype), torch.tensor(y, dtype=dtype)
    likelihood, inducing = gpytorch.likelihoods.GaussianLikelihood(), x[:size].clone()
    kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=INPUTS))

    class Peer(gpytorch.models.ExactGP if collapsed else gpytorch.models.ApproximateGP):
        def __init__(self):
            if collapsed:
                super().__init__(x, y, likelihood)
                self.kernel = gpytorch.kernels.InducingPointKernel(kernel, inducing, likelihood)
            else:
                posterior = gpytorch.variational.CholeskyVariationalDistribution(size)
                super().__init__(gpytorch.variational.VariationalStrategy(self, inducing, posterior))
                self.kernel, self.likelihood = kernel, likelihood
            self.mean = gpytorch.means.ConstantMean()

        def forward(self, points):
            return gpytorch.distributions.MultivariateNormal(self.mean(points), self.kernel(points))

    model = Peer().to(dtype)
    if collapsed:
        bound = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    else:
        bound = gpytorch.mlls.VariationalELBO(likelihood, model, num_data=len(x))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1 if collapsed else 0.01)

    def step(threads):
        torch.set_num_threads(threads)
        rows = slice(None) if collapsed else torch.randint(len(x), (1024,))
        model.train()
        optimiser.zero_grad()
        (-bound(model(x[rows]), y[rows])).backward()
        optimiser.step()

    # These first few steps are free. They warm it up, and find whether more threads help it.
    threads = min({1, TORCH_THREADS}, key=lambda count: warm(partial(step, count))[0])

    def predict(points):
        torch.set_num_threads(threads)
        with torch.no_grad(), gpytorch.settings.fast_pred_var():
            predicted = likelihood(model(torch.tensor(points, dtype=dtype)))
            return predicted.mean.numpy(), predicted.variance.numpy()

    def predictor():
        model.eval()
        return predict

    return partial(step, threads), predictor


@numerical
def gpjax_recipe(x, y, size, *, collapsed):
    """In float64: the collapsed bound by L-BFGS, or its tutorial's minibatches of 128 and Adam schedule.

    These are the updates of `gpx.fit_lbfgs` and `gpx.fit`, unrolled so that compiling can be left out.
    """
    x = jax.numpy.asarray(x)
    data = gpx.Dataset(X=x, y=jax.numpy.asarray(y[:, None]))
    kernel = gpx.kernels.RBF(lengthscale=jax.numpy.ones(INPUTS))
    model = gpx.gps.Prior(mean_function=gpx.mean_functions.Constant(), kernel=kernel) * gpx.likelihoods.Gaussian()
    families = gpx.variational_families
    family = families.CollapsedVariationalGaussian if collapsed else families.WhitenedVariationalGaussian
    values, fixed = eqx.partition(family(model=model, inducing_inputs=x[:size]), eqx.is_array)
    schedule = optax.warmup_cosine_decay_schedule(0.0, 0.02, 75, 2000, 0.001)
    optimiser = optax.lbfgs() if collapsed else optax.adam(schedule)

    @jax.jit
    def update(values, memory, data, count):
        bound = gpx.objectives.collapsed_elbo if collapsed else gpx.objectives.elbo
        batch = data if collapsed else get_batch(data, 128, jax.random.key(count))

        def loss(values):
            return -bound(eqx.combine(values, fixed), batch)

        if collapsed:
            value, gradient = optax.value_and_grad_from_state(loss)(values, state=memory)
            moves, memory = optimiser.update(gradient, memory, values, value=value, grad=gradient, value_fn=loss)
        else:
            moves, memory = optimiser.update(jax.grad(loss)(values), memory)
        return optax.apply_updates(values, moves), memory

    # Weak types would make the second step compile again.
    state = jax.tree.map(lambda leaf: jax.numpy.asarray(np.asarray(leaf)), (values, optimiser.init(values)))
    jax.block_until_ready(update(*state, data, 0))
    counter = itertools.count()

    @numerical
    def step():
        nonlocal state
        state = jax.block_until_ready(update(*state, data, next(counter)))

    @numerical
    def predictor():
        trained = eqx.combine(state[0], fixed)
        posterior = eqx.filter_jit(family.condition)(trained, data)
        return numerical(lambda points: jax.device_get(_gpjax_moments(posterior, trained.model.likelihood, points)))

    return step, predictor


@eqx.filter_jit
def _gpjax_moments(posterior, likelihood, points):
    latent = posterior(points, covariance="diagonal")
    return latent.mean, latent.variance + gpx.parameters.val(likelihood.obs_stddev) ** 2


PEERS = {
    "GPyTorch SGPR": partial(gpytorch_recipe, collapsed=True),
    "GPyTorch SVGP": partial(gpytorch_recipe, collapsed=False),
    "GPJax collapsed": partial(gpjax_recipe, collapsed=True),
    "GPJax SVGP": partial(gpjax_recipe, collapsed=False),
}


def in_blocks(predict, points, size):
    parts = [predict(points[first : first + size]) for first in range(0, len(points), size)]
    return [np.concatenate(column) for column in zip(*parts)]


def race(step, predictor, test_x, test_y, budget):
    """(seconds, held-out NLPP) each time that the training time has grown by a fifth."""
    spent, trace = 0.0, []
    while spent < budget:
        goal = min(1.2 * spent + 0.02, budget)
        while spent < goal:
            spent += timed(step)[1]
        mean, variance = in_blocks(predictor(), test_x, 1024)
        trace.append((spent, -norm.logpdf(test_y, mean, np.sqrt(variance)).mean()))
    return trace


def report(name, trace, our_seconds, our_nlpp):
    """Print a peer's row, and return its time and NLPP."""
    best = np.nanmin([nlpp for _, nlpp in trace])
    seconds = next(seconds for seconds, nlpp in trace if nlpp <= best + NEAR)
    notes = ["staymode doesn't reach it"] * bool(our_nlpp > best + NEAR)
    notes += ["still improving when stopped"] * (seconds == trace[-1][0])
    print(f"  {name:18}{best:9.3f}{seconds:9.2f}{seconds / our_seconds:8.1f}  {'; '.join(notes)}", flush=True)
    return seconds, best


def heading(title, seconds, nlpp):
    print(f"\n{title}\n  {'':18}{'NLPP':>9}{'seconds':>9}{'ratio':>8}")
    print(f"  {'staymode':18}{nlpp:9.3f}{seconds:9.2f}")


def one_mode(rng, rows, budget):
    """Race each peer to its best, and return everyone's predictor."""
    x, y, test_x, test_y = smooth_problem(rng, rows)
    seconds, ours = warm(lambda: sm.MixtureRegressor(modes=1).fit(x, y), 5)
    nlpp, size = -ours.log_density(test_x, test_y).mean(), int(ours.mixture_.experts[0].gp.basis.active.sum())
    heading(f"One mode: {rows:,} rows, {size} inducing inputs, {budget:g} s for each peer", seconds, nlpp)
    predictors, results = {}, {}
    for name, recipe in PEERS.items():
        step, predictor = recipe(x, y, size)
        results[name] = report(name, race(step, predictor, test_x, test_y, budget), seconds, nlpp)
        predictors[name] = predictor()
    # A peer that stalls early at a poor fit is not the one to beat.
    best = min(score for _, score in results.values())
    fastest = min((name for name in results if results[name][1] < best + 5 * NEAR), key=results.get)
    print(f"  Fastest of the peers within {5 * NEAR:g} nats of the best: {fastest}")
    return ours, predictors


def predicting(rng, ours, predictors, count):
    points = rng.uniform(-(3**0.5), 3**0.5, (count, INPUTS))
    seconds = warm(lambda: ours.predict(points, return_std=True))[0]
    print(f"\nMean and variance at {count:,} points\n  {'':18}{'seconds':>9}{'ratio':>8}")
    print(f"  {'staymode':18}{seconds:9.2f}")
    for name, predict in predictors.items():
        trials = {size: warm(partial(in_blocks, predict, points[:16384], size))[0] for size in BLOCKS}
        size = min(trials, key=trials.get)
        predict(points[: count % size or size])
        theirs = timed(in_blocks, predict, points, size)[1]
        print(f"  {name:18}{theirs:9.2f}{theirs / seconds:8.1f}  in blocks of {size:,}", flush=True)


def room(rng, budget):
    """The same model by the default fit, and by Adam from a cold start at a constant rate."""
    env, seed = envs.room1(), int(rng.integers(2**31))
    data = sm.Transitions(*env.sample(7000, seed, where=lambda states: ~envs.inside(env.unobserved, states)))
    data, test = data[:2500], data[2500:]
    seconds, model = warm(lambda: sm.fit(data, seed=seed), 3)
    nlpp, options = -model.log_density(test).mean(), Options(names=data.schema.inputs, states=2, seed=seed)
    floor = -env.log_density(test.states, test.controls, test.next_states).mean()
    heading(f"Room 1: {len(data):,} rows, on which the true generator scores {floor:.3f}", seconds, nlpp)

    def run(steps):
        adam = sm.Adam(steps=steps, batch_size=64, samples=1, decay=False, learn_inducing=True, start="cold")
        mixture, spent = timed(train, model.mixture, data.inputs, data.increments, adam, options)
        return spent, -replace(model, mixture=mixture).log_density(test).mean()

    # With one seed, each run retraces the one before and goes on. What follows the last step is not charged.
    run(1)
    overhead, steps, trace = run(1)[0], 250, []
    while not trace or 2 * trace[-1][0] < budget:
        spent, score = run(steps)
        trace.append((spent - overhead, score))
        steps *= 2
    report("Adam, cold", trace, seconds, nlpp)


def gp_peers(seed):
    print("\nPeers:", ", ".join(f"{module.__name__} {module.__version__}" for module in (gpytorch, gpx, jax)))
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    for _ in range(3):
        fitted = one_mode(rng, 3000, 6)
    predicting(rng, *fitted, 1_000_000)
    one_mode(rng, 100_000, 20)
    room(rng, 60)
