import numpy as np
import pandas as pd
import pytest

import tgp_widgets as tgp
from tests.support import external


@pytest.mark.parametrize(
    "name", ["growth", "puromycin", "rough_function", "menarche", "orange_trees", "dnase", "motors"]
)
def test_data_sets_match_their_sources(name):
    pd.testing.assert_frame_equal(
        getattr(tgp.datasets, name)(), pd.read_csv(external(f"{name}.csv"))
    )


def test_co2_has_dates_and_its_gaps():
    data = tgp.datasets.co2()
    assert data.date[0] == pd.Timestamp("1958-03-29")
    assert (data.date.diff().dropna() == np.timedelta64(7, "D")).all()
    assert data.co2.isna().sum() == 59
