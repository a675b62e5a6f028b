"""The public calls list the arguments, and must neither drop one nor disagree on a default."""

import inspect
import pickle

import pytest

import tgp_widgets as tgp
from tests.support import fit_wavy
from tgp_widgets.data.per_row import FLAGS, PER_ROW
from tgp_widgets.engine.arguments.record import ARGUMENTS, Arguments


@pytest.mark.parametrize("call", [tgp.fit, tgp.explore, tgp.Curve(lambda x, a: a, [1]).fit])
def test_every_argument_is_passed_on(call, monkeypatch):
    def report(self, function, **changes):
        raise LookupError(changes)

    monkeypatch.setattr(Arguments, "updated", report)
    given = {name: object() for name in inspect.signature(call).parameters if name in ARGUMENTS}
    with pytest.raises(LookupError) as passed:
        call(**given)
    # A curve that fits itself is the model.
    itself = {"model": call.__self__} if inspect.ismethod(call) else {}
    assert passed.value.args[0] == given | itself


@pytest.mark.parametrize("call", [tgp.fit, tgp.explore])
def test_the_defaults_agree(call):
    taken = inspect.signature(call).parameters
    for name in set(ARGUMENTS) - {"x", "y", "model"}:
        assert taken[name].default == getattr(Arguments, name), name


@pytest.mark.parametrize(
    "call",
    [tgp.Fit.predict, tgp.Fit.validate, tgp.Explorer.add_held_out, tgp.Monitor.add, tgp.Curve.fit],
)
def test_whatever_takes_rows_takes_each_quantity(call):
    # A flag describes a y that was seen, and x_sd an x that was read off. A prediction has neither.
    wanted = set(PER_ROW) - ({*FLAGS, "x_sd"} if call is tgp.Fit.predict else set())
    assert wanted <= set(inspect.signature(call).parameters)


def test_pinned_likelihoods_and_notes_can_be_sent_to_another_process():
    pinned, notes = tgp.likelihoods.StudentT(4), fit_wavy(limits=(0, 1)).notes
    assert pickle.loads(pickle.dumps(pinned)) == pinned
    assert [note.code for note in pickle.loads(pickle.dumps(notes))] == ["unused_limits"]
