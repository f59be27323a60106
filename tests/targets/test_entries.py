"""Each catalogue entry describes the functions that it stands for."""

import inspect
import pickle

import pytest

import bayes_models as bm
from bayes_models.targets.catalogue import CATALOGUE, find
from tools.build_docs import MODELS, stubs


def parameters(function):
    return inspect.signature(function).parameters


@pytest.mark.parametrize("entry", MODELS, ids=lambda entry: entry.name)
def test_the_help_covers_the_arguments(entry):
    exact, factory = parameters(entry.exact), parameters(entry.factory)
    assert entry.formula and entry.posterior
    for name, parameter in exact.items():
        assert (factory[name].kind, factory[name].default) == (parameter.kind, parameter.default)
    if not entry.python_only:
        assert set(entry.help) == set(exact)
        assert set(entry.switches) == set(factory) - set(exact) - {"name"}


def test_every_exact_posterior_has_an_entry():
    assert {entry.name for entry in MODELS} == set(bm.exact.__all__)


def test_the_exports_are_current():
    for path, text in stubs().items():
        assert path.read_text("utf-8") == text, "Run `make docs`."


def test_entries_can_go_to_another_process():
    assert pickle.loads(pickle.dumps(CATALOGUE)) == CATALOGUE


def test_names_take_hyphens_and_any_case():
    assert find(" Beta-Binomial") is CATALOGUE["beta_binomial"]
    with pytest.raises(bm.InputError, match="Did you mean gamma-poisson"):
        find("gamma-poison")
