"""The Beta fit's shortcuts for many simulated sets, against SciPy."""

import numpy as np
from scipy import special, stats

from tgp_widgets.calibration import beta


def test_log_means_hold_far_into_the_tails():
    residuals = np.array([[-200.0, -31, -29, -3, 0, 0.5, 8, 45], [0.1, -0.2, 1, 2, 3, 4, 5, 6]])
    expected = [special.log_ndtr(side * residuals).mean(axis=1) for side in (1, -1)]
    np.testing.assert_allclose(beta.log_means(residuals), np.transpose(expected), atol=2e-7)


def test_many_fits_at_once_are_scipys():
    random = np.random.default_rng(0)
    residuals = random.normal(size=(100, 30)) * np.geomspace(0.02, 2, 100)[:, None]
    found = beta.maximum_likelihood(beta.log_means(residuals))
    for row in (10, 50, 99):
        expected = stats.beta.fit(special.ndtr(residuals[row]), floc=0, fscale=1)[:2]
        np.testing.assert_allclose(found[row], expected, rtol=2e-3)
