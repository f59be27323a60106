"""An exact posterior: marginals for people, and a chain of conditionals for the verdict."""

import copy
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import inputs
from ..arrays import Array, DataLike, Seed, Shape
from ..errors import COMMANDS_FOR_ROWS, InputError, InPython, Message
from .draws.weighted import WeightedDraws
from .joint.conditionals import Conditional, Factor, Renamed, with_draws_of
from .log_evidence import EvidenceSource, LogEvidence, evaluated
from .observations import Observations
from .origin import Origin
from .pickling import StoredByCloudpickle
from .variables import Variable, outside_support, summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..compat import InferenceResult

#: The draws that tell one posterior from another, and the decimals of each that count, in units of
#: their spread. The later digits differ between machines.
_CHECKSUM_DRAWS = 8
_CHECKSUM_DECIMALS = 7


@dataclass(frozen=True, eq=False)
class Conjugacy:
    """`update` takes the data, by the names in `arguments`; `predictive()` predicts new data."""

    update: Callable[..., "Posterior"]
    arguments: Sequence[str]
    predictive: Callable[..., object]


class Posterior(Mapping[str, Any], StoredByCloudpickle):
    """A read-only mapping from variable name to marginal distribution.

    The functions of `bayes_models.exact` make one; its constructor is not public. Marginals
    have the methods of SciPy's frozen distributions, vectorised over a variable's components.

    Examples
    --------
    >>> import bayes_models as bm
    >>> posterior = bm.exact.beta_binomial(2, 10)
    >>> float(posterior["p"].mean())
    0.25
    >>> posterior.summary(prob=0.9).round(3)
       mean    sd  lower  upper
    p  0.25  0.12  0.079   0.47
    """

    def __init__(
        self,
        variables: Mapping[str, Variable],
        factors: Sequence[Factor] | None = None,
        *,
        log_evidence: EvidenceSource = None,
        method: str = "closed form",
        error: float = 0.0,
        limits: str | None = None,
        conjugacy: Conjugacy | None = None,
    ) -> None:
        self._variables = dict(variables)
        if factors is None:
            factors = [Conditional(k, v.marginal, shape=v.shape) for k, v in variables.items()]
        self._factors = tuple(factors)
        self._log_evidence = log_evidence
        self._method = method
        self._error = float(error)
        self._conjugacy = conjugacy
        self._limits = limits
        self._prior: Posterior | None = None
        self._note: Message | None = None
        self._origin: Origin | None = None
        #: The data of which `log_evidence` is the probability, if that is known.
        self._observations: Observations | None = None

    def __getitem__(self, name: str) -> Any:
        return self._variables[name].marginal

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    @property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood of the data as given; `None` under an improper prior."""
        evidence = evaluated(self._log_evidence)
        return None if evidence is None else float(evidence.value)

    @property
    def log_evidence_error(self) -> float | None:
        """The estimated error of `log_evidence`, in nats; 0 in closed form, `None` where that is.

        It is a standard error where the evidence comes from draws.
        """
        evidence = evaluated(self._log_evidence)
        return None if evidence is None else float(evidence.error)

    @property
    def method(self) -> str:
        """How the posterior was computed, with its error where it has one."""
        return self._method

    @property
    def error(self) -> float:
        """The estimated error of the worst component's mean, in posterior sds; 0 in closed form."""
        return self._error

    @property
    def prior(self) -> "Posterior | None":
        """A conjugate model's prior, in this same form; `None` if improper or not conjugate."""
        return self._prior

    def predictive(self, *args: DataLike, **kwargs: DataLike) -> Any:
        """A conjugate model's distribution for one new observation.

        Counts of successes or of categories take `trials=1`, Poisson counts `exposure=1`, and a
        regression its predictors `x`.

        Returns
        -------
        A frozen distribution, with the parameters averaged over their posterior.

        Examples
        --------
        >>> import bayes_models as bm
        >>> float(bm.exact.beta_binomial(2, 10).predictive(trials=20).mean())
        5.0
        """
        return self._conjugate("predictive").predictive(*args, **kwargs)

    def update(self, *args: DataLike, **kwargs: DataLike) -> "Posterior":
        """A conjugate posterior after more data, given as to its factory.

        The result is that of the pooled data, with the first `prior` and the evidence of all of it.
        A known constant, such as `sigma`, stays as it was, unless it is given.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.exact.beta_binomial(2, 10).update(successes=5, trials=6)["p"].args
        (8.0, 10.0)
        """
        conjugacy = self._conjugate("update")
        taken = list(conjugacy.arguments)
        unknown = [name for name in kwargs if name not in taken]
        if unknown:
            raise InputError(f"`update` takes only the data, {taken}, and not `{unknown[0]}`.")
        new = conjugacy.update(*args, **kwargs)
        parts = self._observations, new._observations
        new._observations = None if None in parts else Observations.joined(filter(None, parts))
        earlier, later = evaluated(self._log_evidence), evaluated(new._log_evidence)
        if earlier is None or later is None:
            return with_prior(self.prior, new, None)
        pooled = LogEvidence(earlier.value + later.value, earlier.error + later.error)
        return with_prior(self.prior, new, pooled)

    def _conjugate(self, method: str) -> Conjugacy:
        if self._conjugacy is None:
            raise InputError(
                f"Only a conjugate model's posterior has `{method}`. Compute this one again on "
                "all the data, or predict from its `draw`s."
            )
        return self._conjugacy

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """A row per component: `mean`, `sd` and the equal-tailed interval `lower`, `upper`.

        A moment that diverges is `inf`, and one that does not exist or cannot be settled is NaN.
        """
        return summarise(self._variables, inputs.probability("prob", prob))

    def draw(
        self, draws: int = 1000, chains: int = 4, random_seed: Seed = None
    ) -> dict[str, Array]:
        """Independent joint draws, as a dict of `(chain, draw, ...)` arrays.

        Different posteriors give independent draws under one seed, so they can be compared draw
        by draw.
        """
        return self._draws(self._factors, draws, chains, random_seed)

    def to_arviz(
        self, draws: int = 1000, chains: int = 4, random_seed: Seed = None
    ) -> "InferenceResult":
        """Draws in the container that `pm.sample` returns, with dims and coords.

        The posterior of a model brings that model's `observed_data` and `constant_data`. The
        attributes of the `posterior` group hold `method`, `error`, and any `log_evidence` with its
        error. `fit` adds a model's `Deterministic`s.

        A posterior by sampling holds a limited number of draws. Where one of them is needed twice,
        its copies stand together, so that ArviZ's effective sample size counts it once.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.exact.beta_binomial(2, 10).to_arviz(random_seed=0).posterior["p"].shape
        (4, 1000)
        """
        from .to_arviz import inference_result

        arrays = chains_of(self, draws, chains, random_seed)
        return inference_result(arrays, self._variables, origin_of(self), attributes_of(self))

    def plot(
        self, var_names: str | Iterable[str] | None = None, *, prob: float = 0.95
    ) -> "list[Axes]":
        """A panel for each variable: a scalar's distribution, or an array's medians and intervals.

        The intervals are equal-tailed, and have the probability `prob`.

        Examples
        --------
        >>> import bayes_models as bm
        >>> [ax.get_xlabel() for ax in bm.exact.jeffreys_normal([1, 4, 2, 3]).plot()]
        ['mu', 'sigma']
        """
        from ..figures.posteriors import panels

        return panels(chosen_variables(self, var_names), inputs.probability("prob", prob))

    def _draws(
        self, factors: Sequence[Factor], draws: int, chains: int, random_seed: Seed
    ) -> dict[str, Array]:
        draws = inputs.whole_number("draws", draws)
        chains = inputs.whole_number("chains", chains)
        entropy = np.random.default_rng(random_seed).integers(2**63, size=2).tolist()
        rng = np.random.default_rng([*entropy, self._checksum()])
        points = with_draws_of(factors, {}, chains * draws, rng)
        return {k: points[k].reshape(chains, draws, *v.shape) for k, v in self._variables.items()}

    @np.errstate(all="ignore")
    def _checksum(self) -> int:
        """A number that tells posteriors apart, from a few draws under a fixed seed."""
        points = with_draws_of(self._factors, {}, _CHECKSUM_DRAWS, np.random.default_rng(0))
        values = np.hstack([points[name].reshape(_CHECKSUM_DRAWS, -1) for name in self._variables])
        # A power of two divides the values exactly.
        spread = np.exp2(np.ceil(np.log2(np.ptp(values, axis=0))))
        rounded = np.round(values / spread, _CHECKSUM_DECIMALS)
        scaled = np.where(np.isfinite(values / spread), rounded, values)
        # Adding zero turns −0.0 into 0.0, whose bytes differ.
        return zlib.crc32(np.vstack([scaled + 0.0, spread]).tobytes())

    def logpdf(self, values: Mapping[str, DataLike]) -> Array:
        """The joint log density, over any leading axes that the values share.

        For proportions it is the density of all but the last, and for a covariance matrix that of
        its lower triangle.
        """
        points, leading = self._flatten(values)
        with np.errstate(divide="ignore", invalid="ignore"):
            total = np.sum([factor.logpdf(points) for factor in self._factors], axis=0)
        for name, variable in self._variables.items():
            total[outside_support(variable, points[name])] = -np.inf
        return total.reshape(leading)[()]

    def conditional_cdfs(self, values: Mapping[str, DataLike]) -> dict[str, Array]:
        """Each component's CDF given the earlier ones (the Rosenblatt transform).

        It turns draws of this posterior into independent uniforms. Each array has the values'
        leading axes, then one over components; proportions lose their last, and a covariance
        matrix keeps its lower triangle.
        """
        points, leading = self._flatten(values)
        return {
            name: values.reshape(*leading, -1)
            for factor in self._factors
            for name, values in factor.pit(points).items()
        }

    def _flatten(self, values: Mapping[str, DataLike]) -> tuple[dict[str, Array], Shape]:
        """The values as points along one axis, and the leading axes that were joined into it."""
        points = {}
        shapes = set()
        for name, variable in self._variables.items():
            if name not in values:
                raise InputError(f"`values` lacks {name!r}. It needs all of {list(self)}.")
            array = np.asarray(values[name], dtype=float)
            split = array.ndim - len(variable.shape)
            if split < 0 or array.shape[split:] != variable.shape:
                raise InputError(
                    f"The shape of {name!r} must end in {variable.shape}, but is {array.shape}."
                )
            points[name] = array.reshape(-1, *variable.shape)
            shapes.add(array.shape[:split])
        lacking = [k for factor in self._factors for k in factor.needs if k not in points]
        if lacking:
            raise InputError(
                f"The joint distribution needs {lacking[0]!r}, which `var_names` left out."
            )
        if len(shapes) > 1:
            raise InputError(f"The variables' leading axes differ: {sorted(shapes)}.")
        return points, shapes.pop()

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self._title(), str(self.summary()), self._note]))

    def _repr_html_(self) -> str:
        note = f"<p>{self._note}</p>" if self._note else ""
        return f"<p>{self._title()}</p>{self.summary().to_html(max_rows=40)}{note}"

    def _title(self) -> str:
        if self._prior is self:
            return "Prior"
        evidence = evaluated(self._log_evidence)
        known = "" if evidence is None else f", log evidence {evidence}"
        return f"Posterior by {self.method}{known}"


