import pytest

import tgp_widgets as tgp
from tests.support import PINNED, line, wavy


@pytest.fixture
def explore():
    opened = []

    def open_explorer(data=None, **options):
        arguments = {"x": "x", "y": "y", "model": line, **PINNED, **options}
        opened.append(tgp.explore(wavy() if data is None else data, **arguments))
        return opened[-1]

    yield open_explorer
    for explorer in opened:
        explorer.close()
