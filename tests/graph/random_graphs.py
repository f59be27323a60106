"""Seeded random PyTensor graphs, and their values according to PyTensor itself.

A graph is built from its output down: each step is asked for a shape and a greatest degree in the
variables `X` and `W`, and asks for the operands that it needs. Its other inputs are the real
parameters `S` and the positions `K`.
"""

import math

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode

X = pt.tensor("x", dtype="float64", shape=(3,))
W = pt.tensor("w", dtype="float64", shape=(2, 2))
S = pt.tensor("s", dtype="float64", shape=(3,))
K = pt.tensor("k", dtype="int64", shape=(2,))
VARIABLES = [X, W]
INPUTS = [X, W, S, K]

#: In place of a degree, for a graph that need be no polynomial.
UNLIMITED = math.inf
#: Turns integers into double precision, where `1.0` would give single.
ONE = np.float64(1)


def random_points(rng, count):
    """A value of each input, with a leading axis of points."""
    reals = [rng.normal(size=(count, *v.type.shape)) for v in (X, W, S)]
    return [*reals, rng.integers(2, size=(count, 2))]


def by_pytensor(graph):
    """The graph as a function of many points, by PyTensor's Python code and without rewrites."""
    mode = Mode(linker="py", optimizer=None)
    function = pytensor.function(INPUTS, graph, mode=mode, on_unused_input="ignore")
    return lambda points: np.array([function(*point) for point in zip(*points, strict=True)])