def with_prior(
    prior: Posterior | None, posterior: Posterior, log_evidence: EvidenceSource
) -> Posterior:
    """Attach a prior and a log evidence to `posterior`."""
    result = copy.copy(posterior)
    result._log_evidence = log_evidence
    result._prior = copy.copy(prior)
    if result._prior is not None:
        # An empty data set has the probability one, so updating the prior gives the right evidence.
        result._prior._prior, result._prior._log_evidence = result._prior, 0.0
        result._prior._observations = Observations()
    return result


def pooling(posterior: Posterior, rows: int, shrink: str | None) -> Posterior:
    """`posterior`, whose printout says that several rows of counts were pooled, if they were."""
    if rows > 1:
        [name] = posterior
        each = f", and `{shrink}` estimates many" if shrink else ""
        posterior._note = Message(
            "The {rows} rows are pooled: they share one {name}.{advice}",
            rows=f"{rows:,}",
            name=name,
            advice=InPython(
                " If they are arms or groups, compute a posterior for each. "
                f"`choose` compares two{each}.",
                instead=f" {COMMANDS_FOR_ROWS}" if shrink else "",
            ),
        )
    return posterior


def selected(posterior: Posterior, names: Sequence[str]) -> Posterior:
    """`posterior` with these of its variables alone."""
    result = copy.copy(posterior)
    result._variables = {k: v for k, v in posterior._variables.items() if k in names}
    return result


