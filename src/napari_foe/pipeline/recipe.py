"""The recipe: the stages that every block of a channel goes through."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Values
from napari_foe._utils.parallel import check_cancelled
from napari_foe.movies.stages import Align, Decompose, Deinterleave, Restore
from napari_foe.movies.warping import Motion
from napari_foe.noise.data_term.cleaning import Place, Treatment
from napari_foe.noise.data_term.term import DataTerm
from napari_foe.noise.model import Noise
from napari_foe.solving import Result
from napari_foe.solving.observation import Observation, Posed
from napari_foe.solving.stage import Part, Stage


class Raw(NamedTuple):
    """A block's pixels, with the arguments of their `DataTerm`."""

    pixels: Doubles
    noises: Sequence[Noise]
    treatment: Treatment
    place: Place
    kernels: Sequence[Doubles]


class Stabilise(Stage[DataTerm]):
    """Turns one `Raw` block into observations with white noise of σ = 1."""

    name = "stabilise"
    sentence = (
        "The data were expressed in units of their noise and, unless they were deconvolved, "
        "variance-stabilised and whitened as that noise required."
    )

    def forward(self, parts: Sequence[Raw]) -> tuple[list[Part], DataTerm]:
        term = DataTerm(*parts[0])
        return [Part(each, number) for number, each in enumerate(term.observations)], term

    def inverse(self, solutions: Sequence[Values], memo: DataTerm) -> list[Doubles]:
        return [memo.restore(solutions)]


@dataclass(frozen=True)
class Solve(Stage[list[Posed]]):
    """Makes the problem of each part that has none yet, by the one of `posers` for its component."""

    posers: Sequence[Callable[[Observation], Posed]]
    name = "solve"
    sentence = ""  # the text begins with the energy and its solver

    def forward(self, parts: Sequence[Part | Posed]) -> tuple[list[Posed], list[Posed]]:
        posed = [
            part if isinstance(part, Posed) else self.posers[part.component](part.observation)
            for part in parts
        ]
        return posed, posed

    def inverse(self, solutions: Sequence[np.ndarray], memo: list[Posed]) -> list[Values]:
        return [posed.solution(x) for posed, x in zip(memo, solutions, strict=True)]


class Deblur(Solve):
    """The same for a deconvolution, whose problems have a warm-up and a fallback."""

    name = "deblur"
    sentence = (
        "The solver started from accelerated Richardson–Lucy steps, and where the misfit stayed well "
        "above the noise, the result was blended with an earlier one of those."
    )


#: The sentence of every stage, by its name, in the order of a methods text.
SENTENCES = {
    stage.name: stage.sentence
    for stage in (Stabilise, Deinterleave, Align, Decompose, Solve, Deblur, Restore)
}


class Recipe(tuple[Stage[Any], ...]):
    """Stages, of which the first takes a `Raw` block and the last gives its problems."""

    def record(self) -> list[str]:
        """Return the names of the stages."""
        return [stage.name for stage in self]


class PreparedBlock:
    """A `raw` block that has gone forward through a `recipe`, and is now these `problems`."""

    def __init__(self, recipe: Recipe, raw: Raw) -> None:
        self._recipe, self._memos = recipe, dict[str, Any]()
        parts: Sequence[Any] = [raw]
        for stage in recipe:
            check_cancelled()
            parts, self._memos[stage.name] = stage.forward(parts)
        self.problems: Sequence[Posed] = parts
        self.term: DataTerm = self._memos[Stabilise.name]
        self.motions: list[Motion] = [
            each.motion for each in self._memos.get(Align.name, ()) if each.motion is not None
        ]

    def picture(self, results: Sequence[Result]) -> Doubles:
        """Return the block's pixels for one of the `results` of each problem."""
        solutions: Sequence[Any] = [each.image for each in results]
        for stage in reversed(self._recipe):
            solutions = stage.inverse(solutions, self._memos[stage.name])
        return np.asarray(solutions[0])
