"""`to_gpytorch`: GPyTorch's own solvers, on the exported model, against `predict`."""

import copy

import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch
from gpytorch.models import ApproximateGP, ExactGP

import tgp_widgets as tgp
from tests.support import PINNED, PLUG_IN, fit_wavy, line, wavy

pytestmark = pytest.mark.filterwarnings("error::gpytorch.utils.warnings.GPInputWarning")

X = np.array([0.5, 3.3, 7.0, 11.0])
FREE = dict.fromkeys(PINNED)
Z = 1.959964  # standard deviations in half of a 95% interval


def curve():
    return tgp.Curve(lambda x, a, b: a * np.exp(b * x), p0=[3, 0.1])


def assert_same_r(model, x, table):
    posterior = model(x)
    sd = (table["r_upper"] - table["r_lower"]).to_numpy() / (2 * Z)
    assert not model.training
    assert np.abs((posterior.mean.detach().numpy() - table["r"].to_numpy()) / sd).max() < 2e-3
    assert posterior.stddev.tolist() == pytest.approx(sd, rel=2e-3)


FITS = {
    "plain": (ExactGP, fit_wavy),
    "a sum of kernels": (ExactGP, lambda: fit_wavy(kernel="linear + rq", **FREE, **PLUG_IN)),
    "a kernel of the user's": (ExactGP, lambda: fit_wavy(kernel=gpytorch.kernels.MaternKernel())),
    "repeats": (ExactGP, lambda: fit_wavy(wavy(80).round({"x": 0}))),
    "error bars": (ExactGP, lambda: fit_wavy(noise_sd=np.linspace(0.1, 0.4, 30))),
    "log x": (ExactGP, lambda: fit_wavy(x_scale="log", lengthscale=0.3)),
    "an envelope": (ExactGP, lambda: fit_wavy(envelope=lambda x: x / 10)),
    "a curve's uncertainty": (ExactGP, lambda: fit_wavy(model=curve())),
    "past GPyTorch's limit": (ExactGP, lambda: fit_wavy(wavy(900), inference="exact")),
    "compressed": (ApproximateGP, lambda: fit_wavy(wavy(5_000))),
    "exp": (ApproximateGP, lambda: fit_wavy(transform="exp", amplitude=0.1, model=curve())),
    "heavy tails": (ApproximateGP, lambda: fit_wavy(likelihood="student_t", **PLUG_IN)),
    "counts": (
        ApproximateGP,
        lambda: fit_wavy(wavy().round({"y": 0}), likelihood="poisson", noise_sd=None),
    ),
    "groups": (ApproximateGP, lambda: fit_wavy(groups=np.arange(30) % 5, **PLUG_IN)),
    "correlated errors": (
        ApproximateGP,
        lambda: fit_wavy(noise_cov=0.03 * np.eye(30) + 0.01, noise_sd=None, **PLUG_IN),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FITS)
def test_the_model_predicts_the_fits_r(name):
    kind, make = FITS[name]
    fit = make()
    model = fit.to_gpytorch()
    assert isinstance(model, kind)
    assert_same_r(model, torch.tensor(X)[:, None], fit.predict(X))


def test_an_average_is_taken_at_its_medians_with_the_curves_uncertainty():
    fit = fit_wavy(model=curve(), **FREE)
    medians = {name: getattr(fit, name) for name in FREE}
    model = fit.to_gpytorch()
    assert_same_r(model, model.inputs(X), fit.replace(**medians).predict(X))


def test_tiny_units_meet_no_floor_on_the_noise():
    data = wavy(60).round({"x": 0}).assign(y=lambda d: d.y * 1e-3)
    fit = fit_wavy(data, model=lambda x: 1e-3 * line(x), amplitude=5e-4, noise_sd=2e-4)
    model = fit.to_gpytorch()
    assert_same_r(model, model.inputs(X), fit.predict(X))


def test_dates_labels_and_columns_of_the_model_go_through_inputs():
    data = wavy(40).assign(arm=list("abcd") * 10, lab=list("pq") * 20)
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(wavy(40, 1).x, "D")
    by_lab = tgp.Curve("a + b*x", by={"a": "lab"})
    fit = tgp.fit(data, x=["x", "arm", "day"], y="y", model=by_lab, **PLUG_IN)
    model = fit.to_gpytorch()
    x, table = model.inputs(data[:6]), fit.predict(data[:6])
    assert_same_r(model, x, table)
    assert model.f(model(x).mean, x).tolist() == pytest.approx(table["mean"].tolist())


@pytest.mark.parametrize("likelihood", ["gaussian", "lognormal"])
def test_several_outputs_are_one_model(likelihood):
    pelts, years = tgp.datasets.lynx_hare(), [1903.5, 1921]
    level = tgp.Curve(lambda year, a, b: np.outer(1 + 0 * year, [a, b]), p0=[30, 20])
    given = {"x": "year", "y": ["hare", "lynx"], "likelihood": likelihood}
    fit = tgp.fit(pelts, **given, model=level, **PLUG_IN)
    model = fit.to_gpytorch()
    x = torch.cat([model.inputs(years, "lynx"), model.inputs(years, "hare")])
    assert_same_r(model, x, pd.concat([fit[name].predict(years) for name in ("lynx", "hare")]))
    with pytest.raises(ValueError, match="output must be one of"):
        model.inputs(years)
    with pytest.raises(ValueError, match="fit of them all"):
        fit["lynx"].to_gpytorch()


@pytest.mark.parametrize("name", ["a curve's uncertainty", "exp", "log x", "an envelope"])
def test_batches_of_x_and_slopes_along_them(name):
    fit = FITS[name][1]()
    model = copy.deepcopy(fit.to_gpytorch())

    def upper(x):
        posterior = model(x)
        return model.f(posterior.mean + Z * posterior.stddev, x)

    x = torch.tensor(X).view(2, 2, 1).requires_grad_()
    (slopes,) = torch.autograd.grad(upper(x).sum(), x)
    above, below = (fit.predict(X + step)["upper"] for step in (1e-4, -1e-4))
    assert upper(x).flatten().tolist() == pytest.approx(list((above + below) / 2), rel=1e-4)
    assert slopes.flatten().tolist() == pytest.approx(list((above - below) / 2e-4), abs=2e-3)


def test_a_plain_gpytorch_loop_reaches_our_best_evidence_and_leaves_the_fit_alone():
    fit, best = fit_wavy(), fit_wavy(**FREE, **PLUG_IN)
    before = fit.predict(X)
    model = fit.to_gpytorch().train()
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        cost = -30 * evidence(model(*model.train_inputs), model.train_targets)
        cost.backward()
        return cost.detach()

    assert -float(optimiser.step(loss)) == pytest.approx(fit.log_evidence)
    assert -float(loss()) == pytest.approx(best.log_evidence, abs=1e-4)
    reached = model.covar_module.hyperparameters["lengthscale"].item()
    assert reached == pytest.approx(best.lengthscale, rel=1e-2)
    assert fit.predict(X).equals(before)


def test_x_of_another_shape_or_type_is_refused():
    model = FITS["exp"][1]().to_gpytorch()
    with pytest.raises(ValueError, match="must be float64"):
        model.f(torch.zeros(2), torch.zeros(2, 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a curve's uncertainty", "exp"])
def test_botorch_finds_the_highest_expected_f(name):
    pytest.importorskip("botorch")  # which is slow to import, and so not at the top
    from botorch.acquisition import qSimpleRegret
    from botorch.acquisition.objective import GenericMCObjective
    from botorch.models import ApproximateGPyTorchModel
    from botorch.optim import optimize_acqf

    fit = FITS[name][1]()
    model = fit.to_gpytorch()
    wrapped = ApproximateGPyTorchModel(model, gpytorch.likelihoods.GaussianLikelihood())
    objective = GenericMCObjective(lambda r, X: model.f(r[..., 0], X))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        acquisition = qSimpleRegret(wrapped, objective=objective)
        bounds = torch.tensor([[0.0], [3.5]], dtype=torch.float64)
        best, height = optimize_acqf(acquisition, bounds, q=1, num_restarts=2, raw_samples=16)
    on_a_grid = fit.predict(np.linspace(0, 3.5, 351)).set_index("x")["mean"]
    assert best.item() == pytest.approx(on_a_grid.idxmax(), abs=0.05)
    assert height.item() == pytest.approx(on_a_grid.max(), abs=0.01)
