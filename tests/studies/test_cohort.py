"""`fit_groups`, and the CPC18 data that it was made for."""

import hashlib
import lzma
import os

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import tgp_widgets as tgp
from testbed.datasets import LOTTERIES
from tests.support import external, note_of, wavy
from tgp_widgets.datasets import _cpc18

DATA = pd.concat(
    [wavy(20, seed).assign(who=who) for seed, who in enumerate("cabd")], ignore_index=True
)
OPTIONS = {"x": "x", "y": "y", "model": tgp.models.linear, "lengthscale": 1.5}


def fit_groups(data=DATA, **options):
    return tgp.fit_groups(data, **{"by": "who", "progress": False, **OPTIONS, **options})


@pytest.fixture(scope="module")
def cohort():
    return fit_groups()


def test_each_row_is_that_groups_own_fit(cohort):
    assert list(cohort) == cohort.table.index.tolist() == list("abcd")
    for who, row in cohort.table.iterrows():
        alone = tgp.fit(DATA[DATA.who == who], **OPTIONS)
        assert (row.delta, row.u_delta, row.slope) == (
            alone.delta,
            alone.u_delta,
            alone.model.params["slope"],
        )
        assert (cohort[who].delta, cohort[who].notes) == (alone.delta, alone.notes)
    with pytest.raises(KeyError, match="no group 'e'"):
        cohort["e"]


def test_labels_as_users_have_them(cohort):
    arrays = tgp.fit_groups(
        None, by=DATA.who.to_numpy(), **OPTIONS | {"x": DATA.x, "y": list(DATA.y)}
    )
    assert arrays.table.delta.tolist() == cohort.table.delta.tolist()
    unused = DATA.assign(who=pd.Categorical(DATA.who, list("abcdz")), site=1)
    assert fit_groups(unused, by=["site", "who"])[1, "b"].delta == cohort["b"].delta
    messy = fit_groups(DATA.assign(who=DATA.who.replace({"c": "A ", "d": None})))
    assert "20 rows" in note_of(messy, "dropped_rows")
    assert note_of(messy, "alike_labels")


def test_the_progress_bar(capsys):
    fit_groups(progress=True, amplitude=1, noise_sd=1)
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    "mistake",
    [
        {"y": "yy"},
        {"by": "whom"},
        {"kernel": "rfb"},
        {"transform": "log"},
        {"lenghtscale": 1},
        {"model": 3},
    ],
)
def test_a_mistake_common_to_all_groups_raises_at_once(mistake):
    with pytest.raises((ValueError, TypeError), match=next(iter(mistake))):
        fit_groups(**mistake)


def test_a_failing_group_costs_no_other(cohort):
    found = fit_groups(DATA.assign(x=DATA.x.mask(DATA.who == "b", 1.0)))
    assert "constant" in found.table.error["b"]
    assert found.table.drop("b").equals(cohort.table.drop("b"))
    with pytest.raises(ValueError, match="constant"):
        found["b"]


def test_an_interrupt_keeps_the_finished_groups():
    def model(x):
        if DATA.x[DATA.who == "c"].min() in x:
            raise KeyboardInterrupt
        return x

    found = fit_groups(model=model)
    assert found.table.delta.notna().tolist() == [True, True, False, False]
    assert "2 of 4" in note_of(found, "interrupted")


@pytest.mark.slow
def test_a_worker_that_dies_costs_one_group():
    fatal = DATA.x[DATA.who == "b"].min()
    found = fit_groups(
        DATA[DATA.who < "c"], model=lambda x: os._exit(1) if fatal in x else x, n_jobs=2
    )
    assert found.table.delta.notna().tolist() == [True, False]
    assert "worker stopped" in found.table.error["b"]


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_table(cohort):
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            found = fit_groups()
        assert client.run(lambda: "tgp_widgets" in __import__("sys").modules).popitem()[1]
    pd.testing.assert_frame_equal(found.table, cohort.table, check_exact=True)


@pytest.fixture(scope="module")
def cpc18():
    return tgp.datasets.cpc18(external("cpc18_raw.csv.xz"))


def test_cpc18_is_the_papers_subset(cpc18):
    assert (len(cpc18), cpc18.subject.nunique()) == (40_625, 125)
    assert (cpc18.groupby(["subject", "problem"]).size() == 25).all()
    outcomes = np.unique(cpc18[["a1", "a2", "b1", "b2"]])
    assert (len(outcomes), outcomes[0], outcomes[-1]) == (15, 0, 1)


