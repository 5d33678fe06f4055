"""Linear operators on images, with their adjoints."""

from typing import Protocol

from napari_foe._utils.hints import Values


class Operator(Protocol):
    """A linear map from images of one shape to images of another."""

    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]

    def apply(self, image: Values) -> Values:
        """Return A `image`, in the precision of `image`."""

    def adjoint(self, image: Values) -> Values:
        """Return Aᵀ `image`, in the precision of `image`."""
