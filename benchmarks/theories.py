"""How often `compare` tells a right theory from a wrong one, corrected and alone.

The truth is an exponential decay, the rival is a hyperbola with as many parameters, and one leads
when the other is behind by over two standard errors.

    python -m benchmarks.theories [runs]
"""

import sys

import numpy as np

import tgp_widgets as tgp
from benchmarks.harness import Table

NOISE = 0.15
MODELS = {
    "right": tgp.Curve(lambda x, height, rate: height * np.exp(-rate * x), [5, 0.5]),
    "wrong": tgp.Curve(lambda x, height, rate: height / (1 + rate * x), [5, 0.5]),
}
DESIGNS = {
    "40 even rows": np.linspace(0, 8, 40),
    "10 rows": np.linspace(0, 8, 10),
    "5 x, 8 times each": np.linspace(0, 8, 5).repeat(8),
    "40 rows around a gap": np.append(np.linspace(0, 2, 20), np.linspace(6, 8, 20)),
}


def main(runs: str = "40") -> None:
    columns = [
        "Design",
        "The right one leads by `behind`",
        "By `model_behind`",
        "The wrong one leads",
    ]
    with Table("theories", columns, f"The counts are out of {runs} runs.") as table:
        for name, x in DESIGNS.items():
            # By measure, and by the theory that is behind.
            counts = np.zeros((2, 2), dtype=int)
            for seed in range(int(runs)):
                y = 5 * np.exp(-0.4 * x) + np.random.default_rng(seed).normal(0, NOISE, len(x))
                ranks = tgp.compare(x=x, y=y, model=MODELS, progress=False)
                ranks = ranks.set_index("model").loc[["wrong", "right"]]
                counts += [
                    ranks[gap] > 2 * ranks[f"{gap}_se"] for gap in ("behind", "model_behind")
                ]
            table.add(name, *counts[:, 0], counts[:, 1].sum())


if __name__ == "__main__":
    main(*sys.argv[1:])
