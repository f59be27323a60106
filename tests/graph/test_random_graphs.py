"""The interpreter and the polynomial reader agree with PyTensor on random graphs.

Every kind of step ends some graph. `RANDOM_GRAPH_SEEDS=50 pytest ...` tries 50 for each kind.
"""

import os
import zlib

import numpy as np
import pytest
from scipy import sparse

from bayes_models.graph.analysis.elementwise import NONE, SEVERAL, source_positions
from bayes_models.graph.analysis.linearity import NONLINEAR, degrees
from bayes_models.graph.analysis.polynomial import Polynomials
from bayes_models.graph.elements.scopes import scopes
from bayes_models.graph.elements.separation import spans
from bayes_models.graph.elements.tracing import traced
from bayes_models.graph.evaluate.batching import inlined
from bayes_models.graph.evaluate.compilation import python_mode
from bayes_models.graph.evaluate.folding import PartialEvaluator
from bayes_models.graph.evaluate.whole_arrays import Compiled
from bayes_models.numerics.linalg.affine import Affine
from bayes_models.numerics.linalg.gram import Gram, unweighted_grams
from tests.graph.random_graphs import (
    INPUTS,
    UNLIMITED,
    VARIABLES,
    RandomGraphs,
    W,
    X,
    by_pytensor,
    random_points,
)

SEEDS = range(int(os.environ.get("RANDOM_GRAPH_SEEDS", "2")))
EVERY_STEP = RandomGraphs.LINEAR_STEPS + RandomGraphs.OTHER_STEPS
POINTS = 4


@pytest.fixture(autouse=True)
def without_compiling():
    with python_mode():
        yield


class Case:
    """A random graph that ends in a given step, folded at the first of some random points."""

    def __init__(self, step, seed, degree, depth):
        graphs = RandomGraphs([zlib.crc32(f"{step} {degree}".encode()), seed])
        graph = graphs.ending_in(step, degree, depth)
        self.rng = graphs.rng
        self.points = random_points(self.rng, POINTS)
        self.by_pytensor = by_pytensor(graph)
        self.expected = self.by_pytensor(self.points)
        self.fold = PartialEvaluator({v: x[0] for v, x in zip(INPUTS, self.points, strict=True)})
        self.folded = self.fold.one(graph)
        self.degree = degrees([self.folded], VARIABLES, self.fold).get(self.folded, 0)

    def scales_and_x(self, reader):
        """The arguments of the `Affine` functions that `reader` gave, at every point."""
        scales = reader.scales()
        sources = self.fold.function(INPUTS, scales.sources, few=True)(self.points, POINTS)
        x = np.column_stack([np.ones(POINTS), *(v.reshape(POINTS, -1) for v in self.points[:2])])
        return scales(sources, POINTS), x.T


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert np.isfinite(expected).all()
    size = 1 + np.abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10 * size)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("step", EVERY_STEP)
def test_a_folded_graph_has_pytensors_values(step, seed):
    case = Case(step, seed, UNLIMITED, depth=3)
    assert_close(case.fold.example(case.folded), case.expected[0])
    for few in (True, False):
        function = case.fold.function(INPUTS, [case.folded], few=few)
        # Numba would take seconds for each graph, and has a test of its own.
        if not isinstance(function.run, Compiled):
            assert_close(function(case.points, POINTS)[0], case.expected)


