"""The CPC18 download, from a server on the loopback interface that behaves as Zenodo does."""

import hashlib
import http.server
import threading
import types
import urllib.parse

import numpy as np
import pandas as pd
import pytest

import tgp_widgets as tgp
from tgp_widgets.datasets import _cpc18

RAW = (
    pd.DataFrame({"SubjID": 7, "GameID": np.arange(325) // 25, "Ha": 3, "La": 1, "Hb": 8, "Lb": 0})
    .assign(pHa=0.5, pHb=0.25, LotNumA=1, LotNumB=1, Amb=0, B=1)
    .to_csv()
    .encode()
)


@pytest.fixture
def zenodo(tmp_path, monkeypatch):
    state = types.SimpleNamespace(content=RAW, sent=None, status=200, asked=0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked += 1
            if not self.headers["User-Agent"].startswith("tgp-widgets/"):
                self.send_error(403)
            elif self.path.startswith("/records/845873/files/"):
                self.send_response(302)
                self.send_header("Location", "/storage")
                self.end_headers()
            else:
                self.send_response(state.status if self.path == "/storage" else 404)
                self.send_header("Content-Length", str(len(state.content)))
                self.end_headers()
                self.wfile.write(state.content[: state.sent])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        path = urllib.parse.urlsplit(_cpc18.URL).path
        monkeypatch.setattr(_cpc18, "URL", f"http://127.0.0.1:{server.server_port}{path}")
        monkeypatch.setattr(_cpc18, "CHECKSUM", f"md5:{hashlib.md5(RAW).hexdigest()}")
        monkeypatch.setenv("TGP_WIDGETS_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


def test_it_names_itself_follows_a_redirect_and_downloads_once(zenodo):
    assert [len(tgp.datasets.cpc18()) for _ in range(2)] == [325, 325]
    assert zenodo.asked == 2


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 403}, "could not be downloaded"),
        ({"sent": 1_000}, "could not be downloaded|checksum"),
        ({"content": b"<html>Are you a robot?</html>"}, "checksum"),
    ],
)
def test_a_failure_gives_the_remedy_and_leaves_nothing(zenodo, fault, message, tmp_path):
    healthy = vars(zenodo).copy()
    vars(zenodo).update(fault)
    with pytest.raises(OSError, match=rf"({message}).*zenodo.845873.*cpc18\(path\)"):
        tgp.datasets.cpc18()
    assert list(tmp_path.iterdir()) == []
    vars(zenodo).update(healthy)
    assert len(tgp.datasets.cpc18()) == 325
