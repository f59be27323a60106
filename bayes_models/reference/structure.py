"""Divides a model's free variables into blocks, discrete states, and parameters that remain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..graph.evaluate.compilation import python_mode
from ..graph.joint_density import JointDensity
from .blocks import EXACT_KINDS
from .blocks.base import ApproximateBlock, Block, ExactBlock
from .blocks.states import JointStates
from .supports import bounding, cut_by_transform, is_discrete

SomeBlock = TypeVar("SomeBlock", bound=Block)


@dataclass(frozen=True, eq=False)
class Structure:
    """Each free variable is in one block, in `states`, or in `remaining`."""

    density: JointDensity
    exact: tuple[ExactBlock, ...]
    #: A structure that has one of these has no exact blocks and no states.
    approximate: ApproximateBlock | None
    states: JointStates
    #: The continuous variables that a route has to integrate.
    remaining: tuple[str, ...]

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (*self.exact, self.approximate) if self.approximate else self.exact

    @property
    def size(self) -> int:
        """How many components remain."""
        return self.density.size(self.remaining)


@python_mode()
def exact_structure(density: JointDensity) -> Structure:
    """Every block that can be integrated out exactly."""
    blocks = _find_blocks(density, EXACT_KINDS)
    blocks.sort(key=lambda block: EXACT_KINDS.index(type(block)))
    return _with_the_rest(density, blocks, None)


@python_mode()
def approximate_structure(density: JointDensity, kind: type[ApproximateBlock]) -> Structure | None:
    """The first block of this kind, which holds the largest variable that can be in one."""
    blocks = _find_blocks(density, [kind])
    return _with_the_rest(density, [], blocks[0]) if blocks else None


@python_mode()
def plain_structure(density: JointDensity) -> Structure:
    """No blocks. It needs only the values of the density, and nothing of its graph's form."""
    return _with_the_rest(density, [], None)


def _find_blocks(density: JointDensity, kinds: Sequence[type[SomeBlock]]) -> list[SomeBlock]:
    """Give each variable to a block that it extends, or else let it start one.

    Two blocks cannot share a term, so one variable's block may shut another out. The larger
    variables therefore choose first, which leaves the route the fewest parameters.
    """
    blocks: list[SomeBlock] = []
    for name in sorted(_candidates(density), key=lambda name: -density.size([name])):
        terms = density.terms_of([name])
        sharing = [k for k, block in enumerate(blocks) if not block.terms.isdisjoint(terms)]
        if len(sharing) > 1:
            continue
        for k in sharing or range(len(blocks)):
            extended = blocks[k].extended(name)
            if extended is not None:
                blocks[k] = extended
                break
        else:
            new = None if sharing else _detect(density, name, kinds)
            blocks += [new] if new else []
    return blocks


def _detect(density: JointDensity, name: str, kinds: Sequence[type[SomeBlock]]) -> SomeBlock | None:
    """The variable's block, of the first kind that takes it."""
    for kind in kinds:
        block = kind.detect(density, name)
        if block is not None:
            return block
    return None


def _candidates(density: JointDensity) -> list[str]:
    """A block's formula needs the prior's whole support, and must move no other's bounds."""
    excluded = cut_by_transform(density) | bounding(density)
    return [name for name in density.inputs if name not in excluded]


def _with_the_rest(
    density: JointDensity, exact: Sequence[ExactBlock], approximate: ApproximateBlock | None
) -> Structure:
    in_blocks = {name for block in (*exact, approximate) if block for name in block.names}
    left = [name for name in density.inputs if name not in in_blocks]
    discrete = [name for name in left if is_discrete(density, name)]
    continuous = tuple(name for name in left if name not in discrete)
    return Structure(
        density, tuple(exact), approximate, JointStates.of(density, discrete), continuous
    )
