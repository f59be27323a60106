"""Long runs of nutpie: the means to agree with, and the time to beat."""

import time
from dataclasses import dataclass, replace

import numpy as np

from bayes_models.numerics.monte_carlo import mixing
from benchmarks.new_process import in_new_process

CHAINS = 4
WANTED_ESS = 10_000
#: A short chain shows what a draw costs. The run then gets as many draws as take about so long.
PILOT_DRAWS = 100
SAMPLING_SECONDS = 6
DRAWS = 500, 10_000
#: A model whose short chain takes longer than this is left without a comparison.
MOST_PILOT_SECONDS = 30
#: So is a model whose whole run takes longer than this on the clock, with its compilation.
MOST_SECONDS = 600
#: The draws of each chain where there are discrete variables, whose steps mix slowly.
DISCRETE_DRAWS = 5000
#: The draws of each chain that are kept for a verdict.
KEPT_DRAWS = 2500


@dataclass(frozen=True)
class NutsRun:
    """`seconds` is the CPU time to compile, tune, and reach an ESS of 10,000 in every component.

    It is NaN if the draws are not nutpie's.
    """

    seconds: float
    least_ess: float
    largest_r_hat: float
    divergences: int
    means: dict[str, np.ndarray]
    sds: dict[str, np.ndarray]
    standard_errors: dict[str, np.ndarray]
    draws: dict[str, np.ndarray]


def limited_run(build, most_seconds=MOST_SECONDS, **options) -> NutsRun | None:
    """`run_nuts` on the model that `build` gives, in a new process; `None` if time runs out."""
    try:
        return in_new_process(lambda: run_nuts(build(), **options), most_seconds)
    except TimeoutError:
        return None


def run_nuts(model, start=None, seconds=SAMPLING_SECONDS, **options) -> NutsRun | None:
    """At nutpie's defaults. Given a `start`, the model's funnels are non-centred first."""
    import nutpie

    from bayes_models import compat

    if model.discrete_value_vars:
        return _with_discrete_steps(model, start, **options)
    names = [rv.name for rv in model.free_RVs]
    started = time.process_time()
    if start is None:
        compiled = nutpie.compile_pymc_model(model, var_names=names)
    else:
        given = {"var_names": names, "initial_points": start, "jitter_rvs": set()}
        compiled = nutpie.compile_pymc_model(non_centred(model), **given)
    compiling = time.process_time() - started
    compiled = _without_commas(compiled)

    options = {"seed": 0, "save_warmup": True, "cores": 1, "progress_bar": False} | options
    pilot = _timed(compiled, MOST_PILOT_SECONDS, chains=1, draws=PILOT_DRAWS, **options)
    if pilot is None:
        return None
    _, _, seconds_per_draw = pilot
    count = int(np.clip(seconds / CHAINS / seconds_per_draw, *DRAWS))
    result, tuning, seconds_per_draw = _timed(compiled, None, chains=CHAINS, draws=count, **options)

    groups = compat.groups(result)
    draws = {name: groups["posterior"][name].to_numpy() for name in names}
    run = summarised(draws, int(groups["sample_stats"]["diverging"].sum()))
    sampling = seconds_per_draw * CHAINS * count * WANTED_ESS / run.least_ess
    return replace(run, seconds=compiling + tuning + sampling)


def summarised(draws, divergences=0) -> NutsRun:
    """Any `(chain, draw, ...)` arrays, as a run that was not timed."""
    series = {name: _by_component(values) for name, values in draws.items()}
    mixed = [mixing.bulk_ess_and_r_hat(values) for values in series.values()]
    sds = {name: values.std(axis=(1, 2)) for name, values in series.items()}
    return NutsRun(
        seconds=np.nan,
        least_ess=np.nanmin(np.concatenate([ess for ess, _ in mixed])),
        largest_r_hat=np.nanmax(np.concatenate([r_hat for _, r_hat in mixed])),
        divergences=divergences,
        means={name: values.mean(axis=(1, 2)) for name, values in series.items()},
        sds=sds,
        standard_errors={k: sds[k] / np.sqrt(mixing.ess(values)) for k, values in series.items()},
        draws={name: values[:, :KEPT_DRAWS] for name, values in draws.items()},
    )


