"""Several Gaussian outputs by Kronecker products, in plain NumPy."""

import numpy as np
import pandas as pd
from scipy import stats

NAMES = ["a", "b", "c"]
CORRELATION = np.array([[1, 0.8, -0.3], [0.8, 1, 0.1], [-0.3, 0.1, 1]])
AMPLITUDES, NOISES = np.array([1.0, 20.0, 0.05]), np.array([0.1, 3.0, 0.01])
PINS = {
    "lengthscale": 1.3,
    "amplitude": dict(zip(NAMES, AMPLITUDES, strict=True)),
    "noise_sd": dict(zip(NAMES, NOISES, strict=True)),
    "coupling": CORRELATION,
}


def model(x):
    t = x if x.ndim == 1 else x[:, 0]
    return np.column_stack([t, 100 - 5 * t, 0.01 * t**2])


def rbf(x1, x2, length=1.3):
    gaps = x1.reshape(len(x1), 1, -1) - x2.reshape(1, len(x2), -1)
    return np.exp(-((gaps / length) ** 2).sum(axis=2) / 2)


def prior(x1, x2):
    return np.kron(CORRELATION * np.outer(AMPLITUDES, AMPLITUDES), rbf(x1, x2))


def table(x, seed=0, empty=0.0, kernel=prior):
    random = np.random.default_rng(seed)
    gram = kernel(x, x)
    root = np.linalg.cholesky(gram + 1e-9 * np.diag(gram.diagonal()))
    y = model(x) + (root @ random.normal(size=len(gram))).reshape(3, -1).T
    y += NOISES * random.normal(size=y.shape)
    y[random.uniform(size=y.shape) < empty] = np.nan
    inputs = {"x": x} if x.ndim == 1 else {"x": x[:, 0], "z": x[:, 1]}
    return pd.DataFrame(inputs | dict(zip(NAMES, y.T, strict=True)))


def _cells(data):
    x = data[["x", "z"]].to_numpy() if "z" in data else data["x"].to_numpy()
    errors = (data[NAMES].to_numpy() - model(x)).T.ravel()
    return x, errors, ~np.isnan(errors), np.repeat(NOISES**2, len(x))


def posterior(data, at, kernel=prior):
    """The mean and covariance of f, one output after the other, and the log evidence."""
    x, errors, seen, noise = _cells(data)
    gram = (kernel(x, x) + np.diag(noise))[np.ix_(seen, seen)]
    cross = kernel(at, x)[:, seen]
    mean = model(at).T.ravel() + cross @ np.linalg.solve(gram, errors[seen])
    covariance = kernel(at, at) - cross @ np.linalg.solve(gram, cross.T)
    sd = np.sqrt(gram.diagonal())
    scaled = stats.multivariate_normal(cov=gram / np.outer(sd, sd))
    return mean, covariance, scaled.logpdf(errors[seen] / sd) - np.log(sd).sum()


def chi2(data, held, outputs=NAMES):
    at, _, seen, noise = _cells(held)
    mean, covariance, _ = posterior(data, at)
    seen &= np.repeat(np.isin(NAMES, outputs), len(at))
    errors = (held[NAMES].to_numpy().T.ravel() - mean)[seen]
    return errors @ np.linalg.solve((covariance + np.diag(noise))[np.ix_(seen, seen)], errors)
