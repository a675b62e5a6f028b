"""Today's code against what 55ab5d8 gave and saved."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.release.explorers import OPENED
from tests.release.programs import PROGRAMS
from tests.release.record import HERE, RECORD, plain, signatures, state

RECORDED = json.loads(RECORD.read_text())


def differences(found, recorded, where=""):
    """A later release may add keys and columns. Searches stop a little apart on other machines."""
    if isinstance(recorded, dict) and recorded and isinstance(found, dict):
        for key, value in recorded.items():
            yield from differences(found.get(key, "missing"), value, f"{where}/{key}")
    elif isinstance(recorded, list) and isinstance(found, list) and len(found) == len(recorded):
        for index, pair in enumerate(zip(found, recorded, strict=True)):
            yield from differences(*pair, f"{where}/{index}")
    elif found != (pytest.approx(recorded, 2e-3, 1e-5) if type(recorded) is float else recorded):
        yield f"{where}: {found!r}, was {recorded!r}"


@pytest.mark.parametrize("name", RECORDED["programs"])
def test_a_program_gives_what_it_gave(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(differences(plain(PROGRAMS[name]()), RECORDED["programs"][name])) == []


def test_every_argument_keeps_its_name_and_its_place():
    today = signatures()
    for name, was in RECORDED["signatures"].items():
        assert today[name]["position"][: len(was["position"])] == was["position"], name
        assert set(was["name"]) <= set(today[name]["name"]), name


@pytest.mark.parametrize("name", RECORDED["saved"])
def test_a_saved_explorer_loads_whole_and_can_be_saved_again(name, tmp_path):
    for path in (HERE / "saved" / f"{name}_v1.json", tmp_path / "again.json"):
        explorer = OPENED[name]()
        explorer.load(path)
        assert list(differences(state(explorer), RECORDED["saved"][name])) == []
        explorer.save(tmp_path / "again.json")
        explorer.close()


def test_a_saved_explorer_keeps_the_amplitude_of_each_transform():
    explorer = OPENED["gaussian"]()
    explorer.load(HERE / "saved/gaussian_v1.json")
    explorer.transform = "identity"
    assert explorer.amplitude == 0.5
    explorer.close()


def test_the_command_takes_a_folder_and_its_flags(tmp_path):
    def run(*arguments):
        command = [Path(sys.executable).with_name("tgp-widgets"), "tutorials", *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    run("mine", "--copy-only")
    assert (tmp_path / "mine/01_quickstart.ipynb").is_file()
    # Any other option goes to JupyterLab, which here prints its version and ends.
    assert run("--version").stdout.splitlines()[-1][0].isdigit()
    assert (tmp_path / "tgp-tutorials/01_quickstart.ipynb").is_file()
