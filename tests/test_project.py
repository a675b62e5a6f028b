"""The manual's examples run and show what its text says, and it covers the public names."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import tgp_widgets as tgp
from testbed import notebooks
from tests.support import note_of

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(page for page in ROOT.glob("docs/**/*.md") if "_build" not in page.parts),
]


def text_of(path):
    return path.read_text(encoding="utf-8")


def check_verdict(names):
    fit = names["fit"]
    (region,) = fit.regions().itertuples()
    assert (region.sign, round(region.peak)) == (1, 6)
    near_two, beyond = fit.predict([2, 14]).itertuples()
    assert near_two.discrepancy_upper < 0
    assert beyond.mean == pytest.approx(beyond.model, abs=0.02)


def check_checks(names):
    assert names["smooth"].validate(names["hidden"]).status == "wrong_shape"
    assert names["check"].status == "ok"
    assert names["monitor"].history.kernel.iloc[-1] != "rbf"


def check_models(names):
    *levels, _, difference = names["fit"].parameters.sd
    assert difference < min(levels)


def check_scatter(names):
    assert np.flatnonzero(names["fit"].residuals.outlier).tolist() == [12]
    assert note_of(names["heights"], "uneven_scatter")


def check_subjects(names):
    assert names["fit"].regions().empty
    assert names["fit"].test_discrepancy().p_value < 0.05


def check_uncertain_inputs(names):
    exact = names["each"]  # the line with x taken as exact
    assert exact.test_discrepancy().p_value < 0.05
    assert exact.replace(x_sd="x_sd").test_discrepancy().p_value > 0.05
    assert names["better"].u_delta < names["fit"].u_delta / 2


def check_improve(names):
    assert "state" in names["ideas"].change[0]


def check_parameters(names):
    without, informed = (names[fit].parameters.loc["efficiency"] for fit in ("machine", "informed"))
    assert without.upper < 0.65
    assert informed.lower < 0.65 < informed.upper


def check_design(names):
    assert names["design"].status == "found"


def check_other_tools(names):
    assert names["height"].item() > names["fit"].predict([20])["mean"].item()


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [page for page in PAGES if notebooks.PYTHON_BLOCK.search(text_of(page))],
    ids=lambda path: path.name,
)
def test_examples_run_and_show_what_the_text_says(path, tmp_path):
    """The function `check_PAGE` above has what a page says of its results."""
    with (
        contextlib.chdir(tmp_path),
        torch.random.fork_rng(),
        notebooks.running(notebooks.read(path)) as names,
    ):
        assert "tgp" in names
        if check := globals().get(f"check_{path.stem}"):
            check(names)


def test_the_reference_has_every_public_name():
    pages = "".join(map(text_of, ROOT.glob("docs/reference/*.md")))
    listed = re.findall(r"(?:auto\w+::|\{py:module\}) (?:tgp_widgets\.)?(\w+)", pages)
    assert set(tgp.__all__) - set(listed) == set()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", text_of(path))
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_a_run_is_kept_until_its_code_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(notebooks, "KEPT", tmp_path / "kept")
    page = "Text\n\n```python\nprint('said')\n6 * 7\n```\n"
    with contextlib.chdir(tmp_path), notebooks.running(notebooks.from_markdown(page)):
        pass
    reworded = notebooks.from_markdown(page.replace("Text", "Other text"))
    assert notebooks.restore(reworded)
    printed, shown = reworded.cells[1].outputs
    assert (printed.text, shown.data["text/plain"]) == ("said\n", "42")
    assert not notebooks.restore(notebooks.from_markdown(page.replace("7", "8")))


def test_the_version_is_that_of_the_project():
    assert f'\nversion = "{tgp.__version__}"' in (ROOT / "pyproject.toml").read_text("utf-8")
