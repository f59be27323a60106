"""`python -m bayes_models` is `bayes-models`."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="bayes-models")
