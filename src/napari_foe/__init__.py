"""Image denoising by energy minimisation: Fields of Experts, and graph-cut split moves.

Names are imported on first use, so importing the package loads no Qt, napari, numba or Dask.
"""

from importlib import import_module
from typing import Any

from napari_foe.solving.catalogue import SOLVERS

__version__ = "0.1.0"

_EXPORTS = {
    "denoise": "pipeline.api",
    "estimate_noise": "pipeline.api",
    "Noise": "noise.model",
    "Settings": "pipeline.settings",
    "denoise_layer": "widgets.denoise.scripting",
    "FoEProblem": "experts.problem",
    "Model": "experts.model",
    "load_model": "experts.model_files",
    "save_model": "experts.model_files",
    "Training": "training.fitting",
    "train": "training.fitting",
    "PairwiseProblem": "pairwise.problem",
    "TruncatedLinear": "pairwise.priors",
    "TruncatedQuadratic": "pairwise.priors",
    "Result": "solving",
    "iterate": "solving",
    "minimize": "solving",
    "threads": "_utils.parallel",
    **SOLVERS,
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
