"""The shape of the package: what it loads, and which way its imports point."""

import ast

import napari_foe as foe

from common import ROOT, python

SOURCE = ROOT / "src" / "napari_foe"
#: From the bottom up. A module may import from its own folder and from lower rows.
ROWS = [
    {"checks", "compiling", "catalogue", "filling", "memory", "storage", "samples"},
    {"solving", "parallel", "maxflow", "files"},
    {"experts", "pairwise", "isolation"},
    {"denoising"},
    {"widgets"},
    {"demo"},
    {"cli"},
    {"__main__", "__init__"},
]
GUI = {"napari", "magicgui", "qtpy", "pyqtgraph"}


def imports():
    for path in SOURCE.rglob("*.py"):
        part = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, (prefix + name.name).split(".")) for name in node.names)


def test_imports_point_down():
    row = {part: index for index, parts in enumerate(ROWS) for part in parts} | {"__version__": -1}
    for part, name in imports():
        if name[0] == "napari_foe":
            assert name[1] == part or row[name[1]] < row[part], (part, name)
        assert name[0] not in GUI or part in ("widgets", "demo"), (part, name)


def test_heavy_libraries_load_only_when_needed():
    loaded = "print(*{name.split('.')[0] for name in sys.modules})"
    assert not {"numpy", "numba", "dask", *GUI} & set(
        python(f"import sys, napari_foe; {loaded}").split()
    )
    used = python(f"import sys, napari_foe; napari_foe.denoise([[1, 5], [2, 3]]); {loaded}")
    assert not {"dask", "maxflow", *GUI} & set(used.split())


def test_every_export_is_there_and_documented():
    assert all(getattr(foe, name).__doc__ for name in foe.__all__)
