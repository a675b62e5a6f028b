"""`tgp.Monitor`: test each batch before absorbing it, and repair the kernel when they fail."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._errors import reject_unknown, suggests_keywords
from tgp_widgets._hooks import draw
from tgp_widgets._notes import Summarised, Summary
from tgp_widgets._text import count, number
from tgp_widgets.calibration.check import Calibration, far_tail, statistics_of
from tgp_widgets.calibration.verdict import LEVEL
from tgp_widgets.engine.arguments.record import ARGUMENTS, Arguments
from tgp_widgets.engine.cell_progress import cell_progress
from tgp_widgets.engine.fit import solve
from tgp_widgets.engine.result import Fit
from tgp_widgets.studies.following import Followed

ALARM = 1 / LEVEL
_COLUMNS = ("rows", "kernel", "p_value", "correlation_p_value", "status", "surprise", "action")


@dataclass(frozen=True)
class _Wager:
    """A sequential test by betting (a test martingale), whose `wealth` is the monitor's surprise.

    It makes two bets that calibrated predictions cannot be expected to pay, with half the stake
    each. One is on small p-values, from each batch on. The other is that a more flexible kernel
    predicts the batches better, which shows a fault long before the p-values do. By Ville's
    inequality, the wealth ever reaches ALARM with a chance of LEVEL at most.
    """

    gained: float = 0.0  # by the rival, in nats
    batches: int = 0
    staked: float = 0.0

    @property
    def wealth(self) -> float:
        return (self.staked + 1 / (self.batches + 1) + math.exp(min(self.gained, 200))) / 2

    def after(self, check: Calibration, gain: float) -> "_Wager":
        """Return the wager after a batch with this check, on which the rival gained `gain` nats."""
        # At the floor of a simulated p-value, no one batch could raise the alarm, however wrong.
        simulated = statistics_of(check).simulated_chi2
        chi2 = check.p_value if simulated is None else far_tail(simulated, check.chi2)
        tests = np.array([chi2, check.correlation_p_value, check.pooled_p_value])
        payout = float(np.mean(0.5 / np.sqrt(tests[~np.isnan(tests)].clip(1e-100))))
        fresh = 1 / ((self.batches + 1) * (self.batches + 2))
        return _Wager(self.gained + gain, self.batches + 1, (self.staked + fresh) * payout)


class Monitor(Summarised):
    """Follows data as they are acquired, and raises an alarm when the predictions fail.

    Args:
        data: A table of the first rows. Optional when x and y are arrays.
        repair: Whether an alarm changes the kernel, or is only recorded. With several outputs
            the kernel gains a term.
        arguments: Those of `tgp.fit`. Hyperparameters are averaged over unless you say otherwise,
            since estimates from the first few rows would raise false alarms.

    Example:
        The examples of the methods go on from here.

        >>> growth = tgp.datasets.growth().sample(frac=1, random_state=0)
        >>> monitor = tgp.Monitor(growth[:40], x="age", y="height", model=tgp.models.linear)
    """

    @cell_progress("Fitting")
    def __init__(self, data: Any = None, *, repair: bool = True, **arguments: Any) -> None:
        reject_unknown("Monitor", arguments, [*ARGUMENTS, "repair"])
        first = Arguments(hyperparameters="average").updated("Monitor", data=data, **arguments)
        self._followed = Followed.of(first, solve(first))
        self._repairs = repair
        self._wager = _Wager()
        self._records = list[tuple[Any, ...]]()

    @property
    def fit(self) -> Fit | Any:
        """The fit of all rows so far, with the present kernel; a `JointFit` for several outputs."""
        return self._followed.fit

    @property
    def history(self) -> pd.DataFrame:
        """A row for each batch: its check, the `surprise` so far, and the `action` taken.

        The check is in `rows`, `kernel`, `p_value`, `correlation_p_value` and `status`. A surprise
        of 20 is an alarm.
        """
        index = pd.RangeIndex(1, len(self._records) + 1, name="batch")
        return pd.DataFrame(self._records, index, _COLUMNS)

    @suggests_keywords
    @cell_progress("Absorbing the batch")
    def add(
        self,
        data: Any = None,
        *,
        x: Any = None,
        y: Any = None,
        noise_sd: Any = None,
        trials: Any = None,
        exposure: Any = None,
        censored: Any = None,
        groups: Any = None,
        noise_cov: Any = None,
        x_sd: Any = None,
        replicates: bool = False,
    ) -> Calibration:
        """Check a batch against the predictions, then absorb it. If this fails, nothing changes.

        Args:
            data: A table with the first rows' columns. Optional when x and y are arrays.
            x: A column name or an array. None takes the first rows' column.
            y: Likewise.
            noise_sd: Likewise, for error bars.
            trials: Likewise, for binomial counts.
            exposure: Likewise, for counts of events.
            censored: Likewise, for rows whose y is only a limit.
            groups: Likewise, for each row's group, which may be a new one.
            x_sd: Likewise, for errors in x.
            noise_cov: The covariance of these rows' errors, which are independent of earlier ones.
            replicates: True says that these are new measurements, even where they equal earlier
                ones. Otherwise rows that seem to be added a second time are refused.

        Returns:
            The check of the batch, from before it was absorbed.

        Example:
            >>> monitor.add(growth[40:60]).dof
            20
            >>> monitor.history["rows"].tolist()
            [20]
        """
        last = self._followed
        new, check, rivals_gain = last.absorb(
            data,
            replicates,
            x=x,
            y=y,
            noise_sd=noise_sd,
            trials=trials,
            exposure=exposure,
            censored=censored,
            groups=groups,
            noise_cov=noise_cov,
            x_sd=x_sd,
        )
        wager = self._wager.after(check, rivals_gain)
        action = ""
        if wager.wealth >= ALARM:
            action = "The predictions are implausible; the kernel was kept."
            if self._repairs and (repaired := new.repaired()):
                new, action = repaired
        self._followed = new
        self._wager = _Wager() if action else wager
        tests = (check.p_value, check.correlation_p_value, check.status)
        self._records.append((new.size - last.size, last.kernel, *tests, wager.wealth, action))
        return check

    def plot(self, panel: str | None = None, *, ax: Any = None) -> Any:
        """Draw it with matplotlib.

        Args:
            panel: "p_values" or "surprise". None draws both.
            ax: Axes of your own, to draw one panel in.

        Returns:
            A Figure; or `ax`, if that was given.

        Example:
            >>> monitor.plot().savefig("monitor.png")
        """
        return draw(self, panel, ax)

    def _summary(self) -> Summary:
        rows = [
            ("rows", f"{self._followed.size:,}"),
            ("kernel", self._followed.kernel),
            ("surprise", f"{number(self._wager.wealth, 2)} (an alarm at {ALARM:g})"),
        ]
        actions = [f"Batch {n}: {action}" for n, action in self.history["action"].items() if action]
        title = f"Monitor, after {count(len(self._records), 'batch', 'batches')}"
        return Summary(title, rows, actions)
