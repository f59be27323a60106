"""`reference_posterior` on every PyMC model of posteriordb, beside nutpie and Stan's draws.

    python -m benchmarks.posteriordb CHECKOUT [NAME ...]

Each method runs in a new process with an empty PyTensor cache, so both times include compilation.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from bayes_models.numerics.monte_carlo import mixing

CHAINS, DRAWS, WANTED_ESS = 4, 2500, 10_000


def in_new_process(function, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "OPENBLAS_NUM_THREADS": "1"}
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()


def non_centred(model):
    """The same model, with each normal whose sd is a parameter sampled as its z-score."""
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

    normals = [rv for rv in model.free_RVs if rv.owner.op.name == "normal"]
    scaled = [rv for rv in normals if set(ancestors(rv.owner.inputs[-1:])) & set(model.free_RVs)]
    return change_value_transforms(model, dict.fromkeys(scaled, Standardise()))


def by_nutpie(checkout, name, start=None, **options):
    """Draws, and the seconds to an ESS of 10,000 if each of the four chains had its own core."""
    import nutpie

    from bayes_models import compat
    from benchmarks import posteriordb_models

    model = posteriordb_models.model(checkout, name)
    names, started = [rv.name for rv in model.free_RVs], time.perf_counter()
    if start is None:
        compiled = nutpie.compile_pymc_model(model, var_names=names)
    else:
        given = {"var_names": names, "initial_points": start, "jitter_rvs": set()}
        compiled = nutpie.compile_pymc_model(non_centred(model), **given)
    compiling = time.perf_counter() - started
    options = {"draws": DRAWS, "seed": 0, "save_warmup": True} | options
    result = nutpie.sample(compiled, chains=CHAINS, cores=1, progress_bar=False, **options)
    sampling = (time.perf_counter() - started - compiling) / CHAINS
    groups = compat.groups(result)
    draws = {name: groups["posterior"][name].to_numpy() for name in names}
    tuning, kept = (float(groups[f"{k}sample_stats"]["n_steps"].sum()) for k in ("warmup_", ""))
    ess = min(mixing.bulk_ess_and_r_hat(series(values))[0].min() for values in draws.values())
    return draws, compiling + sampling * (tuning + kept * WANTED_ESS / ess) / (tuning + kept)


def series(values):
    return values.reshape(*values.shape[:2], -1).transpose(2, 0, 1)


def worst_z(draws, posterior):
    """The largest gap between means, over the combined error of the reference and the draws."""
    gaps = []
    for name, values in draws.items():
        mean, sd = np.ravel(posterior[name].mean()), np.ravel(posterior[name].std())
        mcse = np.sqrt(series(values).var(axis=(1, 2)) / mixing.ess(series(values)))
        error = np.hypot(mcse, posterior.error * sd)
        gaps += list(np.abs(series(values).mean(axis=(1, 2)) - mean) / error)
    return np.nanmax(gaps)


def stan_variables(table, posterior):
    """Those of the posterior's variables that Stan's draws have under the same name and shape."""
    found = {}
    for name, marginal in posterior.items():
        shape = np.shape(marginal.mean())
        labels = [f"{name}[{','.join(str(k + 1) for k in at)}]" for at in np.ndindex(shape)]
        if set(labels := labels if shape else [name]) <= table.keys():
            values = np.stack([table[label] for label in labels], axis=-1)
            found[name] = values.reshape(*values.shape[:2], *shape)
    return found


def measure(checkout, name):
    """A row of the table."""
    import bayes_models as bm
    import bayes_models.reference.automatic
    from benchmarks import posteriordb_models

    model, started = posteriordb_models.model(checkout, name), time.perf_counter()
    try:
        posterior = bm.reference_posterior(model)
    except bm.NoReferenceError as error:
        return {"route": "refused", "seconds": time.perf_counter() - started, "method": str(error)}
    seconds = time.perf_counter() - started
    route = next(k for k in ("importance", "quadrature", "closed form") if k in posterior.method)
    row = {"route": route, "error": posterior.error, "seconds": seconds}

    draws, row["nutpie seconds"] = in_new_process(by_nutpie, checkout, name)
    row |= {"z": worst_z(draws, posterior), "verdict": str(bm.compare(draws, posterior).verdict)}
    if row["z"] > 4 or row["verdict"] == "fail":
        # A third route: NUTS in a geometry without the funnel, and started where it cannot stick.
        start = {key: marginal.median() for key, marginal in posterior.items()}
        draws, _ = by_nutpie(checkout, name, start, target_accept=0.99, tune=2000, draws=10_000)
        row["non-centred z"] = worst_z(draws, posterior)
        row["non-centred verdict"] = str(bm.compare(draws, posterior).verdict)
    if stan := stan_variables(posteriordb_models.stan_draws(checkout, name) or {}, posterior):
        row["Stan z"] = worst_z(stan, posterior)
        row["Stan verdict"] = str(bm.compare(stan, posterior, var_names=list(stan)).verdict)
    return row | {"method": posterior.method}


def main():
    from benchmarks import posteriordb_models

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout")
    parser.add_argument("names", nargs="*")
    arguments, rows = parser.parse_args(), {}
    for name in arguments.names or posteriordb_models.names(arguments.checkout):
        rows[name] = row = in_new_process(measure, arguments.checkout, name)
        shown = (f"{k}: {v:.3g}" if isinstance(v, float) else f"{k}: {v}" for k, v in row.items())
        print(name, *shown, sep=" | ", flush=True)
    table = pd.DataFrame.from_dict(rows, orient="index").drop(columns="method")
    print(table.to_string(float_format="{:.3g}".format, na_rep=""))
    print(f"An error of 0.02 or less: {(table['error'] <= 0.02).sum()} of {len(table)}")
    exact = table[table["route"].isin(["quadrature", "closed form"])]
    ours, theirs = exact["seconds"].median(), exact["nutpie seconds"].median()
    print(f"By marginalisation, the median is {ours:.1f} s: {ours / theirs:.2f} of nutpie's")


if __name__ == "__main__":
    main()