def renamed(posterior: Posterior, names: Mapping[str, str]) -> Posterior:
    """`posterior`, with a new name for each of its variables."""
    if all(old == new for old, new in names.items()):
        return posterior
    return Posterior(
        {names[name]: variable for name, variable in posterior._variables.items()},
        [Renamed(factor, names) for factor in posterior._factors],
        log_evidence=posterior._log_evidence,
        method=posterior.method,
        error=posterior.error,
    )


def with_constants(posterior: Posterior, constants: Mapping[str, Variable]) -> Posterior:
    """`posterior`, with more variables, each of which has one value."""
    result = copy.copy(posterior)
    result._variables = {**posterior._variables, **constants}
    result._factors += tuple(
        Conditional(k, v.marginal, shape=v.shape) for k, v in constants.items()
    )
    return result


def with_origin(
    posterior: Posterior, origin: Origin | None, observations: Observations | None
) -> Posterior:
    """`posterior`, with what it keeps of its model and of its data."""
    result = copy.copy(posterior)
    result._origin = origin
    result._observations = observations
    return result


def origin_of(posterior: Posterior) -> Origin:
    """What a posterior keeps of its model, which is nothing if it had none."""
    return posterior._origin or Origin()


def observations_of(posterior: Posterior) -> Observations | None:
    """The data to which a posterior's evidence belongs, if that is known."""
    return posterior._observations


