"""Dates, headings and shapes as people have them."""

import io

import numpy as np
import pandas as pd
import pytest

import tgp_widgets as tgp
from tests.support import PINNED, fit_wavy, line, wavy

MONTHS = pd.Series(pd.date_range("2019-05-01", periods=12, freq="MS"))
DAYS = pd.Series(pd.date_range("2019-05-02", periods=12, freq="11D"))
HOURS = pd.Series(pd.date_range("2021-03-20 13:00", periods=12, freq="137h"))


def read(x):
    """As the fit understood them."""
    fit = tgp.fit(x=x, y=np.arange(len(x)), model=lambda t: 0, **PINNED)
    return fit.predict(x).x.tolist()


@pytest.mark.parametrize(
    ("dates", "spelling"),
    [
        *((DAYS, f) for f in ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%a, %d %b %Y", "%d-%b-%Y")),
        *((DAYS, f) for f in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d")),
        *((HOURS, f) for f in ("%m/%d/%Y %I:%M %p", "%d/%m/%Y %I:%M %p", "%Y%m%dT%H%M%S")),
        *((MONTHS, f) for f in ("%b %Y", "%B %Y", "%Y-%m", "%m/%Y")),
        *((HOURS.dt.tz_localize("UTC"), f"%Y-%m-%d %H:%M{z}") for z in (" UTC", " GMT", "Z", "%z")),
    ],
)
def test_spellings_of_dates(dates, spelling):
    assert read(dates.dt.strftime(spelling)) == dates.tolist()


def test_quarters_and_mixed_spellings():
    assert read(["2020Q1", "2020Q2", "2021-Q4"]) == list(
        pd.to_datetime(["2020-01-01", "2020-04-01", "2021-10-01"])
    )
    assert read(["2021-03-04", "15/07/2022", "03/04/2022", "2 May 2019"]) == list(
        pd.to_datetime(["2021-03-04", "2022-07-15", "2022-04-03", "2019-05-02"])
    )


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (["03/04/2021 01:00 PM", "05/04/2021 02:00 PM", "06/04/2021 03:00 PM"], "month first"),
        (["15/07/2022", "07/16/2022", "17/07/2022"], "'07/16/2022' in row 1 is not written like"),
        (["2022-02-30", "2022-03-01", "2022-03-02"], "'2022-02-30' in row 0 is not a date"),
        (["2022-13-01", "2022-03-01", "2022-03-02"], "'2022-13-01' in row 0 is not a date"),
        (["2022-02-03", "12:30", "2022-03-02"], "'12:30' in row 1 is not a date"),
        (["2022-02-03 10:00Z", "2022-02-03 11:00", "2022-02-03 12:00Z"], "time zone"),
        (["2022-02-03 10:00 CST", "2022-02-03 11:00 CST", "2022-02-03 12:00 CST"], "offset"),
        (["1000 m", "2000 m", "2100 m"], "not a number"),
        (["1990-1995", "1995-2000", "2000-2005"], "not a number"),
        (["01/02/21", "01/03/21", "01/04/21"], "not a number"),
    ],
)
def test_doubtful_dates_are_refused(x, message):
    with pytest.raises(ValueError, match=message):
        read(x)


def test_durations_count_in_days():
    data = wavy()
    timed = data.assign(x=pd.to_timedelta(data.x, "D"))
    fit = fit_wavy(timed, model=lambda t: line(t / np.timedelta64(1, "D")))
    assert fit.replace(lengthscale=pd.Timedelta("36h")).delta == pytest.approx(fit_wavy().delta)
    assert fit.predict([pd.Timedelta("48h")]).loc[0, ["x", "model"]].tolist() == [
        pd.Timedelta("2D"),
        4,
    ]
    assert fit.regions().start.dtype.kind == "m"
    assert fit.plot("fit").axes[0].get_xlabel() == "x (days)"
    with pytest.raises(TypeError, match="as durations"):
        fit.predict([2.0])
    explorer, names = tgp.explore(timed, x="x", y="y", model=tgp.models.linear, held_out=0.2), {}
    exec(explorer.to_code(), names)
    assert names["check"].chi2 == pytest.approx(explorer.calibration.chi2)
    explorer.close()


def test_a_heading_is_matched_when_only_one_can_be_meant():
    data = wavy().rename(columns={"x": " Depth", "y": "\ufeffY "})
    fit = fit_wavy(data, x="depth")
    assert fit.validate(data).chi2 == fit_wavy().validate(wavy()).chi2
    both = fit_wavy(data.assign(T=data.index % 3), x=["depth", "t"], model=lambda x: line(x[:, 0]))
    assert set(both.importance().index) == {"depth", "t"}
    with pytest.raises(ValueError, match="no column 'depth'"):
        fit_wavy(data.assign(DEPTH=1), x="depth")
    with pytest.raises(ValueError, match="would both be the column"):
        fit_wavy(wavy(), x="Y")


@pytest.mark.parametrize(
    ("title", "separator", "remedy"),
    [
        ("", ";", "sep=';'"),
        ("", "\t", r"sep='\\t'"),
        ("", " ", r"sep=r'\\s\+'"),
        ("Run 7\n", ",", "skiprows=1"),
        ("Run 7,\nby the night shift,\n", ",", "skiprows=2"),
    ],
)
def test_a_misread_file_names_the_option(title, separator, remedy):
    table = pd.read_csv(io.StringIO(title + wavy().to_csv(index=False, sep=separator)))
    with pytest.raises(ValueError, match=remedy):
        fit_wavy(table)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": lambda t, a, b: a + b * t}, r"takes t, a and b, .* tgp\.Curve"),
        ({"x": np.ones((2, 30))}, "transpose"),
        ({"x": [np.ones(30), np.ones(30)]}, "transpose"),
        ({"x": np.ones((2, 8)), "y": np.ones(8)}, "transpose"),
        ({"noise_sd": np.ones((2, 30))}, "must be symmetric"),
        ({"noise_sd": [np.ones(30), np.ones(30)]}, "must be symmetric"),
    ],
)
def test_a_wrong_shape_names_the_remedy(changes, message):
    with pytest.raises(ValueError, match=message):
        fit_wavy(**changes)
