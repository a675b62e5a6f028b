"""Each lesson and example runs, and says what its results say."""

import contextlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

import tgp_widgets as tgp
from testbed import notebooks
from tests.support import external, note_of
from tests.widgets.support import act, from_page, page_state
from tgp_widgets.engine.result import solution_of
from tgp_widgets.panels.inputs import InputView, slice_panel

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
LESSONS = sorted(NOTEBOOKS.glob("*.ipynb"))
ALL = [*LESSONS, *sorted(NOTEBOOKS.glob("examples/*.ipynb"))]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a notebook, whose outputs the manual then shows, and gives the names that it leaves."""
    monkeypatch.chdir(tmp_path)

    def execute(name, edit=str):
        execute.notebook = notebooks.read(NOTEBOOKS / f"{name}.ipynb")
        for cell in notebooks.code_cells(execute.notebook):
            cell.source = edit(cell.source)
        names = runs.enter_context(notebooks.running(execute.notebook))
        if "explorer" in names:
            names["explorer"].wait()
        return names

    with contextlib.ExitStack() as runs:
        yield execute


def after(explorer, **settings):
    for name, value in settings.items():
        setattr(explorer, name, value)
    explorer.wait()
    return explorer


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)
def test_each_has_a_question_with_an_answer_and_no_output(path):
    text = path.read_text("utf-8")
    assert text.index("## Try it") < text.index("<summary>Answer")
    assert not any(cell.get("outputs") for cell in json.loads(text)["cells"])


def prose(path):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)
def test_links_lead_somewhere_and_to_every_notebook(path):
    def targets(source):
        found = re.findall(r"\]\((?!http|#)([^)#]+)", prose(source))
        return {(source.parent / target).resolve() for target in found}

    assert [target for target in targets(path) if not target.exists()] == []
    assert path == LESSONS[0] or any(path.resolve() in targets(lesson) for lesson in LESSONS)


@pytest.mark.parametrize(
    "word",
    [
        "discrepancy",
        "band",
        "held out",
        "lengthscale",
        "amplitude",
        "log evidence",
        "χ²",
        "likelihood",
        "transform",
        "censored",
        "Gaussian process",
        "hyperparameters",
    ],
)
def test_the_course_explains_a_word_where_it_first_uses_it(word):
    """A word that is being explained is in bold or italics."""
    course = "\n".join(map(prose, LESSONS))
    first = re.search(rf"(?i)\b{word}(?!\w)", course)
    assert course[first.start() - 1] == "*", course[first.start() - 60 : first.end() + 60]


def first_step(explorer):
    explorer.wait()
    return page_state(explorer, "_frame")["steps"][0]


@pytest.mark.slow
def test_quickstart(run):
    names = run("01_quickstart")
    explorer = names["explorer"]
    assert (round(explorer.fit.delta, 1), explorer.calibration.status) == (2.0, "ok")
    assert round(explorer.fit.regions()["size"].max()) == 5
    for period, delta in ((365, 0.7), (183, 0.5)):
        after(explorer, model=explorer.fit.improve().model.iloc[0])
        *_, found = (v for name, v in explorer.fit.model.params.items() if "period" in name)
        assert (found, explorer.fit.delta) == pytest.approx((period, delta), rel=0.01, abs=0.08)


@pytest.mark.slow
def test_improve_a_formula(run):
    names = run("03_improve_a_formula")
    assert names["planck"].model.formula == "a*nu^3/(exp(b*nu) - 1)"
    assert names["planck"].improve().empty
    assert names["wien"].improve(terms=["c", "c*nu"]).gain.max() < names["ideas"].gain[0] / 2

    with contextlib.closing(names["explorer"]) as explorer:
        explorer.formula = "vmax*conc/(km + conc)"
        fits, tables = [], []
        for _ in range(3):
            explorer.wait()
            fits.append(explorer.fit)
            tables.append(explorer.fit.improve())
            if len(tables[-1]):
                explorer.model = tables[-1].model[0]
    assert fits[0].regions().empty
    assert [round(fit.model.aicc) for fit in fits] == [205, 181, 170]
    assert [round(value) for value in fits[1].model.params.values()][:2] == [209, 167]
    assert list(tables[1].change.str.contains("as good")) == [False, True, True]
    assert tables[1].p_value[0] == pytest.approx(0.03, abs=0.015)
    assert tables[2].empty


@pytest.mark.slow
def test_trust(run):
    explorer = run("04_trust")["explorer"]
    check = explorer.calibration
    assert (check.status, first_step(explorer)["code"]) == ("wrong_shape", "repair")
    assert check.correlation_p_value < 0.01 < 0.1 < check.p_value < 0.9
    check = after(explorer, kernel="matern12").calibration
    assert (check.status, check.chi2) == ("too_wide", pytest.approx(27, abs=2))
    assert after(explorer, kernel="matern32").calibration.status == "ok"
    assert first_step(after(explorer, lengthscale=3))["code"] == "shortfall"


@pytest.mark.slow
def test_scatter(run):
    names = run("05_scatter")
    explorer = names["explorer"]
    assert -2 < explorer.fit.predict([1950]).y_lower[0] < -1.5
    assert act(explorer, **first_step(explorer)["action"]) == ""
    assert (explorer.likelihood, explorer.transform) == ("poisson", "exp")
    assert explorer.fit.predict([1950]).y_lower[0] == 0
    assert explorer.fit.regions().sign.tolist()[:2] == [1, -1]
    assert names["naive"].model(150) / names["censored"].model(150) == pytest.approx(0.5, abs=0.03)


@pytest.mark.slow
def test_subjects(run):
    names = run("07_subjects")
    pooled, mixed = names["pooled"], names["mixed"]
    assert [solution_of(fit).where.status for fit in (pooled, mixed)] == ["ok", "off"]
    assert pooled.notes[0].code == "clustered"
    printed = notebooks.code_cells(run.notebook)[1].outputs[0].text
    aicc = re.findall(r"^(\w[\w ]*?) +AICc ([\d.]+)", printed, re.MULTILINE)
    assert min(aicc, key=lambda pair: float(pair[1]))[0] == "A"
    typical, one = (mixed.predict([1582], group=group).sd[0] for group in (None, 4))
    assert typical > 2 * one
    assert names["explorer"].held_out["Tree"].value_counts().tolist() == [7]


def test_what_next(run):
    names = run("08_what_next")
    statuses = [solution_of(names[fit]).where.status for fit in ("before", "after")]
    assert statuses == ["ok", "off"]
    assert 4 < names["places"][0] < 8
    assert np.mean((names["places"] > 4) & (names["places"] < 8)) > 0.5
    assert len(names["after"].regions(simultaneous=False).query("start < 6 < end")) == 1


@pytest.mark.slow
def test_growth(run):
    names = run("examples/growth_paper")
    paper = names["table"].xs("paper", level=1)
    np.testing.assert_allclose(paper.delta, [7.844, 3.635, 0], atol=1e-3)
    np.testing.assert_allclose(paper.u_predictive, [25.028, 24.983, 23.119], atol=1e-3)
    explorer = names["explorer"]
    assert explorer.fit.delta < 0.01
    assert explorer.held_out.height.mean() - explorer.fit.model(5) == pytest.approx(3, abs=0.5)
    assert explorer.calibration.status == "too_wide"
    assert names["table"].xs("optimum", level=1).delta[:2].round(2).tolist() == [8.97, 3.85]

    scores, coverage = names["scores"], names["coverage"].groupby(names["growth"].age).mean()
    assert [score.coverage for score in scores.values()] == pytest.approx([0.95] * 2, abs=0.015)
    assert scores["varying"].log_score > scores["constant"].log_score + 0.1
    assert coverage.constant[15] < 0.9 < coverage.constant[0] == 1
    np.testing.assert_allclose(coverage.varying, 0.95, atol=0.035)
    ranking = names["ranking"].set_index("model")
    assert ranking.behind.max() < 0.01
    assert set(ranking.index[ranking.discrepancy_p_value < 0.01]) == {"linear", "logistic"}


@pytest.mark.slow
def test_transforms(run):
    names = run("examples/transforms")
    assert names["far"] == pytest.approx({"exact": 1, "taylor": 1.149, "none": 1.649}, abs=1e-3)
    identity, *others = names["fits"].values()
    assert identity.predict([9]).lower[0] < -0.1
    for fit in others:
        assert fit.log_evidence - identity.log_evidence == pytest.approx(6.5, abs=1)
    for correction, ratio in (("none", 3), ("exact", 1)):
        at = after(names["explorer"], correction=correction, amplitude=1.5).fit.predict([6])
        assert at["mean"][0] / at.model[0] == pytest.approx(ratio, rel=0.1)
        assert names["explorer"].calibration.status == "ok"
        assert note_of(names["explorer"].fit, "shortfall")


@pytest.mark.slow
def test_kernel_validation(run):
    names = run("examples/kernel_validation")
    assert [check.status for check in names["checks"].values()] == [*["too_narrow"] * 2, "ok", "ok"]
    residuals = names["checks"]["rbf", "beyond"].residuals
    assert residuals[:60].std() < 0.8 < 2 < residuals[60:].std()
    assert 0.1 < names["biased"].p_value < 0.9
    assert names["biased"].status == "wrong_shape"
    assert names["checks"]["rbf", "inside"].correlation_p_value < 0.001
    assert after(names["explorer"], kernel="matern32").calibration.status == "ok"
    averaged = names["fits"]["rbf"].replace(hyperparameters="auto").validate(names["inside"])
    assert averaged.p_value > 0.05 > 0.01 > averaged.roughness_p_value
    assert names["monitor"].history.kernel.unique().tolist() == ["rbf", "matern12"]
    check = after(names["explorer"], kernel="matern12").calibration
    assert (check.status, round(check.chi2)) == ("too_wide", 31)


@pytest.mark.slow
def test_risk(run):
    names = run("examples/risk")
    fits, table = names["fits"], names["cohort"].table
    assert all((fit.delta < 0.02) == (model == "power") for (model, _), fit in fits.items())
    widths = [fits["linear", name].u_delta for name in ("sigmoid", "exp", "identity")]
    assert 3 * widths[0] < widths[1] < widths[2]
    outside = {
        key: max((at.lower - at.x**0.5).max(), (at.x**0.5 - at.upper).max())
        for key, at in ((key, fit.predict(names["grid"])) for key, fit in fits.items())
    }
    told = [("linear", "sigmoid"), ("linear", "exp"), ("power", "exp")]
    assert [round(outside[key], 2) for key in told] == [0.11, 0.16, 0.02]
    assert table.delta[:4].max() < 0.005
    assert (table.a[4], table.delta[4]) == pytest.approx((1, 0.1), abs=0.02)
    assert names["cohort"][4].regions().sign.tolist() == [-1, 1]


@pytest.mark.slow
def test_your_data(run):
    explorer = run("02_your_data")["explorer"]
    curved = explorer.fit.delta
    assert after(explorer, formula="a + b*x").calibration.status == "ok"
    assert explorer.fit.delta > curved + 10
    assert "Methods" in Path("enzyme_explorer_1.html").read_text("utf-8")


@pytest.mark.slow
def test_other_tools(run):
    names = run("examples/other_tools")
    explorer = names["explorer"]
    assert (solution_of(explorer.fit).where.status, explorer.calibration.status) == ("ok", "ok")
    after(explorer, model="scikit-learn")
    assert (solution_of(explorer.fit).where.status, explorer.calibration.status) == ("off", "ok")
    assert names["check"].chi2 == pytest.approx(113.27, rel=0.01)  # as in data/reference.json


@pytest.mark.slow
def test_your_data_overwrites_nothing_and_loads_only_when_asked(run):
    def files():
        return {path: path.read_bytes() for path in Path().iterdir()}

    def with_arguments(more):
        return lambda code: code.replace("held_out=0.3", f"held_out=0.3, {more}")

    enzyme = tgp.datasets.puromycin().assign(day=np.arange(23) % 6)
    enzyme.to_csv("enzyme.csv")
    run("02_your_data", with_arguments("kernel='matern12'"))["explorer"].close()
    first = files()

    explorer = run("02_your_data", with_arguments("groups='day'"))["explorer"]
    assert (explorer.kernel, explorer.groups) == ("rbf", "day")
    explorer.close()
    names = run("02_your_data", lambda code: code.replace("None  # such as", ""))
    assert (names["explorer"].kernel, len(names["data"])) == ("matern12", 23)
    names["explorer"].close()
    assert first.items() < files().items()

    enzyme.loc[3, "rate"] += 1
    enzyme.to_csv("enzyme.csv")
    before = files()
    run("02_your_data")
    assert before.items() < files().items()


def test_dashboard(run):
    explorer, rises = run("examples/dashboard")["explorer"], []
    before = explorer.calibration.chi2
    for age in (5, 7.5):
        explorer.add_held_out(x=[age], y=explorer.fit.predict([age])["mean"] + 15)
        rises.append(after(explorer).calibration.chi2 - before)
        explorer.undo()
    assert rises[0] > 1.3 * rises[1] > 0


def test_small_data(run):
    names = run("examples/small_data")
    best, wave, band = names["best"], names["wave"], names["averaged"].predict(names["x"])
    assert best.u_delta < 0.01
    assert note_of(best, "amplitude_collapsed")
    assert np.ptp(names["axes"][2].lines[1].get_ydata()) < 1
    assert ((band.discrepancy_lower < wave) & (wave < band.discrepancy_upper)).all()
    assert names["averaged"].u_delta / 2 == pytest.approx(0.5, abs=0.1)
    averaged = names["explorer"].fit
    louder = averaged.replace(hyperparameters="optimize")
    assert louder.test_discrepancy().p_value < 0.02 < 0.3 < best.test_discrepancy().p_value
    assert averaged.u_delta / louder.u_delta == pytest.approx(1.1, abs=0.03)
    assert len(averaged.regions()) == len(louder.regions()) == 3


@pytest.mark.slow
def test_errors_in_x(run):
    names = run("examples/errors_in_x")
    blind, fit, tired = names["blind"], names["fit"], names["explorer"].fit
    assert blind.model.standard_errors["slope"] == pytest.approx(0.01, abs=0.001)
    assert blind.test_discrepancy().p_value < 0.01 < 0.1 < fit.test_discrepancy().p_value
    assert fit.parameters.loc["slope", "lower"] < 1 < fit.parameters.loc["slope", "upper"]
    assert tired.test_discrepancy().p_value < 0.01
    assert tired.replace(model="a*lab/(1 + lab/k)").test_discrepancy().p_value > 0.1


@pytest.mark.slow
def test_simulator(run):
    names = run("examples/simulator")
    before, after = names["fit"], names["explorer"].fit
    assert note_of(before, "own_error_limits")
    assert after.test_discrepancy().p_value < 0.01 < 0.1 < before.test_discrepancy().p_value
    drag = after.parameters.loc["drag"]
    assert drag["lower"] < 0.06 < drag["naive_estimate"] < drag["upper"]


@pytest.mark.slow
def test_several_inputs(run):
    names = run("examples/several_inputs")
    fit, large = names["fit"], names["large"]
    assert 4 * fit.importance()["stirring"] < fit.importance()[["temperature", "pressure"]].min()
    hot, stirred = (slice_panel(solution_of(fit), InputView(index)).layers for index in (0, 2))
    assert hot[-1].y.min() == pytest.approx(-4, abs=0.5)
    assert (stirred[0].low[0], stirred[0].high[0]) == (stirred[-1].x[0], stirred[-1].x[-1])
    assert np.ptp(stirred[-1].y) < np.ptp(hot[-1].y) / 6
    at = names["explorer"].fit.predict([[70, 4, 300], [70, 2, 300]])
    assert at.discrepancy[0] == pytest.approx(-8, abs=0.8)
    assert at.sd[1] / at.sd[0] == pytest.approx(2, abs=0.2)
    assert large.delta == pytest.approx(0.01, abs=0.004)
    assert len(large.regions()) > 2
    assert note_of(large, "approximate")


@pytest.mark.slow
def test_assay(run):
    names = run("examples/assay")
    plain, by_run = names["plain"], names["by_run"]
    assert "groups='Run'" in note_of(plain, "clustered")
    assert note_of(plain, "try_log_x")
    assert by_run.test_discrepancy().p_value < 0.01 < 0.05 < plain.test_discrepancy().p_value
    assert by_run.delta == pytest.approx(0.005, abs=0.002)


def widening(row):
    return (row.upper - row.lower) / (2 * 1.96 * row.naive_sd)


@pytest.mark.slow
def test_parameters(run):
    names = run("06_parameters")
    early, late = (names[half].parameters.loc["acceleration"] for half in ("early", "late"))
    naive = [
        round(half[name], 3) for half in (early, late) for name in ("naive_estimate", "naive_sd")
    ]
    assert naive == [0.046, 0.005, 0.006, 0.008]
    assert early.lower < late.upper
    assert [widening(early), widening(late)] == pytest.approx([2, 2], abs=0.5)
    for lengthscale, expected in ((0.5, 1), (20, 8)):
        found = after(names["explorer"], lengthscale=lengthscale).fit.parameters
        assert widening(found.loc["acceleration"]) == pytest.approx(expected, rel=0.2)


@pytest.mark.slow
def test_differential_equation(run):
    names = run("examples/differential_equation")
    free, informed = (100 * names[fit].parameters.loc["rate"] for fit in ("free", "informed"))
    assert (free.estimate, informed.estimate) == pytest.approx((1.6, 2.2), abs=0.06)
    assert widening(informed) / widening(free) == pytest.approx(0.5, abs=0.15)
    assert 0 < free.upper - informed.lower < 0.2
    ranking = names["ranking"].set_index("model")
    assert ranking.model_behind.idxmin() == "parabola"
    assert ranking.model_behind["line"] / ranking.behind["line"] == pytest.approx(10, abs=2)


@pytest.mark.slow
def test_design(run):
    names = run("examples/design")
    design, stubborn, view = names["design"], names["stubborn"], names["view"]

    def is_within(mean, each):
        return (np.abs(names[mean](each.best.to_numpy()[None]) - [310, 3.2]) < [3, 0.01]).all()

    assert not set(names["fit"].suggest(3).age) & set(names["growth"].age)
    assert (design.status, design.history.failed[1]) == ("found", 1)
    assert is_within("true_mean", design)
    view.run()
    view.wait()
    assert stubborn.history.kernel[2] == "rbf + matern52"
    assert (stubborn.status, is_within("rippled", stubborn)) == ("found", True)
    from_page(view, {"type": "restart"})
    stubborn.repair = False
    view.run()
    view.wait()
    assert stubborn.history.p_value.max() < 0.01
    assert (stubborn.status, is_within("rippled", stubborn)) == ("found", False)


@pytest.mark.slow
def test_cpc18(run):
    path = repr(str(external("cpc18_raw.csv.xz")))
    names = run("examples/cpc18", lambda code: code.replace("None", path).replace("= 12", "= 1"))
    assert np.isfinite(names["cohort"].table.delta).tolist() == [True]
    outcomes = names["data"][["a1", "a2", "b1", "b2"]].to_numpy()
    assert not ((outcomes > 0.5) & (outcomes < 0.99)).any()


@pytest.mark.slow
def test_outputs(run):
    names = run("examples/several_outputs")
    fit, patched, guess = (names[name] for name in ("fit", "patched", "guess"))
    assert fit.test_discrepancy().p_value < 0.01
    assert (
        len(fit["hare"].regions(simultaneous=False).query("start < 1907 < end and sign > 0")) == 1
    )
    recorded = names["pelts"].lynx[names["lost"]]
    assert recorded.between(guess.y_lower, guess.y_upper).all()
    assert (names["check"].status, names["check"].dof) == ("ok", 6)
    assert names["explorer"].calibration.dof == 10
    assert patched.output_correlation.loc["hare", "lynx"] == pytest.approx(-0.3, abs=0.15)
    apart = patched.replace(coupling="independent")["lynx"].predict(guess["x"].to_numpy())
    moves = np.abs(apart["mean"].to_numpy() - guess["mean"]) / (guess.y_upper - guess.y_lower)
    assert moves.max() < 0.2
