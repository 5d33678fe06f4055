"""Linked contrast limits, so that two layers look different only where their pixels differ."""

import weakref

from napari.layers import Image as ImageLayer
from napari.utils.events import Event


class ContrastLink:
    """Synchronises the contrast limits and the gamma of two layers, in both directions.

    The link lasts while it is referenced. It holds only weak references to the layers.
    """

    def __init__(self, leader: ImageLayer, follower: ImageLayer) -> None:
        self._layers = weakref.ref(leader), weakref.ref(follower)
        #: The ratio of the follower's contrast range to the leader's, and a re-entrancy guard.
        self._stretch, self._syncing = 1.0, False
        for layer in (leader, follower):
            layer.events.contrast_limits.connect(self._changed)
            layer.events.gamma.connect(self._changed)

    def joins(self, leader: ImageLayer, follower: ImageLayer) -> bool:
        """Return whether these are its layers."""
        return self._layers[0]() is leader and self._layers[1]() is follower

    def reach(self, top: float) -> None:
        """Stretch the limits of a grey follower up to `top`, and keep them in that ratio."""
        if (leader := self._layers[0]()) is not None and not leader.rgb:
            low, high = leader.contrast_limits
            self._stretch = max((top - low) / (high - low), 1.0)
            self._sync(leader)

    def _changed(self, event: Event) -> None:
        self._sync(event.source)

    def _sync(self, source: ImageLayer) -> None:
        leads = source is self._layers[0]()
        if self._syncing or (target := self._layers[leads]()) is None:
            return
        low, high = source.contrast_limits
        stretch, self._syncing = self._stretch if leads else 1 / self._stretch, True
        try:
            target.contrast_limits = low, high + (stretch - 1) * (high - low)
            target.gamma = source.gamma
        finally:
            self._syncing = False
