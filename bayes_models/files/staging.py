"""Puts output files in place only once all of them are whole."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import InputError


@contextmanager
def staged(outputs: Iterable[str], inputs: Iterable[str]) -> Iterator[Callable[[str], Path]]:
    """Gives a function from each output's path to the path at which to write it for now."""
    drafts: dict[Path, Path] = {}
    read = _identities(inputs)
    with ExitStack() as stack:
        for output in outputs:
            target = Path(output).resolve()
            if target in drafts:
                raise InputError(f"{output} is named for two outputs. Give each its own file.")
            if target.exists() and any(os.path.samestat(target.stat(), source) for source in read):
                raise InputError(
                    f"{output} is an input, and is never overwritten. Name another file."
                )
            if not target.parent.is_dir():
                raise InputError(f"The folder for {output} does not exist.")
            # On the target's own file system, a rename replaces it in one step.
            folder = stack.enter_context(TemporaryDirectory(prefix=".draft-", dir=target.parent))
            drafts[target] = Path(folder, Path(output).name)
        yield lambda output: drafts[Path(output).resolve()]
        for target, draft in drafts.items():
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def _identities(inputs: Iterable[str]) -> list[os.stat_result]:
    found = []
    for path in inputs:
        # Standard input may be a redirected file, or have no descriptor at all.
        with suppress(OSError):
            found.append(os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path))
    return found
