"""The shape of the package: what it loads, which way its imports point, and its examples."""

import ast
import doctest
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib import import_module

import pytest

import napari_foe as foe
from napari_foe.solving.catalogue import SOLVERS, solver_class

from common import ROOT, python

SOURCE = ROOT / "src" / "napari_foe"
#: From the bottom up. A module may import from lower rows, and within a row in one direction.
ROWS = [
    {"__version__", "_utils"},
    {"image", "solving", "samples"},
    {"noise", "optics"},
    {"experts", "pairwise", "check"},
    {"movies", "training"},
    {"pipeline"},
    {"io"},
    {"batch"},
    {"widgets", "cli"},
    {"__main__", "__init__"},
]
GUI = {"napari", "magicgui", "qtpy", "pyqtgraph"}
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in sorted(SOURCE.rglob("*.py"))
}


def imports():
    """Yield each module with each name that it imports, both as lists of their parts."""
    for module, text in MODULES.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{module} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module.split("."), (prefix + n.name).split(".")) for n in node.names)


def test_imports_point_down():
    row = {part: index for index, parts in enumerate(ROWS) for part in parts}
    uses = {(module[0], name[1]) for module, name in imports() if name[0] == "napari_foe"}
    assert not {(user, used) for user, used in uses if row[used] > row[user]}
    graph = TopologicalSorter()
    for user, used in uses:
        graph.add(user, *{used} - {user})
    graph.prepare()  # raises if folders import one another in a circle


def test_no_modules_import_one_another():
    """A folder's `__init__` may gather its modules, and one of those may name it."""
    graph = TopologicalSorter()
    for module, name in imports():
        for used in (".".join(name[1:]), ".".join(name[1:-1])):
            if name[0] == "napari_foe" and used in MODULES:
                graph.add(".".join(module), used)
    graph.prepare()


def test_formats_know_nothing_of_plans():
    used = {tuple(name[1:3]) for module, name in imports() if module[0] == "io"}
    assert {each for each in used if each[:1] == ("pipeline",)} <= {("pipeline", "provenance")}


def test_the_check_imports_nothing_that_decides_a_result():
    used = {
        ".".join(n[1:3]) for module, n in imports() if module[0] == "check" and n[0] == "napari_foe"
    }
    assert {each for each in used if not each.startswith(("check.", "_utils."))} == {
        "image.smoothing"
    }


def test_the_folder_of_the_check_does_not_hide_the_function():
    code = "from napari_foe.check.outcome import Check; import napari_foe; print(napari_foe.check)"
    assert python(code).startswith("<function check")


def test_a_name_has_one_meaning():
    classes = Counter(
        name
        for text in MODULES.values()
        for name in re.findall(r"^(?:class )?([A-Z][a-z]\w+)(?=[(:]| = (?!TypeVar))", text, re.M)
        if re.search(rf"^(class {name}\b|{name} = )", text, re.M)
    )
    assert not [name for name, count in classes.items() if count > 1]


def test_only_widgets_and_the_demo_import_a_window():
    users = {".".join(module) for module, name in imports() if name[0] in GUI}
    assert {module for module in users if not module.startswith("widgets.")} == {"cli.demo"}


def test_heavy_libraries_load_only_when_needed():
    loaded = "print(*{name.split('.')[0] for name in sys.modules})"
    assert not {"numpy", "numba", "dask", *GUI} & set(
        python(f"import sys, napari_foe; {loaded}").split()
    )
    used = python(f"import sys, napari_foe; napari_foe.denoise([[1, 5], [2, 3]]); {loaded}")
    assert not {"dask", "maxflow", *GUI} & set(used.split())


def test_every_export_is_there_documented_and_in_the_manual():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in set(foe.__all__) - {"samples", "solving"}:
        export = getattr(foe, name)
        # A dataclass with no docstring gets its signature as one.
        assert export.__doc__ and not export.__doc__.startswith(f"{name}(")
        assert f"::: {export.__module__}.{name}\n" in reference


def test_every_solver_is_exported():
    assert all(getattr(foe, name) is solver_class(name) for name in SOLVERS)


@pytest.mark.parametrize("module", [name for name, text in MODULES.items() if ">>> " in text])
def test_the_examples_in_docstrings_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testmod(import_module(f"napari_foe.{module.removesuffix('.__init__')}"))
    assert tried and not failed
