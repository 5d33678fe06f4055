"""Which images a batch is given, and where the result of each goes."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from napari_foe._utils.storage import PathLike
from napari_foe.image import Image
from napari_foe.io.contents import Format
from napari_foe.io.destination import shortened
from napari_foe.io.formats import FORMATS, format_of, is_result, record_in, suffix_of
from napari_foe.io.series import series_format

#: Matches a file extension, but not the end of a folder's name such as "run.v2".
_FILE_SUFFIX = re.compile(r"\.(?!v\d+$)[a-z][a-z0-9]{0,4}", re.IGNORECASE)


class Found(NamedTuple):
    """An input, and its result's folder relative to the output folder."""

    path: Path
    below: Path = Path()


class Request(NamedTuple):
    """The work of a batch."""

    #: Each input with its output. A multi-file set appears once, under its first file.
    pairs: list[tuple[Path, Path]]
    #: The files and folders that were skipped, each with the reason.
    skipped: list[tuple[Path, str]]


def request(
    inputs: Sequence[PathLike], output: PathLike, recursive: bool = False, series: bool = False
) -> Request:
    """Return the work for these files, folders and globs. Refuse to overwrite an input."""
    into_folder, folder = _is_folder(output), Path(output)
    found: dict[Path, Found] = {}
    skipped: list[tuple[Path, str]] = []
    for name in inputs:
        matches = list(_expand(os.fspath(name), recursive, skipped))
        if not matches:
            hint = " Add --recursive to look in its subfolders." * _has_subfolders(Path(name))
            raise ValueError(f"Found no image ({', '.join(FORMATS)}) at {name}.{hint}")
        for match in matches:
            found.setdefault(match.path.absolute(), match)
    wanted = list(found.values())
    if into_folder:  # a glob or a recursive search may match this command's earlier results
        inside = folder.resolve()
        wanted = [each for each in wanted if not _is_result_in(each.path, inside)] or wanted
        skipped = [each for each in skipped if not each[0].resolve().is_relative_to(inside)]
    reader = series_format if series else format_of
    sources, files = _deduplicate_sets(wanted, reader)
    if not into_folder and len(sources) > 1:
        raise ValueError(f"There are {len(sources)} inputs, so {output} must be a folder.")
    targets = _targets(sources, folder, reader) if into_folder else [folder]
    _check_no_overwrite(files, targets)
    pairs = [(source.path, target) for source, target in zip(sources, targets, strict=True)]
    members = {file.absolute() for file in files}
    return Request(
        pairs, [each for each in dict(skipped).items() if each[0].absolute() not in members]
    )


def error_maps_of(pairs: Sequence[tuple[Path, Path]]) -> dict[Path, Path]:
    """Return a unique path for each result's error map. It is a TIFF for a PNG or PGM result."""
    taken, paths = {str(target).lower() for _, target in pairs}, {}
    for _, target in pairs:
        stem, ome, rest = target.stem.partition(".ome")
        suffix = target.suffix if format_of(target).holds_several else f"{target.suffix}.tif"
        for number in chain([""], count(2)):
            paths[target] = target.with_name(shortened(f"{stem}.error{number}{ome}{rest}{suffix}"))
            if (key := str(paths[target]).lower()) not in taken:
                break
        taken.add(key)
    _check_no_overwrite([path for pair in pairs for path in pair], list(paths.values()))
    return paths


def images_in(folder: PathLike) -> Iterator[tuple[str, Image]]:
    """Yield each image in the files of `folder`, with a name for messages. Errors name the file."""
    found = list(_listing(Path(folder), Path(), False, [])) if Path(folder).is_dir() else []
    if not found:
        raise ValueError(f"{folder} must be a folder with images ({', '.join(FORMATS)}) in it.")
    for path, _ in _deduplicate_sets(found, format_of)[0]:
        try:
            images = format_of(path).read(path).images
            named = [(f"{path.name}/{at}".rstrip("/"), i.with_axes()) for at, i in images.items()]
        except Exception as error:  # each library has errors of its own for a broken file
            raise ValueError(f"{path}: {error}") from error
        yield from named


def _is_folder(output: PathLike) -> bool:
    path = Path(output)
    if path.suffix.lower() in FORMATS:
        if not format_of(path).write:
            raise ValueError(
                f"{path.suffix} files are read, but not written. "
                f"Write a {format_of(path).result_suffix} instead."
            )
        return False
    if path.exists() and not path.is_dir():
        raise ValueError(f"{output} is a file, but not an image that can be written, nor a folder.")
    if _FILE_SUFFIX.fullmatch(path.suffix) and not (path.is_dir() or str(output).endswith("/")):
        raise ValueError(
            f"{path.suffix} files cannot be written. Choose .tif, .zarr, .png or .pgm, or end the "
            "name with / for a folder."
        )
    return True


