"""Recognises Bambi's models and draws, without importing Bambi."""

from collections.abc import Collection

from ..errors import InputError


def refuse_bambi_model(value: object) -> None:
    """Both libraries call their class `Model`, so a message that names the type would puzzle."""
    if any(base.__module__ == "bambi.models" for base in type(value).__mro__):
        raise InputError(
            "This is a Bambi model, and a PyMC model is needed. Call its `build()`, and give its "
            "`backend.model`."
        )


def saved_by_bambi(posterior: object) -> bool:
    """Whether this posterior group bears Bambi's mark."""
    return getattr(posterior, "attrs", {}).get("modeling_interface") == "bambi"


def intercepts_among(names: Collection[str]) -> list[str]:
    """Bambi's names for a common intercept, such as `Intercept` and `sigma_Intercept`."""
    return [name for name in names if name.endswith("Intercept") and "|" not in name]


def missing_from_bambi(name: str) -> InputError:
    """The error for a variable that Bambi's draws lack."""
    return InputError(
        f"Bambi's draws lack the variable {name!r}. Bambi leaves its offsets out unless it fits "
        "with `omit_offsets=False`. Fit it so, or choose the variables to judge with `var_names`."
    )
