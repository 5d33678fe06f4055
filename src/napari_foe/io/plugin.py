"""Our writer's place among those of napari's other plugins."""


def prefer_our_writer() -> None:
    """Make napari save a ``.tif`` with our writer, since its own drops the scale and the provenance.

    Among writers of the same suffix, npe2 takes the one that it happened to discover first, and has
    no public way to say otherwise. The others can still be chosen by name or in the dialog.
    """
    from npe2 import PluginManager

    writers = getattr(getattr(PluginManager.instance(), "_contrib", None), "_writers", [])
    writers.sort(key=lambda entry: entry[-1].plugin_name != "napari-foe")
