"""The pieces that the models of many groups share."""

import numpy as np
import pymc as pm

from ..graph.tensors import Tensor
from ..inputs import Values
from ..inputs.groups import Estimates


def covariate_table(covariates: Values) -> Tensor:
    """The container of the covariates, over the dims `group` and `predictor`."""
    pm.modelcontext(None).add_coord("predictor", covariates.index(1))
    return pm.Data("covariates", covariates.array, dims=("group", "predictor"))


def centred_covariates(covariates: Values, sizes: Tensor) -> Tensor:
    """The covariates, less their average over the groups that have data."""
    table = covariate_table(covariates)
    seen = (sizes > 0) * pm.math.ones_like(table[:, 0])
    return table - (table * seen[:, None]).sum(axis=0) / seen.sum()


def degrees_of_freedom(data: Estimates) -> Tensor:
    """The container of `df`, in which a huge number stands for infinity."""
    return pm.Data("df", np.array(data.degrees), dims="group")