@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
@pytest.mark.parametrize("step", EVERY_STEP)
def test_what_is_proved_of_any_graph_is_true(step, seed):
    # Shallow graphs are the likeliest to pass for polynomials.
    case = Case(step, seed, UNLIMITED, depth=1 + seed % 2)
    x, w, s, k = (values[0] for values in case.points)
    if case.degree < NONLINEAR:
        # Along a line, the differences of order d + 1 of a polynomial of degree d are zero.
        steps = np.arange(-4, 5)
        line = [v + np.multiply.outer(steps, case.rng.normal(size=v.shape)) for v in (x, w)]
        values = case.by_pytensor([*line, [s] * len(steps), [k] * len(steps)])
        assert np.abs(np.diff(values, case.degree + 1, axis=0)).max() < 1e-9 * (1 + np.ptp(values))

    [positions] = source_positions([case.folded], X, case.fold)
    moved = case.by_pytensor([x + np.diag([3.3, -4.4, 5.5]), [w] * 3, [s] * 3, [k] * 3])
    claims = [(positions == NONE) | ((positions != SEVERAL) & (positions != k)) for k in range(3)]
    unaffected = np.reshape(claims, moved.shape)
    if case.folded not in case.fold.ragged:
        unaffected |= ~scope_of_x(case).T.reshape(moved.shape)
    assert_close(np.where(unaffected, moved, 0), np.where(unaffected, case.expected[0], 0))


def scope_of_x(case):
    """Which elements of x each element of the graph may depend on, as `spans` must agree."""
    examples = {v: case.fold.example(v) for v in INPUTS}
    graph, inputs, [output] = traced(examples, inlined([case.folded]))
    arguments = graph, output.ravel(), inputs[INPUTS.index(X)]
    scope = scopes(*arguments, most=3).toarray()
    first, last = spans(*arguments)
    np.testing.assert_array_equal(first, np.where(scope.any(axis=1), scope.argmax(axis=1), -1))
    np.testing.assert_array_equal(last, np.where(scope, np.arange(3), -1).max(axis=1))
    return scope


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("step", RandomGraphs.LINEAR_STEPS)
def test_an_affine_graph_is_recognised_and_read(step, seed):
    case = Case(step, seed, degree=1, depth=3)
    assert case.degree <= 1
    reader = Polynomials(case.fold, VARIABLES)
    affine = reader.affine(case.folded)
    scales, x = case.scales_and_x(reader)
    expected = case.expected.reshape(POINTS, -1).T
    assert_close(affine(scales, x), expected)

    centre = case.rng.normal(size=reader.size)
    assert_close(affine.about(centre)(scales, x - np.append(0, centre)[:, None]), expected)
    assert_close(np.einsum("pij,jp->ip", affine.dense(scales), x[affine.used]), expected)
    weights = case.rng.normal(size=expected.shape)
    gradient = affine.gradient(scales, weights, len(x))
    assert_close((gradient * x).sum(axis=0), (weights * expected).sum(axis=0))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("step", RandomGraphs.LINEAR_STEPS)
def test_a_quadratic_graph_is_recognised_and_read(step, seed):
    case = Case(step, seed, degree=2, depth=3)
    assert case.degree <= 2
    weights = case.rng.normal(size=case.expected.shape[1:])
    expected = (case.expected * weights).reshape(POINTS, -1).sum(axis=1)
    reader = Polynomials(case.fold, VARIABLES)
    pairs = reader.quadratic(case.fold.one((case.folded * weights).sum()))
    scales, x = case.scales_and_x(reader)
    assert_close(sum((a(scales, x) * b(scales, x)).sum(axis=0) for a, b in pairs), expected)

    grams = [Gram(left, right, weighted=False) for left, right in pairs]
    forms = [(x[gram.rows] * gram(scales) * x[gram.columns]).sum(axis=0) for gram in grams]
    assert_close(sum(forms), expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("nonzeros", "is_dense"), [(12, False), (600, True)])
def test_both_forms_of_a_gram_matrix_agree_with_dense_algebra(nonzeros, is_dense, weighted):
    rng = np.random.default_rng(0)
    size, columns, scale_count = 7, 5, 6
    scales = rng.normal(size=(scale_count, POINTS))

    def random_affine():
        row, scale, column = rng.integers([size, scale_count, columns], size=(nonzeros, 3)).T
        values = rng.normal(size=nonzeros)
        coefficients = np.zeros((size, columns, POINTS))
        np.add.at(coefficients, (row, column), values[:, None] * scales[scale])
        return Affine.of(size, row, values, scale, column), coefficients

    (left, a), (right, b) = random_affine(), random_affine()
    gram = Gram(left, right, weighted=weighted)
    assert gram.is_dense == is_dense
    weights = rng.normal(size=(size, POINTS)) if weighted else np.ones((size, POINTS))
    found = np.zeros((columns, columns, POINTS))
    found[gram.rows, gram.columns] = gram(scales, weights if weighted else None)
    assert_close(found, np.einsum("ijp,ip,ikp->jkp", a, weights, b))
    if weighted:
        covariances = rng.normal(size=found.shape)
        expected = np.einsum("ijp,jkp,ikp->ip", a, covariances, b)
        assert_close(gram.row_covariances(scales, covariances[gram.rows, gram.columns]), expected)


