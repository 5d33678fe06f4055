import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=4, help="random kills of runs on one target")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def imagej():
    """Ask ImageJ itself: ``imagej("describe", path)``, or ``imagej(kind, path)`` to save an image."""
    jar = os.environ.get("IMAGEJ_JAR", "/usr/share/java/ij.jar")
    if not (Path(jar).is_file() and shutil.which("javac")):
        pytest.skip("ImageJ or a JDK is absent: install libij-java, or set IMAGEJ_JAR")
    source = Path(__file__).with_name("AskImageJ.java")
    command = ["java", "-Djava.awt.headless=true", "-XX:TieredStopAtLevel=1", "-cp", jar, source]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as java:

        def ask(request, path):
            print(request, Path(path).absolute(), sep="\t", file=java.stdin, flush=True)
            return json.loads(java.stdout.readline())

        yield ask
