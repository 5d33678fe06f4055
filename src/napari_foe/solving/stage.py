"""An invertible transform between a block's pixels and its problems."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from napari_foe.solving.observation import Observation

Memo = TypeVar("Memo")


class Part(NamedTuple):
    """An observation, and the index of its colour component among those that have noise."""

    observation: Observation
    component: int


class Stage(ABC, Generic[Memo]):
    """An invertible transform. It holds only settings, so that one instance serves every block."""

    #: Its name in a provenance, and its sentence in a methods text.
    name: ClassVar[str]
    sentence: ClassVar[str]

    @abstractmethod
    def forward(self, parts: Sequence[Any]) -> tuple[Sequence[Any], Memo]:
        """Return the parts for the next stage, and what `inverse` must know."""

    @abstractmethod
    def inverse(self, solutions: Sequence[Any], memo: Memo) -> Sequence[Any]:
        """Return a solution for each part that `forward` took, from one for each that it gave."""
