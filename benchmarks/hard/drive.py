"""Peers that identify a drive from its increments and commands. Each gives a forecast of the next increments."""

import contextlib
import io

import numpy as np

import staymode as sm

AHEAD = 25


def emps_logs(folder):
    columns = {"state": "q_meas", "control": "u_in", "time": "time_exp", "dt": 0.02}
    return [sm.read_logs(folder / "emps" / f"{name}.csv", **columns) for name in ("train", "test")]


def _rmse(end_from, test):
    firsts = np.arange(20, len(test) - AHEAD, 7)
    with np.errstate(all="ignore"):
        misses = np.array([end_from(i) for i in firsts]) - test.next_states[firsts + AHEAD - 1, 0]
        return np.nan_to_num(np.sqrt(np.mean(misses**2)), nan=np.inf)


def error(forecast, test):
    """A peer's RMSE half a second ahead."""
    controls = test.controls
    return _rmse(
        lambda i: test.states[i, 0] + forecast(test.increments[:i], controls[:i], controls[i : i + AHEAD]).sum(), test
    )


def our_error(model, test):
    controls = test.controls
    return _rmse(
        lambda i: sm.roll_out(model, test.states[i], controls[i : i + AHEAD], past=test[:i]).states[-1, 0], test
    )


def narx(increments, commands, degree, lags):
    """SysIdentPy's polynomial NARX model, with its terms chosen by FROLS and AIC."""
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    # Its regressors start one step back, and a command acts within its own step.
    model = FROLS(ylag=lags, xlag=lags, basis_function=Polynomial(degree), estimator=LeastSquares(), n_info_values=25)
    model.fit(X=commands[1:], y=increments[:-1])

    def forecast(past_increments, past_commands, coming):
        inputs = np.vstack([past_commands[len(past_commands) - lags + 1 :], coming, coming[-1:]])
        return model.predict(X=inputs, y=past_increments[-lags:])[lags:]

    return forecast


def state_space(increments, commands, units, seed):
    """A jax-sysid model whose state is the last increment: linear, plus a layer of so many tanh units."""
    import jax.numpy as jnp
    from jax_sysid.models import Model

    def step(state, command, parameters):
        linear, first, bias, second = parameters
        both = jnp.concatenate([state, command])
        return linear @ both + second @ jnp.tanh(first @ both + bias)

    rng, size = np.random.default_rng(seed), increments.std()
    model = Model(1, 1, 1, state_fcn=step, y_in_x=True)
    start = np.array([[0.9, 0.05]]), rng.normal(0, 1, (units, 2)), rng.normal(0, 0.5, units), np.zeros((1, units))
    model.init(params=list(start))
    model.loss(rho_x0=1e-6, rho_th=1e-7)
    model.optimization(adam_epochs=0, lbfgs_epochs=1000, iprint=-1)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model.fit(increments[:-1] / size, commands[1:])

    def forecast(past_increments, past_commands, coming):
        states = [past_increments[-1] / size]
        for command in coming:
            states.append(step(states[-1], command, model.params))
        return size * np.array(states[1:])

    return forecast
