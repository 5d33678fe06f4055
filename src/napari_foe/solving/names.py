"""The solvers' display names."""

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


def solver_name(label: str) -> str:
    """Return the display name of a solver's class, or of a label of `catalogue.variants`."""
    kind, _, variant = label.removesuffix(")").partition(" (")
    name = _NAMES.get(kind, kind)
    return f"{name} ({_VARIANTS.get(variant, variant)})" if variant else name