def _has_subfolders(path: Path) -> bool:
    return path.is_dir() and any(entry.is_dir() for entry in path.iterdir())


def _expand(name: str, recursive: bool, skipped: list[tuple[Path, str]]) -> Iterator[Found]:
    path = Path(name)
    if path.is_dir() and not suffix_of(path):
        yield from _listing(path, Path(), recursive, skipped)
    elif path.exists():
        yield Found(path)
    else:
        for match in map(Path, sorted(glob.glob(name, recursive=True))):  # noqa: PTH207
            if any(parent.suffix.lower() == ".zarr" for parent in match.parents) and "**" in name:
                continue
            if suffix_of(match):
                yield Found(match)
            elif match.is_file():
                skipped.append((match, "it is not in a format that is read"))


def _listing(
    folder: Path, below: Path, recursive: bool, skipped: list[tuple[Path, str]]
) -> Iterator[Found]:
    """Yield the images in `folder`, sorted. Skip dotfiles: system files and partial outputs."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        suffix = suffix_of(entry)
        if suffix == ".zarr" or (suffix and not entry.is_dir()):
            yield Found(entry, below)
        elif not entry.is_dir():
            skipped.append((entry, "it is not in a format that is read"))
        elif not recursive:
            skipped.append((entry, "it is a folder, and subfolders were not asked for"))
        elif entry.is_symlink():
            skipped.append((entry, "it is a link to a folder"))
        else:
            yield from _listing(entry, below / entry.name, recursive, skipped)


def _is_result_in(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder) and is_result(record_in(path))


def _deduplicate_sets(
    found: Sequence[Found], reader: Callable[[Path], Format]
) -> tuple[list[Found], list[Path]]:
    """Return one input for each multi-file set, and the files of all sets."""
    sources, files = [], dict[Path, Path]()
    for each in found:
        if each.path.absolute() not in files:
            members = [each.path]
            with suppress(Exception):  # a file that cannot be read fails in its turn
                members = reader(each.path).files_of(each.path)
            sources.append(each._replace(path=next(filter(Path.exists, members), each.path)))
            files |= {member.absolute(): member for member in (each.path, *members)}
    return sources, list(files.values())


def _targets(
    sources: Sequence[Found], folder: Path, reader: Callable[[Path], Format]
) -> list[Path]:
    """Return each input's output path in `folder`. A read-only format gets its `result_suffix`."""
    targets = []
    input_names = {(below / path.name).as_posix().lower() for path, below in sources}
    stems = Counter(
        (below, path.stem.lower())
        for path, below in sources
        if suffix_of(path) and not reader(path).write
    )
    for path, below in sources:
        name, suffix = path.name, suffix_of(path)
        if suffix == ".zarr" and path.suffix.lower() != suffix:  # a part of a store
            parts = path.resolve().parts
            first = max((n for n, p in enumerate(parts) if p.lower().endswith(suffix)), default=-1)
            name = "_".join([Path(parts[first]).stem, *parts[first:][1:]]) + suffix
        elif suffix and not reader(path).write:
            stem, result_suffix = path.stem.removesuffix(".ome"), reader(path).result_suffix
            taken = stems[below, path.stem.lower()] > 1 or (
                below / f"{stem}{result_suffix}"
            ).as_posix().lower() in input_names - {(below / name).as_posix().lower()}
            name = f"{path.name if taken else stem}{result_suffix}"
        targets.append(folder / below / shortened(name))
    name, most = Counter(str(target).lower() for target in targets).most_common(1)[0]
    if most > 1:
        raise ValueError(
            f"{most} inputs are called {Path(name).name}. Give each folder an output of its own, "
            "or name the folder above them and add --recursive."
        )
    return targets


def _check_no_overwrite(files: Sequence[Path], targets: Sequence[Path]) -> None:
    paths = {file.resolve() for file in files}
    ancestors = {folder for path in paths for folder in path.parents}
    stats = map(os.stat, filter(Path.exists, paths))
    # A network drive may report inode 0 for every file.
    inodes = {(each.st_dev, each.st_ino) for each in stats if each.st_ino}
    for target in targets:
        resolved = target.resolve()
        hard_linked = target.exists() and (target.stat().st_dev, target.stat().st_ino) in inodes
        if hard_linked or resolved in ancestors or paths & {resolved, *resolved.parents}:
            raise ValueError(f"The output {target} would overwrite an input. Choose another place.")
