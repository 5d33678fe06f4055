"""XY and XZ previews of the PSF that Run would use, with any sampling warning."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from napari.utils.colormaps import ensure_colormap
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_foe.optics.model import PSF
from napari_foe.optics.sampling import nyquist_note, sampling_note, widths_of
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.runner import Call, Run, Runner, Work

_SIDE = 64
#: The previews extend this many FWHMs from the PSF's centre.
_FWHMS = 2.5


class PSFView:
    """Two `pictures` and a `note`, in one `frame`.

    `prepare` reads the form, and returns a function that loads the first layer's PSFs.
    """

    def __init__(self, prepare: Callable[[], Callable[[], Sequence[PSF]]]) -> None:
        self._prepare, self.frame, self.note = prepare, QWidget(), controls.text_label()
        self.pictures = {"XY": QLabel(), "XZ": QLabel()}
        self.psfs: Sequence[PSF] = ()
        grid = QGridLayout(self.frame)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        for column, (name, picture) in enumerate(self.pictures.items()):
            picture.setFixedSize(_SIDE, _SIDE)
            grid.addWidget(picture, 0, column)
            grid.addWidget(QLabel(name), 1, column, Qt.AlignmentFlag.AlignHCenter)
        grid.addWidget(self.note.native, 0, 2, 2, 1)
        grid.setColumnStretch(2, 1)
        self.runner = Runner(self.frame, self._ended)
        self.frame.destroyed.connect(self.runner.cancel)

    def update(self) -> None:
        """Show the PSF that the form now stands for."""
        try:
            self.runner.start(partial(self._work, self._prepare()))
        except (ValueError, TypeError) as error:
            self.runner.cancel()
            self._ended(error)

    def _work(self, read: Callable[[], Sequence[PSF]], _: Run) -> Work:
        psfs = read()
        note = f"{sampling_note(*psfs) or f'PSF: {psfs[0]}.'} {nyquist_note(*psfs)}".strip()
        yield Call(partial(self._show, psfs, note, _sections(psfs[0])))

    def _ended(self, error: Exception | None) -> None:
        if error is not None:
            self._show((), str(error), [])

    def _show(self, psfs: Sequence[PSF], note: str, sections: Sequence[np.ndarray]) -> None:
        self.psfs, self.note.value = psfs, note
        for picture in self.pictures.values():
            picture.clear()
        for picture, section in zip(self.pictures.values(), sections, strict=False):
            colours = ensure_colormap("magma").map(np.sqrt(section / section.max()).ravel())
            picture.setPixmap(controls.pixmap(colours.reshape(*section.shape, 4), _SIDE, _SIDE))


def _sections(psf: PSF) -> list[np.ndarray]:
    """Return the central XY section of `psf` and, if it is 3-D, the central XZ section."""
    centres = [side // 2 for side in psf.kernel.shape]
    spans = [
        slice(max(centre - round(_FWHMS * width), 0), centre + round(_FWHMS * width) + 1)
        for centre, width in zip(centres, widths_of(psf), strict=True)
    ]
    if len(spans) == 2:
        return [psf.kernel[*spans]]
    return [psf.kernel[centres[0], *spans[1:]], psf.kernel[spans[0], centres[1], spans[2]]]
