"""Reads the PyMC models, data and Stan draws of a posteriordb checkout."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pymc as pm


def database(checkout):
    checkout = Path(checkout)
    return inner if (inner := checkout / "posterior_database").is_dir() else checkout


def names(checkout):
    """The posteriors that have a PyMC model."""
    root = database(checkout)
    return [
        path.stem
        for path in sorted((root / "posteriors").glob("*.json"))
        if (root / "models/pymc" / f"{json.loads(path.read_text())['model_name']}.py").exists()
    ]


def model(checkout, name):
    """Runs the checkout's own code, so use a checkout that you trust."""
    root = database(checkout)
    entry = json.loads((root / "posteriors" / f"{name}.json").read_text())
    data = _zipped_json(root / "data/data" / f"{entry['data_name']}.json.zip")
    scope = {"pm": pm}
    exec((root / "models/pymc" / f"{entry['model_name']}.py").read_text(), scope)
    return scope["make_model"](
        {key: np.array(value) if isinstance(value, list) else value for key, value in data.items()}
    )


def stan_draws(checkout, name):
    """Stan's `(chain, draw)` reference draws by column name, or `None`."""
    path = database(checkout) / "reference_posteriors/draws/draws" / f"{name}.json.zip"
    if not path.exists():
        return None
    chains = _zipped_json(path)
    return {column: np.array([chain[column] for chain in chains]) for column in chains[0]}


def _zipped_json(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(archive.namelist()[0]))
