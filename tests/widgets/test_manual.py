"""The Python examples and the commands of the README and the manual, and those of release 0.3.0."""

import re
import shlex
from argparse import ArgumentParser

import pytest

from napari_foe.cli import main as cli

from common import ROOT

EXAMPLE = re.compile(r"```python\n(.*?)```", re.S)
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
_FIRST = EXAMPLE.findall((ROOT / "tests/stored/manual-0.1.0.md").read_text(encoding="utf-8"))
_STORED = (ROOT / "tests/stored/manual-0.3.0.md").read_text(encoding="utf-8")
for _section in _STORED.split("\n## ")[1:]:
    _name, _text = _section.split("\n", 1)
    _today = PAGES.get(f"docs/{_name}") or PAGES.get(_name, "")
    _examples = EXAMPLE.findall(_text)
    # Those that run as today's, or as the first manual's, would only run twice.
    if _examples == EXAMPLE.findall(_today) or all(each in _FIRST for each in _examples):
        _text = EXAMPLE.sub("", _text)
    PAGES[f"0.3.0/{_name}"] = _text
COMMANDS = [
    line
    for text in PAGES.values()
    for line in re.findall(
        r"^napari-foe ((?:denoise|deconvolve|train) .*)", text.replace("\\\n", ""), re.M
    )
]


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "```python" in text])
def test_examples_run(page, viewer, dock, finish, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"viewer": viewer, "__name__": __name__}
    for code in EXAMPLE.findall(PAGES[page]):
        exec(code, names)
    assert "foe" in names
    if "widget" in names:
        assert finish(names["widget"]).metadata["napari_foe"]["complete"]


@pytest.mark.parametrize("command", dict.fromkeys(COMMANDS))
def test_commands_are_understood(command, monkeypatch):
    def parsed(*arguments):
        options = parse(*arguments)
        options.run = lambda options: 0 if options.output else 1
        return options

    parse = ArgumentParser.parse_args
    monkeypatch.setattr(ArgumentParser, "parse_args", parsed)
    assert cli.main(shlex.split(command, comments=True)) == 0
