"""The Fields of Experts energy of one noisy image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.checks import frozen, known_pixels, positive, real_array
from napari_foe._utils.hints import Doubles, Flags, Singles, Values
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.guide.running import Gains, guided
from napari_foe.experts.model import Model
from napari_foe.image.filling import inpaint
from napari_foe.optics.operators import Operator
from napari_foe.optics.operators.pyramid import PyramidLevel
from napari_foe.optics.photons import Photons

_VALUES_AT_ONCE = 1 << 20


class PlacedBank(NamedTuple):
    """A bank of a problem's prior, and the image that it sees."""

    bank: FilterBank
    axis: int  #: along which its filters span planes, if they do
    level: PyramidLevel | None  #: None where it sees the image itself
    gains: Gains | None  #: of each filter at each pixel, if its model has a guide


@dataclass(frozen=True, eq=False, repr=False, init=False)
class FoEProblem:
    """E(x) = Σ_i w_i ((A x)_i − u_i)² / (2σ²) + weight · Σ_P Σ_k α_k log(1 + ½ (b_k · x_P)²).

    The problem is exactly this formula: it adds no scaling, padding or tuning, as `denoise` does.
    By default A is the identity and w is 1, or 0 at missing pixels. For a model of one scale, P runs
    over all patches wholly inside the image. For one of several scales (see `Model`), there is a
    patch at every pixel of every scale, and the borders are mirrored. If the model has a guide, that
    reads u / σ once, and b_k · x_P is multiplied by its gain g_k(P).

    Parameters
    ----------
    noisy
        The image u, with the plane on its last two axes. NaN and infinity are missing pixels.
    model
        The filters b and weights α, from `load_model`. Filters that span planes do so along the
        first axis. Of several models, whose penalties are added, the n-th spans the n-th axis.
    sigma
        The noise's standard deviation σ, in the image's units.
    weight
        The weight of the prior.
    mask
        True where a pixel is known. The default is everywhere.
    data_weights
        The w_i of the known pixels: σ² over each one's own variance.
    noise_scale
        For each pixel of x, how many times σ the noise is around it. It divides the responses b · x.
    operator
        The linear map A from x to the image's shape, such as a blur.
    photons
        With an operator, this makes x the root of a scene: the squares in E give way to the `deviance`
        of the light A (x² / 4). That is how `deconvolve` works.
    stiffness
        For each voxel of a stack x, the λ_i of a further term ½ Σ_i λ_i ‖∇x_i‖².

    References
    ----------
    Roth and Black, "Fields of Experts", International Journal of Computer Vision 82, 2009.
    """

    noisy: Doubles
    models: tuple[Model, ...]
    sigma: float
    weight: float
    data_weights: Values | Flags
    noise_scale: Singles | None
    operator: Operator | None
    photons: Photons | None
    stiffness: Singles | None
    #: For each model with a guide: what that takes for noise, in σ, and the gains of its banks.
    _guidance: list[tuple[Singles, list[Gains]] | None]

    def __init__(
        self,
        noisy: ArrayLike,
        model: Model | Sequence[Model],
        sigma: float,
        weight: float = 1.0,
        mask: ArrayLike | None = None,
        *,
        data_weights: ArrayLike | None = None,
        noise_scale: ArrayLike | None = None,
        operator: Operator | None = None,
        photons: Photons | None = None,
        stiffness: ArrayLike | None = None,
    ) -> None:
        models = tuple(model) if isinstance(model, list | tuple) else (model,)
        if not models or not all(isinstance(each, Model) for each in models):
            raise TypeError(f"model must be a Model, not {model!r}. Get one from load_model().")
        image = real_array("noisy", noisy).astype(np.float64, order="C")
        spanned = len(models) if models[1:] or models[0].depth > 1 else 0
        if image.ndim < 2 + spanned:
            raise ValueError(f"noisy must have {2 + spanned} axes, but has shape {image.shape}.")
        if operator is not None and operator.output_shape != image.shape:
            raise ValueError(f"operator gives shape {operator.output_shape}, not {image.shape}.")
        if photons is not None and (operator is None or not photons.dark > 0 <= photons.gain):
            raise ValueError("photons needs an operator, and a variance above 0.")
        has_guide = any(each.guide for each in models)
        if has_guide and operator is not None and operator.input_shape != image.shape:
            raise ValueError("A guide reads the image, so operator must keep the image's shape.")
        known = known_pixels(image, mask)
        weights: Values | Flags = known
        image[~known] = 0
        image = inpaint(image, known) if has_guide else image
        if data_weights is not None:
            weights = known * _factors("data_weights", data_weights, image.shape, zero=True)
        vars(self).update(
            noisy=frozen(image),
            models=models,
            sigma=positive("sigma", sigma),
            weight=positive("weight", weight, zero=True),
            data_weights=frozen(weights),
            operator=operator,
            photons=photons,
        )
        vars(self)["noise_scale"] = (
            None if noise_scale is None else _factors("noise_scale", noise_scale, self.shape)
        )
        if stiffness is not None:
            if image.ndim < 3:
                raise ValueError(f"stiffness needs a stack, and not the shape {image.shape}.")
            stiffness = _factors("stiffness", stiffness, self.shape, zero=True)
        vars(self)["stiffness"] = stiffness
        vars(self)["_guidance"] = self._guided() if has_guide else [None] * len(models)

    @property
    def model(self) -> Model:
        """The model, or the first of several."""
        return self.models[0]

    @property
    def known(self) -> Flags:
        """Where the noisy image has a weight above 0."""
        return np.asarray(self.data_weights > 0)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of x."""
        return self.noisy.shape if self.operator is None else self.operator.input_shape

    @property
    def is_single_bank(self) -> bool:
        """Whether this is one plane under one bank of filters with no operator, as in the papers."""
        return self.noisy.ndim == 2 and not self.model.coarser and self.operator is None

    def _guided(self) -> list[tuple[Singles, list[Gains]] | None]:
        noisy = (self.noisy - np.median(self.noisy[..., ::7, ::7])) / self.sigma
        trust = np.sqrt(self.data_weights, dtype=np.float32)
        trust *= 1 if self.noise_scale is None else self.noise_scale
        return [
            guided(m.guide, [b.size for b in m.banks], axis, noisy, trust, self.noise_scale)
            if m.guide
            else None
            for axis, m in enumerate(self.models)
        ]

    def banks(self) -> Iterator[PlacedBank]:
        """Yield every bank of the prior."""
        for axis, (model, guidance) in enumerate(zip(self.models, self._guidance, strict=True)):
            for halvings, bank in enumerate(model.banks):
                level = PyramidLevel(self.shape, halvings, bank.size - 1) if model.coarser else None
                yield PlacedBank(bank, axis, level, guidance and guidance[1][halvings])

    def gains(self, placed: PlacedBank) -> Values | float:
        """Return what multiplies the responses of each patch of a bank."""
        if self.noise_scale is None:
            return 1.0
        scale, size = self.noise_scale, placed.bank.size
        if placed.level is not None:
            scale = placed.level.apply(scale) / placed.level.step
        rows, columns = (max(side - size + 1, 0) for side in scale.shape[-2:])
        return 1 / scale[..., size // 2 :, size // 2 :][..., :rows, :columns]

    def starting_image(self, start: ArrayLike | None) -> Doubles:
        """Return a checked copy of `start`, or a guide's, or Aᵀ u with missing pixels at 0."""
        if start is None:
            if removed := [each[0] for each in self._guidance if each]:
                return np.asarray(self.noisy - self.sigma / len(removed) * sum(removed))
            if self.operator is None:
                return self.noisy
            scene = np.asarray(self.operator.adjoint(self.noisy), float)
            return (
                scene if self.photons is None else 2 * np.sqrt(np.hypot(scene, self.photons.dark))
            )
        image = self._image("start", start)
        if not np.isfinite(image).all():
            raise ValueError("start must be finite, but holds NaN or infinity.")
        return image

    def energy(self, image: ArrayLike) -> float:
        """Return E(`image`), computed in float64."""
        x = self._image("image", image)
        scene = x if self.photons is None else x * x / 4
        seen = scene if self.operator is None else self.operator.apply(scene)
        if self.photons is None:
            misfits = ((seen - self.noisy) / self.sigma) ** 2 / 2
        else:
            misfits = self.photons.deviance(np.asarray(seen, float), self.noisy) / self.sigma**2
        data = np.sum(self.data_weights * misfits, where=self.known)
        if self.stiffness is not None:
            steps = (np.diff(x, axis=axis, append=x.take([-1], axis)) for axis in (-3, -2, -1))
            data += sum(np.sum(self.stiffness * each**2) for each in steps) / 2
        return float(data + self.weight * sum(self._penalty(x, each) for each in self.banks()))

    def _image(self, name: str, value: ArrayLike) -> Doubles:
        if (image := real_array(name, value)).shape != self.shape:
            raise ValueError(
                f"{name} must have the problem's shape {self.shape}, not {image.shape}."
            )
        return image.astype(np.float64, order="C")

    def _penalty(self, x: Doubles, placed: PlacedBank) -> float:
        bank, axis, level, own = placed
        image = x if level is None else level.apply(x)
        if min(image.shape[-2:]) < bank.size:
            return 0.0
        shape = (*image.shape[:-2], *(side - bank.size + 1 for side in image.shape[-2:]))
        gains = np.broadcast_to(self.gains(placed), shape)[..., None]
        gains, energy = gains if own is None else gains * np.moveaxis(own.values(), -3, -1), 0.0
        for stack, stack_gains in zip(
            _stacks(image[..., None], axis), _stacks(gains, axis), strict=True
        ):
            patches = bank.patches(stack[..., 0])
            step = max(1, _VALUES_AT_ONCE // patches[:, 0].size)
            for top in range(0, patches.shape[1], step):
                rows = np.s_[:, top : top + step]
                responses = np.tensordot(patches[rows], np.moveaxis(bank.kernels, 0, -1), 3)
                energy += bank.penalties(responses * stack_gains[rows]).sum()
        return energy


def _stacks(image: Values, axis: int) -> Values:
    """Return an `image` with a last axis of filters as a series of stacks along `axis`."""
    moved = np.moveaxis(image, axis, -4) if image.ndim > 3 else image[None]
    return moved.reshape(-1, *moved.shape[-4:])


def _factors(name: str, value: ArrayLike, shape: tuple[int, ...], zero: bool = False) -> Singles:
    factors = real_array(name, value).astype(np.float32)
    for end in (factors.min(), factors.max()):
        positive(name, float(end), zero=zero)
    try:
        return np.broadcast_to(factors, shape)
    except ValueError:
        raise ValueError(f"{name} must fit the shape {shape}, not {factors.shape}.") from None