def attributes_of(posterior: Posterior) -> dict[str, str | float]:
    """How a posterior was found, in the types that netCDF stores."""
    attributes: dict[str, str | float] = {"method": posterior.method, "error": posterior.error}
    evidence = evaluated(posterior._log_evidence)
    if evidence is not None:
        attributes["log_evidence"] = float(evidence.value)
        attributes["log_evidence_error"] = float(evidence.error)
    return attributes


def chains_of(posterior: Posterior, draws: int, chains: int, random_seed: Seed) -> dict[str, Array]:
    """As `Posterior.draw`, with any draws that depend on each other side by side."""
    factors = [f.in_runs() if isinstance(f, WeightedDraws) else f for f in posterior._factors]
    if not factors:
        raise InputError(f"A posterior by {posterior.method} has no joint distribution to draw.")
    return posterior._draws(factors, draws, chains, random_seed)


def chosen_variables(
    posterior: Posterior, var_names: str | Iterable[str] | None
) -> dict[str, Variable]:
    """The variables of these names, or all of them."""
    variables = posterior._variables
    names = [var_names] if isinstance(var_names, str) else var_names
    names = list(variables if names is None else names)
    if not names or any(name not in variables for name in names):
        raise InputError(f"`var_names` must name some of {list(variables)}, but it is {names}.")
    return {name: variable for name, variable in variables.items() if name in names}


def variables_of(posterior: Posterior) -> Mapping[str, Variable]:
    """A posterior's variables, which are private to the package."""
    return posterior._variables


def evidence_source_of(posterior: Posterior) -> EvidenceSource:
    """A posterior's evidence and its error, without computing them."""
    return posterior._log_evidence


def limits_of(posterior: Posterior) -> str | None:
    """What a verdict against this posterior cannot show, if that is worth saying."""
    return posterior._limits


def factors_of(posterior: Posterior) -> Sequence[Factor]:
    """A posterior's chain of conditional distributions, which is private to the package."""
    return posterior._factors