class RandomGraphs:
    """Each method named in `LINEAR_STEPS` or `OTHER_STEPS` builds one kind of step."""

    LINEAR_STEPS = (
        *("add", "negate", "multiply", "divide", "power", "switch", "broadcast", "transpose"),
        *("reshape", "slice", "take", "take_by_input", "mask", "diagonal", "repeat", "split"),
        *("update_slice", "update_positions", "join", "stack", "total", "cumulative_sum"),
        *("matrix_product", "einsum", "solve", "use_shape", "if_else", "switch_on_data"),
    )
    OTHER_STEPS = (
        *("function", "quotient", "other_power", "reduction", "cumulative_product", "cast"),
        *("compare", "slice_by_input", "update_by_input", "update_integers", "solve_for_matrix"),
        "integer_total",
    )

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self._built = {}

    def graph(self, shape, degree, depth):
        """A graph of this shape, at most this degree, and about this many steps deep."""
        if depth <= 0:
            return self.leaf(shape, degree)
        if (shape, degree) in self._built and self.chance(0.2):
            return self._built[shape, degree]
        result = None
        while result is None:
            is_free = degree in (0, UNLIMITED) and self.chance(0.35)
            step = self.choice(self.OTHER_STEPS if is_free else self.LINEAR_STEPS)
            result = self.step(step, shape, degree, depth)
        self._built[shape, degree] = result
        return result

    def step(self, name, shape, degree, depth):
        """A graph that ends in this kind of step, or `None` if the step cannot give the shape."""

        def operand(shape, degree=degree):
            return self.graph(tuple(shape), degree, depth - self.choice([1, 1, 2]))

        result = getattr(self, name)(operand, shape, degree)
        if result is None:
            return None
        # PyTensor broadcasts only an axis whose length of one is part of the type.
        return pt.specify_shape(result, shape) if 1 in shape else result

    def ending_in(self, name, degree, depth):
        """A graph of a random shape whose last step is of this kind."""
        result = None
        while result is None:
            result = self.step(name, self.shape(), degree, depth)
        return result

    def leaf(self, shape, degree):
        if degree and self.chance(0.85):
            source = self.choice(VARIABLES)
        elif self.chance(0.5):
            source = S
        else:
            values = self.rng.normal(size=shape) * (self.rng.random(shape) < 0.8)
            is_shared = self.chance(0.3)
            return (
                pytensor.shared(np.array(values), shape=shape)
                if is_shared
                else pt.as_tensor(values)
            )
        if source.type.shape == shape:
            return source
        return pt.specify_shape(source[self.positions(source.type.shape, shape)], shape)

    # Random choices

    def chance(self, probability):
        return self.rng.random() < probability

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def length(self):
        return self.choice([1, 2, 2, 3, 3])

    def shape(self):
        return tuple(self.length() for _ in range(self.choice([0, 1, 1, 2, 2, 3])))

    def axis(self, ndim):
        """An axis, counted from either end."""
        return int(self.rng.integers(-ndim, ndim))

    def smaller(self, shape):
        """A shape that broadcasts to this one."""
        kept = shape[self.rng.integers(len(shape) + 1) :] if self.chance(0.5) else shape
        return tuple(1 if self.chance(0.25) else n for n in kept)

    def positions(self, lengths, shape):
        """An array of positions along each of some axes, with repeats and negative ones."""
        return tuple(self.rng.integers(-n, n, size=shape or None) for n in lengths)

    def pair(self, operand, shape, degrees):
        """Two operands that broadcast to the shape, in either order."""
        both = [operand(shape, degrees[0]), operand(self.smaller(shape), degrees[1])]
        return both[:: self.choice([1, -1])]

    def factor_degrees(self, degree):
        """The degrees of two factors of a product."""
        if degree == UNLIMITED:
            return degree, degree
        first = self.choice([0, degree, degree // 2, degree // 2])
        return first, degree - first

    def any_slice(self, length):
        return self.choice(
            [
                slice(None),
                slice(None, None, -1),
                slice(None, None, 2),
                slice(-1, None),
                slice(length - 1, None, -2),
            ]
        )

    def matrix(self, operand, size, degree):
        """A positive definite matrix."""
        root = pt.tanh(operand((size, size), degree))
        return root @ root.T + np.eye(size)

    # Steps that keep a polynomial one

    def add(self, operand, shape, degree):
        left, right = self.pair(operand, shape, (degree, degree))
        return self.choice([left + right, left - right, pt.add(left, right, left)])

    def negate(self, operand, shape, degree):
        return -operand(shape)

    def multiply(self, operand, shape, degree):
        factors = self.pair(operand, shape, self.factor_degrees(degree))
        if self.chance(0.3):
            factors.insert(0, operand(self.smaller(shape), 0))
        return pt.mul(*factors)

    def divide(self, operand, shape, degree):
        return operand(shape) / (2 + pt.sin(operand(self.smaller(shape), 0)))

    def power(self, operand, shape, degree):
        if degree == 1:
            return operand(shape) ** 1
        base = operand(shape, degree / 2 if degree == UNLIMITED else degree // 2)
        return self.choice([base**2, pt.sqr(base), base ** np.full(shape, 2.0)])

    def switch(self, operand, shape, degree):
        tested = operand(self.smaller(shape), degree if degree == UNLIMITED else 0)
        return pt.switch(tested > self.rng.normal(), *self.pair(operand, shape, (degree, degree)))

    def switch_on_data(self, operand, shape, degree):
        if math.prod(shape) == 1:
            return None
        mixed = self.rng.permutation(math.prod(shape)).reshape(shape) % 2 == 0
        return pt.switch(mixed, operand(shape), operand(self.smaller(shape)))

    def if_else(self, operand, shape, degree):
        tested = operand((), degree if degree == UNLIMITED else 0)
        branches = [pt.specify_shape(operand(shape), shape) for _ in range(2)]
        return pytensor.ifelse(tested > self.rng.normal(), *branches)

    def broadcast(self, operand, shape, degree):
        small = operand(self.smaller(shape))
        if shape and self.chance(0.5):
            return pt.broadcast_to(small, shape)
        return pt.second(operand(shape, max(degree, 2)), small)

    def transpose(self, operand, shape, degree):
        order = self.rng.permutation(len(shape))
        return operand([shape[k] for k in order]).transpose(np.argsort(order).tolist())

    def reshape(self, operand, shape, degree):
        before = self.choice([shape[::-1], (math.prod(shape),), (1, *shape)])
        return operand(before).reshape((-1, *shape[1:]) if shape else ())

    def slice(self, operand, shape, degree):
        before, index = [], []
        for n in shape:
            length, part = self.choice([(n + 1, np.s_[1:]), (2 * n, np.s_[::-2]), (n, np.s_[:])])
            before.append(length)
            index.append(part)
        place = self.rng.integers(len(shape) + 1)
        before.insert(place, 2)
        index.insert(place, self.choice([0, 1, -1]))
        return operand(before)[tuple(index)]

    def take(self, operand, shape, degree):
        """Arrays of positions for one or two neighbouring axes, between whole slices."""
        start, stop = sorted(self.rng.integers(len(shape) + 1, size=2))
        lengths = [self.length() for _ in range(self.choice([1, 2]))]
        index = (np.s_[:],) * start + self.positions(lengths, shape[start:stop])
        return operand((*shape[:start], *lengths, *shape[stop:]))[index]

    def take_by_input(self, operand, shape, degree):
        if degree not in (0, UNLIMITED):
            return operand(shape) * self.take_by_input(operand, shape, 0)
        start, stop = sorted(self.rng.integers(len(shape) + 1, size=2))
        if start == stop and degree != UNLIMITED:
            # One position beside a slice is taken for a shape that varies.
            start, stop = 0, len(shape)
        index = (np.s_[:],) * start + (K[self.positions([2], shape[start:stop])],)
        return operand((*shape[:start], 2, *shape[stop:]), degree)[index]

    def mask(self, operand, shape, degree):
        if not shape:
            return None
        axis = self.axis(len(shape)) % len(shape)
        chosen = self.rng.permutation(shape[axis] + 1) > 0
        return operand(_with(shape, axis, len(chosen)))[(np.s_[:],) * axis + (chosen,)]

    def diagonal(self, operand, shape, degree):
        if len(shape) == 2 and shape[0] == shape[1]:
            return pt.diag(operand(shape[:1]))
        if not shape:
            return None
        return pt.diagonal(operand((shape[-1], shape[-1] + 1, *shape[:-1])), self.choice([0, 1]))

    def repeat(self, operand, shape, degree):
        if not shape:
            return None
        axis = self.axis(len(shape))
        repeats = self.rng.multinomial(shape[axis], [0.5, 0.5])
        return pt.repeat(operand(_with(shape, axis, 2)), repeats, axis)

    def split(self, operand, shape, degree):
        if not shape:
            return None
        axis = self.axis(len(shape))
        n = shape[axis]
        parts = pt.split(operand(_with(shape, axis, 2 * n + 1)), [n, 1, n], n_splits=3, axis=axis)
        return parts[2] - 2 * parts[0]

    def update(self, base, index, operand, shape):
        target = base[index]
        values = operand(self.smaller(np.empty(shape)[index].shape))
        return target.set(values) if self.chance(0.3) else target.inc(values)

    def update_slice(self, operand, shape, degree):
        if not shape:
            return None
        index = tuple(self.choice([-1, self.any_slice(n), self.any_slice(n)]) for n in shape)
        return self.update(operand(shape), index, operand, shape)

    def update_positions(self, operand, shape, degree):
        if not shape:
            return None
        if self.chance(0.2):
            return self.update(operand(shape), self.rng.permutation(shape[0]) != 1, operand, shape)
        start, stop = sorted(self.rng.choice(len(shape) + 1, 2, replace=False))
        index = (np.s_[:],) * start + self.positions(shape[start:stop], (self.length() + 1,))
        return self.update(operand(shape), index, operand, shape)

    def join(self, operand, shape, degree):
        if not shape or shape[axis := self.axis(len(shape))] == 1:
            return None
        lengths = [1, shape[axis] - 1][:: self.choice([1, -1])]
        return pt.concatenate([operand(_with(shape, axis, n)) for n in lengths], axis)

    def stack(self, operand, shape, degree):
        if not shape:
            return None
        axis = self.axis(len(shape)) % len(shape)
        rest = shape[:axis] + shape[axis + 1 :]
        return pt.stack([operand(rest) for _ in range(shape[axis])], axis)

    def reduced(self, reduce, operand, shape):
        if not shape:
            return reduce(operand(self.shape() or (2,)), axis=None)
        axis = int(self.rng.integers(len(shape) + 1))
        before = (*shape[:axis], self.length(), *shape[axis:])
        return reduce(operand(before), axis=axis - self.choice([0, len(before)]))

    def total(self, operand, shape, degree):
        return self.reduced(self.choice([pt.sum, pt.sum, pt.mean]), operand, shape)

    def cumulative_sum(self, operand, shape, degree):
        if not shape:
            return None
        if len(shape) == 1 and self.chance(0.3):
            return pt.cumsum(operand((1, *shape)))
        return pt.cumsum(operand(shape), self.axis(len(shape)))

    def matrix_product(self, operand, shape, degree):
        n = self.length()
        if len(shape) == 1:
            left, right = self.choice([((*shape, n), (n,)), ((n,), (n, *shape))])
        elif shape:
            left, right = (*shape[:-1], n), (*self.smaller(shape[:-2]), n, shape[-1])
        else:
            left = right = (n,)
        multiply = pt.matmul if len(shape) > 2 else self.choice([pt.matmul, pt.dot])
        first, second = self.factor_degrees(degree)
        return multiply(operand(left, first), operand(right, second))

    def einsum(self, operand, shape, degree):
        if len(shape) != 2:
            return None
        shapes = (2, shape[1]), (shape[0], 2)
        factors = map(operand, shapes, self.factor_degrees(degree))
        return pt.einsum("kj,ik->ij", *map(pt.specify_shape, factors, shapes))

    def solve(self, operand, shape, degree, matrix_degree=0):
        if not shape:
            return None
        b_ndim = self.choice([1, 2][: len(shape)])
        matrix, right = self.matrix(operand, shape[-b_ndim], matrix_degree), operand(shape)
        lower = self.chance(0.5)
        kind = self.choice(["general", "triangular", "cholesky"])
        if kind == "general":
            lopsided = matrix + 0.2 * np.tri(shape[-b_ndim], k=-1)
            return pt.linalg.solve(lopsided, right, b_ndim=b_ndim)
        if kind == "triangular":
            options = {"lower": lower, "trans": self.choice([0, 1]), "b_ndim": b_ndim}
            return pt.linalg.solve_triangular(
                matrix, right, unit_diagonal=self.chance(0.3), **options
            )
        root = pt.linalg.cholesky(matrix, lower=lower)
        return pt.linalg.cho_solve((root, lower), right, b_ndim=b_ndim)

    def use_shape(self, operand, shape, degree):
        return operand(shape) * operand((self.length(),), max(degree, 2)).shape[0]

    # Steps that do not, many of which look like one above

    def function(self, operand, shape, degree):
        functions = [pt.tanh, pt.abs, pt.softplus, pt.sigmoid, pt.erf, pt.sin]
        functions += [lambda x: pt.clip(x, -0.5, 0.7), lambda x: pt.maximum(x, 0.1)]
        functions += [lambda x: pt.log(pt.sigmoid(x)), lambda x: pt.log1mexp(-0.1 - x**2)]
        functions += [lambda x: pt.gammaln(1 + x**2), lambda x: pt.logaddexp(x, 0.3)]
        if shape:
            functions.append(lambda x: pt.special.softmax(x, axis=-1))
        return self.choice(functions)(operand(shape))

    def quotient(self, operand, shape, degree):
        return operand(shape) / (40.5 + operand(self.smaller(shape), min(degree, 1)))

    def other_power(self, operand, shape, degree):
        base = operand(shape, min(degree, 1))
        exponents = 1.0 + np.arange(math.prod(shape)).reshape(shape) % 3
        return self.choice([base**3, base**exponents, 2.0 ** pt.tanh(base), pt.sqrt(1 + base**2)])

    def reduction(self, operand, shape, degree):
        return self.reduced(self.choice([pt.prod, pt.max, pt.var, pt.logsumexp]), operand, shape)

    def cumulative_product(self, operand, shape, degree):
        return pt.cumprod(operand(shape), self.axis(len(shape))) if shape else None

    def cast(self, operand, shape, degree):
        return (operand(shape) + self.rng.normal()).astype("int64").astype("float64")

    def compare(self, operand, shape, degree):
        left, right = (x > self.rng.normal() for x in self.pair(operand, shape, (degree, degree)))
        return self.choice([left & right, left | ~right, left * right, 2 * left - right]) * ONE

    def slice_by_input(self, operand, shape, degree):
        if degree != UNLIMITED:
            # Nothing is proved of a graph in which some shape varies.
            return None
        part = operand((3, *shape))[: K[0] + 1]
        return self.choice([pt.sum, pt.mean])(part, axis=0)

    def update_by_input(self, operand, shape, degree):
        if not shape or shape[0] == 1:
            return None
        return operand(shape)[self.choice([K, K[0]])].inc(operand(shape[1:]))

    def update_integers(self, operand, shape, degree):
        """What is written into an array of integers is rounded towards zero."""
        if not shape:
            return None
        integers = pt.as_tensor(self.rng.integers(5, size=shape))
        values = operand(shape[1:]) + self.rng.normal()
        return self.choice([integers[:1], integers[[0]]]).set(values) * ONE

    def integer_total(self, operand, shape, degree):
        terms = operand((2, *shape)) + self.rng.normal()
        return pt.sum(terms, axis=0, dtype="int64") * ONE

    def solve_for_matrix(self, operand, shape, degree):
        if self.chance(0.5) or not shape:
            return self.solve(operand, shape, degree, matrix_degree=degree)
        diagonal = pt.diag(40.5 + operand(shape[-1:], min(degree, 1)))
        return pt.linalg.solve(diagonal, operand(shape, min(degree, 1)), b_ndim=1)


def _with(shape, axis, length):
    """The shape with another length along one axis."""
    result = list(shape)
    result[axis] = length
    return tuple(result)
