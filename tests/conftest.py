"""How the tests are shared between processes."""

import gc

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A JupyterLab is slow to open, so one process takes every test that uses it."""
    for item in items:
        group = "lab" if "lab" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    # Or every full collection walks through all that torch and pandas have imported.
    gc.freeze()
