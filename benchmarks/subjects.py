"""Error rates and speed on subjects whose parameters differ.

Run `python -m benchmarks.subjects [runs] [words]`. The words choose among "rates", "lag", "sites",
"statsmodels" and "scaling".
"""

import itertools
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import tgp_widgets as tgp
from benchmarks.harness import Table, span
from testbed.subjects import LINES, ORAL, at_sites

LINE = tgp.models.linear.replace(random=["intercept", "slope"])


def rates(runs: int) -> None:
    """Measure the coverage of the parameters and of a new subject's band, and the false alarms."""
    columns = ["Subjects", "`random=`", "The intervals cover", "A new subject's band covers"]
    columns += ["The test rejects", "A note on outliers", "A note on scatter"]
    with Table("subjects", columns, f"Each row has {runs} runs.") as table:
        for size, is_random in itertools.product((5, 12), (False, True)):
            outcomes = []
            for run in range(runs):
                random = np.random.default_rng([run, size, is_random])
                study = ORAL.draw(size, bool(run % 2), random)
                outcomes.append(ORAL.outcome(ORAL.fit(study, is_random), random))
            mean = pd.DataFrame(outcomes).astype(float).mean()
            covered = span(mean[list(ORAL.typical)], ".0%")
            band = span(mean.filter(like="band"), ".0%")
            alarms = [f"{mean[name]:.0%}" for name in ("rejected", "outliers", "uneven_scatter")]
            table.add(size, "Yes" if is_random else "No", covered, band, *alarms)


def lag(runs: int) -> None:
    studies = (ORAL.draw(12, False, np.random.default_rng(run), 0.2) for run in range(runs))
    found = np.mean([ORAL.fit(study, True).test_discrepancy().p_value <= 0.05 for study in studies])
    print(f"A lag of 0.2 h in 12 subjects is found in {found:.0%}.", flush=True)


def sites(runs: int) -> None:
    covered = 0
    for run in range(runs):
        data = at_sites(np.random.default_rng(run))
        fit = tgp.fit(data, x="t", y="y", model=tgp.models.linear, groups=["site", "subject"])
        covered += fit.parameters.lower["intercept"] <= 1 <= fit.parameters.upper["intercept"]
    print(
        f"At 6 sites of 5 subjects, the intercept is covered in {covered / runs:.0%}.", flush=True
    )


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the least processor time of three calls, and the result."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def _mixed_model(study: pd.DataFrame) -> Any:
    """Return MixedLM's fit. Its default search can stop nats short of the maximum."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return smf.mixedlm("y ~ t", study, groups="subject", re_formula="~t").fit(
            reml=False, method=["lbfgs", "powell"]
        )


def statsmodels(_: int) -> None:
    for size in (18, 1_000):
        study = LINES.draw(size, True, np.random.default_rng(0))
        ours, curve = timed(partial(LINE.fit, study, x="t", y="y", groups="subject"))
        theirs, peer = timed(partial(_mixed_model, study))
        found = np.array([*curve.params.values(), *curve.group_sd.values()])
        apart = np.abs(found / [*peer.fe_params, *np.diag(peer.cov_re) ** 0.5] - 1).max()
        print(f"{size} subjects: {theirs / ours:.1f} times as fast, and {apart:.1e} apart.")


def scaling(_: int) -> None:
    """Print the growth of time, and of the memory of NumPy's arrays, for ten times the subjects."""
    for is_random in (False, True):
        costs = []
        for size in (50, 500):
            work = partial(ORAL.fit, ORAL.draw(size, False, np.random.default_rng(0)), is_random)
            seconds = timed(work)[0]
            tracemalloc.start()
            work()
            costs.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        slower, larger = np.divide(costs[1], costs[0])
        print(f"random={is_random}: {slower:.1f} times the time, {larger:.1f} times the memory.")


def main(runs: str = "40", *words: str) -> None:
    for study in (statsmodels, scaling, lag, sites, rates):
        if not words or study.__name__ in words:
            study(int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
