"""The controls that choose the PSF's source."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from magicgui.widgets import Widget
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from napari.utils.events import Event
from psygnal import Signal
from qtpy.QtWidgets import QGridLayout, QLabel, QSizePolicy, QWidget

from napari_foe._utils.storage import PathLike
from napari_foe.batch.psfs import NO_VOXEL_SIZE, OpticsRequest, Source
from napari_foe.image import Image
from napari_foe.io.psf import load_psf, psf_of
from napari_foe.optics.beads import psf_from_beads
from napari_foe.optics.model import PSF
from napari_foe.optics.optics import KINDS
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.controls import Choice, Numbers
from napari_foe.widgets.common.original import Recorded, recorded, with_file_metadata
from napari_foe.widgets.common.outputs import is_output
from napari_foe.widgets.common.runner import Call, Run, Runner, Work
from napari_foe.widgets.common.scope import image_of

OPTICS, LAYER, FILE, BEADS = "the optics", "a layer", "a file", "a layer of beads"
#: The numeric fields of `Optics`: label, tooltip and placeholder.
_OPTICS = {
    "numerical_aperture": ("NA", "The numerical aperture, as engraved on the objective", "needed"),
    "refractive_index": (
        "Immersion n",
        "Its refractive index: 1 for air, 1.33 for water, 1.515 for oil",
        "needed",
    ),
    "wavelength": ("Emission (nm)", "The emitted light's wavelength, for each channel", "needed"),
    "excitation": ("Laser (nm)", "Its wavelength, for each channel; else the emission's", "same"),
    "pinhole": ("Pinhole (AU)", "The pinhole's diameter, in Airy units", "needed"),
    "sheet": ("Sheet (µm)", "The light sheet's thickness at half of its brightness", "needed"),
    "specimen_index": (
        "Specimen n",
        "Its refractive index: 1.38 for cells; else the immersion's",
        "same",
    ),
    "depth": ("Depth (µm)", "How far the stack lies beyond the coverslip", "0"),
}
#: The fields that apply to only some kinds of microscope.
_ONLY_FOR = {
    "excitation": ("confocal", "spinning-disk", "two-photon"),
    "pinhole": ("confocal", "spinning-disk"),
    "sheet": ("light-sheet",),
}
_OBJECTIVE_FIELDS = "numerical_aperture", "refractive_index"
#: Presets of those two fields for common objectives.
_OBJECTIVES = {
    "10× 0.3 air": (0.3, 1.0),
    "10× 0.45 air": (0.45, 1.0),
    "16× 0.8 water": (0.8, 1.333),
    "20× 0.75 air": (0.75, 1.0),
    "20× 0.8 air": (0.8, 1.0),
    "25× 1.1 water": (1.1, 1.333),
    "40× 0.95 air": (0.95, 1.0),
    "40× 1.3 oil": (1.3, 1.515),
    "60× or 63× 1.2 water": (1.2, 1.333),
    "60× 1.3 silicone": (1.3, 1.406),
    "63× 1.3 glycerol": (1.3, 1.456),
    "60× to 100× 1.4 oil": (1.4, 1.515),
    "100× 1.45 oil": (1.45, 1.515),
    "100× 1.49 oil": (1.49, 1.515),
}
_FILE_FILTER = "Images (*.tif *.tiff *.png)"


class PSFForm:
    """The choice of a source and the details that it needs, two to a row in one `frame`."""

    changed = Signal()

    def __init__(self, widget: SolverWidget) -> None:
        self._widget = widget
        sources = controls.named([OPTICS, LAYER, FILE, BEADS])
        self.source = Choice("PSF from", "How the microscope blurs a point of light", sources)
        self.layer = widget.layer_choice("PSF layer", "One PSF, or a field of beads", ImageLayer)
        self.file = controls.button("Choose…", "A PSF, or one for each channel", self._ask)
        self.file.label = "PSF file"
        self.path: Path | None = None
        self.kind = Choice("Microscope", "Its kind", [("choose one", None), *controls.named(KINDS)])
        self.objective = Choice(
            "Objective",
            "Fills in the NA and the immersion",
            [("presets…", None), *_OBJECTIVES.items()],
        )
        self.optics = {name: Numbers(*texts) for name, texts in _OPTICS.items()}
        self.voxel = Numbers(
            "Voxel (µm)", "Its size along z, y and x, with spaces between", "needed"
        )
        self.diameter = Numbers("Bead size (µm)", "Their diameter, whose blur is taken out", "0")
        details = self.kind, self.objective, *self.optics.values(), self.voxel, self.diameter
        self.frame = QWidget()
        self._grid = QGridLayout(self.frame)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(3)
        for column in (1, 3):
            self._grid.setColumnStretch(column, 1)
        everything = self.source, self.layer, self.file, *details
        self._captions: dict[Widget, QLabel] = {
            each: QLabel(each.label, self.frame) for each in everything
        }
        for control in everything:
            control.native.setParent(self.frame)
            control.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            control.changed.connect(self._changed, max_args=0)
        self.runner = Runner(self.frame, widget.report_any)
        for layer in filter(is_named_psf, widget.viewer.layers):
            self.source.value, self.layer.value = LAYER, layer
        widget.viewer.layers.events.inserted.connect(self._layer_inserted, position="last")
        self._recorded_kinds: set[float | str] = set()
        self._has_index = False
        for control in (self.kind, self.optics["specimen_index"]):
            control.changed.connect(self._show_needed, max_args=0)
        self.objective.changed.connect(self._apply_preset)
        for name in _OBJECTIVE_FIELDS:
            self.optics[name].changed.connect(self._select_matching_preset, max_args=0)
        for control in (self.source, widget.layer):
            control.changed.connect(self.update, max_args=0)

    @property
    def used_layer(self) -> ImageLayer | None:
        """The layer that the PSF comes from, if it comes from one."""
        return self.layer.value if self.source.value in (LAYER, BEADS) else None

    def choose_file(self, path: PathLike) -> None:
        """Take the PSF from the file at `path`."""
        self.path, self.file.text = Path(path), Path(path).name.replace("&", "&&")
        self.source.value = FILE
        self.source.changed.emit(FILE)

    def update(self) -> None:
        """Show the controls that the source needs, with the image's metadata as placeholders."""
        source = self.source.value
        self._show_needed()
        if source == OPTICS and self._widget.layer.value is not None:
            with self._widget.reporting():
                readers = [_metadata_reader(layer) for layer in self._widget.chosen_layers()]
                self.runner.start(partial(self._read_metadata, readers))

    def _show_needed(self) -> None:
        kinds = {self.kind.value} if self.kind.value else self._recorded_kinds
        unused = [self.optics[name] for name, own in _ONLY_FOR.items() if kinds.isdisjoint(own)]
        # The depth matters only in a specimen whose index is not the immersion's.
        if not (self._has_index or any(self.optics[n].value for n in ("specimen_index", "depth"))):
            unused.append(self.optics["depth"])
        optics = [
            self.kind,
            self.objective,
            self.voxel,
            *(each for each in self.optics.values() if each not in unused),
        ]
        needs: dict[str, Sequence[Widget]] = {
            OPTICS: optics,
            LAYER: [self.layer],
            FILE: [self.file],
            BEADS: [self.layer, self.diameter],
        }
        shown, cell = [self.source, *needs[self.source.value]], 0
        for control, caption in self._captions.items():
            for each in (caption, control.native):
                self._grid.removeWidget(each)
                each.setHidden(control not in shown)
        for control in shown:
            wide = control is self.voxel or not isinstance(control, Numbers)
            row, column = divmod(cell, 2)
            self._grid.addWidget(self._captions[control], row, 2 * column)
            self._grid.addWidget(control.native, row, 2 * column + 1, 1, 1 + 2 * wide)
            cell += 1 + wide

    def _apply_preset(self, numbers: tuple[float, float] | None) -> None:
        for name, number in zip(_OBJECTIVE_FIELDS, numbers or (), strict=False):
            self.optics[name].show_numbers([number])

    def _select_matching_preset(self) -> None:
        """Select the preset that matches the fields, or none if they have been edited."""
        typed = [self.optics[name].value.strip() for name in _OBJECTIVE_FIELDS]
        same = (each for each in _OBJECTIVES.values() if [f"{n:g}" for n in each] == typed)
        with self.objective.changed.blocked():
            self.objective.value = next(same, None)

    def _changed(self) -> None:
        self.changed.emit()

    def _read_metadata(self, readers: Sequence[Callable[[], Recorded]], _: Run) -> Work:
        yield Call(partial(self._show_metadata, [read() for read in readers]))

    def _show_metadata(self, found: Sequence[Recorded]) -> None:
        def words(values: Sequence[float | str]) -> str:
            shown = values[:1] if len(set(values)) == 1 else values
            return " ".join(each if isinstance(each, str) else f"{each:g}" for each in shown)

        def of_all(name: str) -> str:
            known = all(name in each.fields for each in found)
            return words([value for each in found for value in each.fields[name]]) if known else ""

        for name, field in self.optics.items():
            field.hint(of_all(name) or _OPTICS[name][2])
        kind = of_all("kind")
        self._recorded_kinds, self._has_index = set(kind.split()), bool(of_all("specimen_index"))
        self._show_needed()
        self.kind.native.setItemText(0, f"file: {kind}" if kind else "choose one")
        self.voxel.hint(" ".join(f"{size:.4g}" for size in found[0].spacing or ()) or "needed")

    def sources(self, layers: Sequence[ImageLayer | None]) -> list[Callable[[], Source]]:
        """Return a PSF loader for each of `layers`, to call in a worker. None stands for files."""
        if self.source.value != OPTICS:
            load = self._loader()
            return [partial(_layer_psf, load, index, len(layers)) for index in range(len(layers))]
        typed = {name: field.numbers() for name, field in self.optics.items()}
        typed["kind"] = [self.kind.value] if self.kind.value else []
        spacing, requests = tuple(self.voxel.numbers()) or None, []
        for index, layer in enumerate(layers):
            per_layer = {
                name: values[index : index + 1] if len(values) == len(layers) else values
                for name, values in typed.items()
                if values
            }
            read = None if layer is None else _metadata_reader(layer)
            requests.append(partial(_request, read, Recorded(per_layer, spacing)))  # type: ignore[arg-type]
        return list(requests)

    def _layer_inserted(self, event: Event) -> None:
        if is_named_psf(event.value):
            self.layer.reset_choices()
            self.source.value, self.layer.value = LAYER, event.value

    def _loader(self) -> Callable[[], PSF | tuple[PSF, ...]]:
        if self.source.value == FILE:
            if self.path is None:
                raise ValueError("Choose the PSF's file first.")
            return partial(load_psf, self.path)
        if (layer := self.used_layer) is None:
            raise ValueError("Open the PSF or the beads, and choose that layer as PSF layer.")
        image = partial(with_file_metadata, image_of(layer), layer.source.path)
        origin = {"source": "array", "name": layer.name}
        if self.source.value == LAYER:
            return lambda: psf_of(image(), origin)
        diameter = self.diameter.number() or 0.0
        return lambda: _from_beads(image(), origin, diameter)

    def _ask(self) -> None:
        if path := controls.ask_path(self.file.native, "Open a PSF", _FILE_FILTER):
            self.choose_file(path)


