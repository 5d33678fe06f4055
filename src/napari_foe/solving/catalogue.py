"""The table of solvers. The package's exports, saved settings and the comparison all read it."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, Literal, get_args, get_origin, get_type_hints

SOLVERS = {
    "LevenbergMarquardt": "experts.levenberg_marquardt",
    "FusionMoves": "experts.fusion_moves",
    "RichardsonLucy": "experts.deblurring.richardson_lucy",
    "SplitMoves": "pairwise.moves.split_moves",
    "ICM": "pairwise.icm",
    "BP": "pairwise.messages.solvers",
    "BPS": "pairwise.messages.solvers",
    "TRWS": "pairwise.messages.solvers",
    "Swap": "pairwise.moves.swap",
    "Expansion": "pairwise.moves.expansion",
}


def solver_class(name: str) -> Any:
    """Return the class of the solver with this `name`."""
    return getattr(import_module(f"napari_foe.{SOLVERS[name]}"), name)


def choices(kind: type) -> dict[str, tuple[str, ...]]:
    """Return the settings of a solver class that are a choice of names, with those names."""
    hints = get_type_hints(kind).items()
    return {name: get_args(hint) for name, hint in hints if get_origin(hint) is Literal}


def variants() -> Iterator[tuple[str, Any]]:
    """Yield a label and a solver for each solver's defaults, and for each other choice in it."""
    for name in SOLVERS:
        kind = solver_class(name)
        yield name, (default := kind())
        for setting, values in choices(kind).items():
            for value in values:
                if value != getattr(default, setting):
                    yield f"{name} ({value})", kind(**{setting: value})
