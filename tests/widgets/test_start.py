"""The explorer's start screen, with no page."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import tgp_widgets as tgp
from tests.data.files.test_workbook import COVER, DATA, workbook
from tests.widgets.support import finish_ranking, from_page, page_state

ENZYME = tgp.datasets.puromycin()
FILE = "Assay\n" + ENZYME.to_csv(sep=";", decimal=",", index=False)
LINE = "a + b*conc"


class Screen:
    """What a page does on the start screen, and sees of it."""

    def __init__(self, *given, **options):
        self.explorer = tgp.explore(*given, **options)
        self.replies = []
        self.explorer.send = lambda message, buffers=None: self.replies.append(message)

    def do(self, step, *buffers, **action):
        """Return why the step was refused, or ""."""
        from_page(self.explorer, {"type": "start", "step": step, "ticket": "t", **action}, *buffers)
        reply = next(reply for reply in reversed(self.replies) if "ticket" in reply)
        return reply.get("error") or self.state["fault"]

    @property
    def state(self):
        return page_state(self.explorer, "_start")

    @property
    def chosen(self):
        draft = self.state["draft"]
        menus = [menu for menu in draft["menus"] if menu["value"] is not None]
        return {menu["label"]: draft["table"]["names"][menu["value"]] for menu in menus}

    def choose(self, role, name, place=0):
        column = self.state["draft"]["table"]["names"].index(name)
        assert self.do("column", role=role, place=place, column=column) == ""

    def gives(self, data, **arguments):
        self.explorer.wait(60)
        assert not self.state["is_open"]
        assert self.explorer.fit.delta == tgp.fit(data, **arguments).delta


@pytest.fixture
def start():
    screens = []

    def opened(*given, **options):
        screens.append(Screen(*given, **options))
        return screens[-1]

    yield opened
    for screen in screens:
        screen.explorer.close()


def test_before_the_start_there_is_no_result_and_it_says_why(start):
    screen = start()
    assert isinstance(screen.explorer, tgp.Explorer)
    for use in (lambda e: e.fit, lambda e: e.to_code(), lambda e: setattr(e, "kernel", "rq")):
        with pytest.raises(ValueError, match="start screen"):
            use(screen.explorer)
    assert "data" in screen.do("explore", text=LINE)


@pytest.mark.parametrize(
    ("headings", "x", "y"),
    [
        ("a b", "a", "b"),
        ("Tree age circumference", "age", "circumference"),
        ("mass Time_(days) sd", "Time_(days)", "mass"),
        ("sample_id load err stretch", "load", "stretch"),
        ("y x", "x", "y"),
        ("Age Total Menarche", "Age", "Menarche"),
    ],
)
def test_x_and_y_are_proposed(start, headings, x, y):
    names = headings.split()
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3, len(names))), columns=names)
    assert start(table.assign(label=["p", "q", "r"])).chosen == {"x": x, "y": y}


def test_the_example_formula_fits_whatever_the_columns_are_called(start):
    table = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [2.0, 5, 5, 9], "lists": [[0]] * 4})
    screen = start(table)
    assert screen.do("explore", text=screen.state["draft"]["example"]) == ""


def test_a_column_with_a_slip_is_still_proposed_and_the_slip_is_named(start):
    screen = start()
    screen.do("paste", b"t\tmass\twidth\n1\t2\t3\n2\t4o\t4\n3\t6\t7\n4\t7\t9\n")
    assert screen.chosen == {"x": "t", "y": "mass"}
    assert "'4o'" in screen.state["draft"]["fault"]
    assert "'4o'" in screen.do("explore", text="a*t")
    screen.choose("x", "mass")
    assert screen.chosen == {"x": "mass", "y": "t"}


@pytest.mark.slow
def test_the_library_is_ranked_by_aicc(start):
    treated = ENZYME.query("state == 'treated'")
    screen = start(treated)
    finish_ranking(screen.explorer)
    curves = {c["name"]: c for c in page_state(screen.explorer, "_ranking")["curves"]}

    def aicc(function, p0):
        best, _ = optimize.curve_fit(function, treated.conc, treated.rate, p0)
        n, k = len(treated), len(p0) + 1
        squares = np.sum((treated.rate - function(treated.conc, *best)) ** 2)
        return n * np.log(squares / n) + 2 * k * n / (n - k - 1)

    gap = aicc(lambda x, a, b: a + b * x, [1, 1]) - aicc(lambda x, v, k: v * x / (k + x), [200, 1])
    assert next(iter(curves)) == "michaelis_menten"
    assert float(curves["linear"]["behind"]) == pytest.approx(gap, abs=0.051)
    assert screen.do("explore", name="hill") == ""
    screen.gives(treated, x="conc", y="rate", model=tgp.models.hill)


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["path", "file", "paste", "example"])
def test_the_code_reads_the_same_table_and_gives_the_same_result(
    start, origin, tmp_path, monkeypatch
):
    name = "it's.csv"
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(FILE)
    screen = start(name if origin == "path" else None, held_out=0.25)
    if origin != "path":
        label = "puromycin" if origin == "example" else f"../{name}"
        assert screen.do(origin, FILE.encode(), name=label) == ""
    assert screen.do("explore", text=LINE) == ""
    code = screen.explorer.to_code()
    assert ("datasets.puromycin()" if origin == "example" else "tgp.read(") in code
    exec(code, scope := {})
    assert scope["fit"].delta == screen.explorer.fit.delta
    assert scope["check"].chi2 == screen.explorer.calibration.chi2


def test_a_path_with_x_and_y_still_says_which_rows_were_skipped(start, tmp_path):
    (tmp_path / "assay.csv").write_text(f"{FILE}Mean;126,8\n")
    explorer = start(tmp_path / "assay.csv", x="conc", y="rate", model=LINE).explorer
    explorer.wait(60)
    assert any("row 26" in note for note in page_state(explorer, "_frame")["notes"])


def test_a_page_cannot_have_a_path_opened(start, tmp_path):
    (tmp_path / "private.csv").write_text(FILE)
    screen = start()
    assert "empty" in screen.do("file", name=str(tmp_path / "private.csv"))
    assert screen.do("example", name="cpc18")
    assert "10 MB" in screen.do("file", FILE.encode().ljust(10_000_001), name="large.csv")
    assert screen.state["draft"] is None


def test_another_sheet_can_be_chosen(start):
    screen = start()
    more = {"A1": ["u", "v"], "A2": [1, 2], "A3": [3, 5]}
    screen.do("file", workbook(Cover=COVER, Data=DATA, More=more).read(), name="book.xlsx")
    assert screen.state["draft"]["table"]["sheet"] == "Data"
    screen.do("sheet", name="More")
    assert screen.chosen == {"x": "u", "y": "v"}


@pytest.mark.slow
def test_other_arguments_hold_and_columns_change_as_one_step(start, tmp_path):
    trees = tgp.datasets.orange_trees()
    own = tgp.Curve(lambda x, a, b: a + b * x, [1, 1])
    screen = start(trees, model=own, kernel="matern32", groups="tree")
    assert screen.chosen == {"x": "age", "y": "circumference", "Subjects": "Tree"}
    assert screen.do("explore", text="") == ""
    first = {"x": "age", "y": "circumference", "model": own, "kernel": "matern32"}
    screen.gives(trees, **first, groups="Tree")
    screen.explorer.groups = None

    screen.do("open")
    assert "Subjects" not in screen.chosen
    screen.choose("x", "circumference")
    assert "age is not an input" in screen.do("explore", text="a + b*age")
    assert screen.state["is_open"]
    assert screen.do("explore", text="a*circumference") == ""
    screen.gives(trees, **first | {"x": "circumference", "y": "age", "model": "a*circumference"})
    screen.explorer.undo()
    screen.gives(trees, **first)
    assert screen.state["summary"] == "circumference against age"

    screen.do("open")
    screen.do("file", FILE.encode(), name="assay.csv")
    assert screen.do("explore", text=LINE) == ""
    screen.gives(ENZYME, x="conc", y="rate", model=LINE, kernel="matern32")
    screen.explorer.save(tmp_path / "saved.json")
    (tmp_path / "assay.csv").write_text(FILE)
    later = start(tmp_path / "assay.csv", x="conc", y="rate", model="a*conc").explorer
    later.load(tmp_path / "saved.json")
    later.wait(60)
    assert later.fit.delta == screen.explorer.fit.delta


def test_every_example_has_its_columns(start):
    screen = start()
    for name, _ in screen.state["examples"]:
        assert screen.do("example", name=name) == ""
        assert screen.state["draft"]["fault"] == ""
        assert screen.state["draft"]["plot"] is not None


def test_a_column_can_be_the_error_of_x(start):
    points = tgp.datasets.pearson_york()
    screen = start(points)
    screen.choose("x_sd", "x_sd")
    screen.choose("noise_sd", "y_sd")
    assert screen.do("explore", text="a + b*x") == ""
    screen.gives(points, x="x", y="y", x_sd="x_sd", noise_sd="y_sd", model="a + b*x")
