"""Writes the catalogue in docs/models.md, and the README's figure."""

import inspect
from pathlib import Path

import bayes_models as bm
from bayes_models.cli.signatures import signature
from bayes_models.targets.catalogue import CATALOGUE, Entry

DOCS = Path(__file__).resolve().parents[1] / "docs"
START = "<!-- From here on, `make docs` writes this page. -->\n"


def section(entry: Entry) -> str:
    about = signature(entry)
    words = [a.name if a.default is None else f"{a.name}={a.default}" for a in about.arguments]
    if keywords := [a.name for a in about.arguments if a.keyword_only]:
        words.insert(len(words) - len(keywords), "*")
    exact = " ".join((inspect.getdoc(entry.exact) or "").split("\n\n")[0].split())
    variables = ", ".join(f"`{name}`" for name in entry.exact(**entry.example()))
    return (
        f"### `{entry.name}`\n\n{about.summary}\n\n`{entry.name}({', '.join(words)})`\n\n"
        f"```text\n{about.formula}\n```\n\n"
        f"- Posterior: {exact}\n- Variables: {variables}. Example: {entry.data}.\n"
    )


def models_page() -> str:
    sections = [section(entry) for entry in CATALOGUE.values() if not entry.variant_of]
    written = (DOCS / "models.md").read_text(encoding="utf-8").partition(START)[0]
    return written + START + "\n" + "\n".join(sections)


def figure() -> None:
    report = bm.validate(bm.beta_binomial(241_945, 493_472), random_seed=1)
    report.plot()[0].figure.savefig(DOCS / "verdict.png", dpi=80)


if __name__ == "__main__":
    (DOCS / "models.md").write_text(models_page(), encoding="utf-8")
    figure()