def _with_discrete_steps(model, start, seed=0, **options) -> NutsRun:
    """By `pm.sample`'s own choice of steps, since nutpie takes no discrete variable."""
    import pymc as pm

    from bayes_models import compat

    names = [rv.name for rv in model.free_RVs]
    if start is not None:
        options["initvals"] = {name: np.asarray(start[name], model[name].dtype) for name in names}
    result = pm.sample(
        DISCRETE_DRAWS,
        chains=CHAINS,
        cores=1,
        model=model,
        var_names=names,
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
        **options,
    )
    groups = compat.groups(result)
    draws = {name: groups["posterior"][name].to_numpy() for name in names}
    return summarised(draws, int(np.sum(groups["sample_stats"].get("diverging", 0))))


def _without_commas(compiled):
    """Renames the dimensions, since nutpie splits their names at commas, as in `bs(x, df=4)`."""

    def renamed(dim):
        return dim and dim.replace(",", ";")

    dims = {name: tuple(map(renamed, dims)) for name, dims in compiled.dims.items()}
    coords = {renamed(dim): labels for dim, labels in compiled.coords.items()}
    return replace(compiled, dims=dims, _coords=coords)


def _timed(compiled, timeout, chains, draws, **options):
    """The result, the CPU seconds of tuning and those of one draw; `None` at the timeout."""
    import nutpie

    from bayes_models import compat

    started = time.process_time()
    running = nutpie.sample(compiled, chains=chains, draws=draws, blocking=False, **options)
    try:
        result = running.wait(timeout=timeout)
    except TimeoutError:
        running.cancel()
        return None
    seconds = time.process_time() - started
    groups = compat.groups(result)
    tuning, kept = (float(groups[f"{k}sample_stats"]["n_steps"].sum()) for k in ("warmup_", ""))
    seconds_per_step = seconds / (tuning + kept)
    return result, seconds_per_step * tuning, seconds_per_step * kept / (chains * draws)


def _by_component(values):
    return values.reshape(*values.shape[:2], -1).transpose(2, 0, 1).astype(float, copy=False)


def non_centred(model):
    """The same model, with each normal whose sd is a parameter sampled as its z-score.

    So is each step of a Gaussian random walk in one dimension.
    """
    import pytensor.tensor as pt
    from pymc.distributions.timeseries import RandomWalkRV
    from pymc.logprob.transforms import Transform
    from pymc.model.transform.conditioning import change_value_transforms
    from pytensor.graph.traversal import ancestors

    class Standardise(Transform):
        name = "z"

        def forward(self, value, *inputs):
            return (value - inputs[-2]) / inputs[-1]

        def backward(self, value, *inputs):
            return inputs[-2] + inputs[-1] * value

        def log_jac_det(self, value, *inputs):
            return np.log(inputs[-1]) + 0 * value

    def sd_of_steps(walk_inputs):
        return walk_inputs[1].owner.inputs[-1].ravel()

    class StandardiseSteps(Transform):
        name = "z"

        def forward(self, value, *inputs):
            return pt.concatenate([value[:1], pt.diff(value) / sd_of_steps(inputs)])

        def backward(self, value, *inputs):
            return pt.concatenate([value[:1], value[1:] * sd_of_steps(inputs)]).cumsum()

        def log_jac_det(self, value, *inputs):
            return pt.sum(np.log(sd_of_steps(inputs)) + 0 * value[1:])

    walks = [rv for rv in model.free_RVs if isinstance(rv.owner.op, RandomWalkRV) and rv.ndim == 1]
    walks = [rv for rv in walks if rv.owner.inputs[1].owner.op.name == "normal"]
    normals = [rv for rv in model.free_RVs if rv.owner.op.name == "normal"]
    scaled = [rv for rv in normals if set(ancestors(rv.owner.inputs[-1:])) & set(model.free_RVs)]
    transforms = dict.fromkeys(scaled, Standardise()) | dict.fromkeys(walks, StandardiseSteps())
    return change_value_transforms(model, transforms)