@pytest.mark.parametrize(
    ("rows", "columns", "scale_count", "nonzeros"),
    [(40, 30, 6, 80), (300, 4, 1, 2000), (7, 5, 30, 400)],
    ids=["sparse", "few keys", "many scales"],
)
def test_a_weighted_square_is_the_dense_one(rows, columns, scale_count, nonzeros):
    rng = np.random.default_rng(0)
    scales, weights = rng.normal(size=(scale_count, POINTS)), rng.normal(size=(rows, POINTS))
    row, scale, column = rng.integers([rows, scale_count, columns], size=(nonzeros, 3)).T
    values = rng.normal(size=nonzeros)
    a = np.zeros((rows, columns, POINTS))
    np.add.at(a, (row, column), values[:, None] * scales[scale])
    affine = Affine.of(rows, row, values, scale, column)
    gram = Gram(affine, affine, weighted=True)

    found = np.zeros((columns, columns, POINTS))
    found[gram.rows, gram.columns] = gram(scales, weights)
    assert_close((found + found.swapaxes(0, 1)) / 2, np.einsum("ijp,ip,ikp->jkp", a, weights, a))
    covariances = rng.normal(size=found.shape)
    covariances = covariances + covariances.swapaxes(0, 1)
    expected = np.einsum("ijp,jkp,ikp->ip", a, covariances, a)
    assert_close(gram.row_covariances(scales, covariances[gram.rows, gram.columns]), expected)


@pytest.mark.slow
def test_a_graph_whose_shapes_vary_is_compiled():
    case = Case("slice_by_input", 0, UNLIMITED, depth=1)
    function = case.fold.function(INPUTS, [case.folded])
    assert isinstance(function.run, Compiled)
    assert_close(function(case.points, POINTS)[0], case.expected)


@pytest.mark.slow
def test_an_update_by_a_slice_and_an_array_which_pytensor_2_cannot_vectorise():
    graph = W[:, [1, 1, 0]].inc(X)
    points = random_points(np.random.default_rng(0), POINTS)
    fold = PartialEvaluator({v: x[0] for v, x in zip(INPUTS, points, strict=True)})
    assert_close(fold.function(INPUTS, [graph])(points, POINTS)[0], by_pytensor(graph)(points))


def test_a_design_beside_offsets_with_their_own_scales_is_summed_over_its_rows_once():
    rng = np.random.default_rng(0)
    size, width = 300, 20
    scales, x = rng.normal(size=(size + 1, 3)), np.append(1, rng.normal(size=width))
    rows, columns = np.indices((size, width)).reshape(2, -1)

    def affine():
        design, offsets = rng.normal(size=(size, width)), rng.normal(size=size)
        values = (design @ x[1:])[:, None] * scales[0] + offsets[:, None] * scales[1:]
        slopes = Affine.of(size, rows, design.ravel(), 0, columns + 1)
        return slopes + Affine.of(size, np.arange(size), offsets, np.arange(size) + 1, 0), values

    (left, left_values), (right, right_values) = affine(), affine()
    grams = unweighted_grams(left, right)
    assert sum(gram.cost for gram in grams) < Gram(left, right, weighted=False).cost / 4
    by_entry = [sparse.csr_array([x[gram.rows] * x[gram.columns]]) for gram in grams]
    total = sum(g.of_terms(w) @ g.terms(scales) for g, w in zip(grams, by_entry, strict=True))
    np.testing.assert_allclose(total[0], (left_values * right_values).sum(axis=0))