@pytest.mark.slow
def test_cpc18_subjects_fit_identically_for_any_n_jobs(cpc18):
    """benchmarks/cpc18.py does the same for all 125."""
    some = cpc18[cpc18.subject.isin(cpc18.subject.unique()[:3])]
    options = {
        "x": LOTTERIES,
        "y": "chose_b",
        "model": tgp.models.power_utility,
        "transform": "sigmoid",
    }
    one, two = (
        fit_groups(some, by="subject", n_jobs=n, lengthscale=None, **options).table for n in (1, 2)
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert np.isfinite(one[["a", "inverse_temperature", "delta", "u_delta"]]).all(axis=None)


def test_cpc18_has_the_published_checksum_and_refuses_another_file(tmp_path):
    (tmp_path / "other.csv").write_text("something else")
    with pytest.raises(ValueError, match="not CPC18"):
        tgp.datasets.cpc18(tmp_path / "other.csv")
    published = lzma.decompress(external("cpc18_raw.csv.xz").read_bytes()).replace(b"\n", b"\r\n")
    assert f"md5:{hashlib.md5(published).hexdigest()}" == _cpc18.CHECKSUM


@pytest.mark.slow
def test_the_multiprocessing_backend():
    data = tgp.datasets.puromycin()
    options = {"by": "state", "x": "conc", "y": "rate", "model": lambda x: 200 * x / (0.1 + x)}
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        found = tgp.fit_groups(data, progress=False, **options).table
    pd.testing.assert_frame_equal(found, tgp.fit_groups(data, progress=False, **options).table)


def dosed():
    random, t = np.random.default_rng(0), np.tile(np.linspace(0, 8, 14), 2)
    dose = np.repeat([2.0, 5.0], 14)
    y = dose * np.exp(-0.3 * t) + 0.3 * np.sin(t) + random.normal(0, 0.05, 28)
    return pd.DataFrame({"t": t, "dose": dose, "arm": np.repeat(["a", "b"], 14), "y": y})


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"x": ["t", "dose", "arm"], "kernel": "matern32 + linear"},
        {"x_scale": {"dose": "log"}, "lengthscale": {"t": 2.0, "dose": 1.0}},
        {"domain": {"t": (1, 5)}},
    ],
)
def test_an_input_that_is_constant_in_a_group_is_left_to_the_model(options):
    def decay(x, rate):
        t, dose = np.asarray(x)[:, :2].astype(float).T
        return dose * np.exp(-rate * t)

    table, given = dosed(), {"y": "y", "hyperparameters": "optimize"}
    several = {"x": ["t", "dose"], "model": tgp.Curve(decay, [0.5])} | options
    cohort = tgp.fit_groups(table, by="arm", **several, **given, progress=False)
    alone = tgp.fit(
        table[14:],
        x="t",
        model=tgp.Curve(lambda t, rate: 5 * np.exp(-rate * t), [0.5]),
        kernel=options.get("kernel", "rbf"),
        lengthscale=options.get("lengthscale", {}).get("t"),
        **given,
    )
    assert cohort.table["log_evidence"]["b"] == pytest.approx(alone.log_evidence, abs=1e-3)
    assert "lengthscale[dose]" not in cohort.table
    assert "dose is 5 in every row" in cohort.table["notes"]["b"]
    assert cohort["b"].plot().axes
    np.testing.assert_allclose(
        cohort["b"].predict(table[14:])["mean"], alone.predict(table[14:])["mean"], atol=1e-3
    )


@pytest.mark.slow
def test_an_average_over_choices_does_as_well_as_one_of_its_members_fitted_afresh(cpc18):
    """This subject's ELBO has several maxima, and a warm start can stay in a low one."""
    given = {"x": LOTTERIES, "y": "chose_b", "model": tgp.models.power_utility}
    average = tgp.fit(cpc18[cpc18.subject == 10207], **given, transform="sigmoid")
    member = average.replace(lengthscale=0.022, amplitude=7.5)
    assert average.log_evidence > member.log_evidence - 3
    assert average.delta == pytest.approx(member.delta, rel=0.1)


@pytest.mark.slow
def test_the_search_crosses_a_valley_in_the_amplitude(cpc18):
    """At short lengthscales this subject's evidence falls with the amplitude before it soars."""
    given = {"x": LOTTERIES, "y": "chose_b", "model": tgp.models.power_utility}
    choices = cpc18[cpc18.subject == 10207]
    best = tgp.fit(choices, **given, transform="sigmoid", hyperparameters="optimize")
    assert best.log_evidence > best.replace(lengthscale=0.02, amplitude=4).log_evidence