def is_named_psf(layer: Layer) -> bool:
    """Return whether `layer` is an image of the user's with "PSF" in its name."""
    return isinstance(layer, ImageLayer) and "psf" in layer.name.lower() and not is_output(layer)


def _metadata_reader(layer: ImageLayer) -> Callable[[], Recorded]:
    return partial(recorded, image_of(layer), layer.name, layer.source.path, dict(layer.metadata))


def _request(read: Callable[[], Recorded] | None, typed: Recorded) -> OpticsRequest:
    """Merge `typed` over a layer's metadata. Without `read`, each file's own metadata is used."""
    found = read() if read else Recorded({}, None)
    if read and not (typed.spacing or found.spacing):  # the layer's z step may be ImageJ's default
        raise ValueError(NO_VOXEL_SIZE)
    return OpticsRequest(found.fields | typed.fields, typed.spacing or found.spacing)


def _layer_psf(load: Callable[[], PSF | tuple[PSF, ...]], index: int, layers: int) -> Source:
    """Return the PSF of one of several layers, if there is one for each; or else all."""
    psfs = load()
    return psfs[index] if isinstance(psfs, tuple) and len(psfs) == layers > 1 else psfs


def _from_beads(image: Image, origin: dict[str, str], diameter: float) -> PSF | tuple[PSF, ...]:
    beads = psf_of(image, origin)
    if isinstance(beads, tuple):
        return tuple(psf_from_beads(channel, diameter=diameter) for channel in beads)
    return psf_from_beads(beads, diameter=diameter)
