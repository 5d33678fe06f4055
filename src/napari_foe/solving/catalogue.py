"""The table of solvers and their display names, for exports, saved settings and widgets."""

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
_NAMES = {
    "LevenbergMarquardt": "Levenberg–Marquardt",
    "FusionMoves": "Fusion moves",
    "RichardsonLucy": "Richardson–Lucy",
    "SplitMoves": "Split moves",
    "ICM": "Iterated conditional modes",
    "BP": "Belief propagation",
    "BPS": "Sequential belief propagation",
    "TRWS": "Tree-reweighted messages",
    "Swap": "Swap moves",
    "Expansion": "Expansion moves",
}
_VARIANTS = {
    "chebyshev": "Chebyshev",
    "cholmod": "CHOLMOD",
    "pymaxflow": "PyMaxflow",
    "poster": "as in the poster",
    "blur-random": "blurred and random",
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


def solver_name(label: str) -> str:
    """Return the display name of a solver's class, or of a label of `catalogue.variants`."""
    kind, _, variant = label.removesuffix(")").partition(" (")
    name = _NAMES.get(kind, kind)
    return f"{name} ({_VARIANTS.get(variant, variant)})" if variant else name
