"""Catalogue entries for prior shift (also called label shift), each with its real example."""

import bayes_models as bm

from .entry import Arguments, entry

_PRIOR = {"alpha": "The prior's pseudo-count: one number, or one per class."}


@entry(
    "Class proportions after a shift",
    data="Spambase e-mail",
    formula="theta ~ Dirichlet(alpha),  P(item i) ∝ Σₖ thetaₖ · probabilitiesᵢₖ / train_priorₖ",
    posterior="theta | items ∝ Dirichlet(theta; alpha) Πᵢ P(item i).",
    help={
        "probabilities": "The classifier's probabilities: a row per item and a column per class.",
        "train_prior": "The class proportions under which it gives those probabilities.",
        "log_likelihoods": "In place of those two: a generative model's log P(item given class).",
        **_PRIOR,
    },
    usage="--probabilities ham,spam --train-prior 0.6,0.4",
)
def prior_shift() -> Arguments:
    inbox = bm.datasets.spam_filter()
    return {"probabilities": inbox[["ham", "spam"]], "train_prior": inbox.attrs["train_prior"]}


@entry(
    "Class proportions, from labels",
    data="Spambase e-mail",
    formula="theta ~ Dirichlet(alpha),  ratesₖ ~ Dirichlet(1),\n"
    "confusionₖ ~ Multinomial(ratesₖ),  counts ~ Multinomial(theta · rates)",
    posterior="theta and the classifier's rates, by Monte Carlo with a fixed seed.",
    help={
        "counts": "How many items of the batch the classifier put in each class.",
        "confusion": "Counts of labelled items: a row per true class, a column per predicted one.",
        **_PRIOR,
    },
    usage="--id class --counts batch --confusion ham,spam",
)
def prior_shift_confusion() -> Arguments:
    import pandas as pd

    # The inbox and the validation set share no e-mail.
    mail = bm.datasets.spam_filter(spam_rate=0.4, size=1500)
    predicted = mail[["ham", "spam"]].idxmax(axis=1)
    rank = mail.groupby("label").cumcount()
    new = rank < mail["label"].map({"ham": 450, "spam": 50})
    confusion = pd.crosstab(mail["label"][~new], predicted[~new])
    return {"counts": predicted[new].value_counts(), "confusion": confusion}
