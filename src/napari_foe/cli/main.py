"""The ``napari-foe`` command."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path

from tqdm import tqdm

from napari_foe import __version__
from napari_foe._utils.checks import positive
from napari_foe.experts.model_files import check_model_path, load_model, save_model
from napari_foe.noise.model import Noise
from napari_foe.pipeline.settings import PROBLEMS, Settings
from napari_foe.training.fitting import Training, train

_TRAINING_HELP = {
    "steps": "training steps",
    "size": "the filters' side",
    "filters": "the number of filters",
    "pooled": "let experts listen to several filters",
    "curvature": "the cap on the prior's curvature",
    "rate": "the largest learning rate",
    "seed": "the seed of all that is random",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="napari-foe", description="Denoise images.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True)
    _denoise_options(commands.add_parser("denoise", help="denoise files, folders or globs"))
    _train_options(commands.add_parser("train", help="fit a model to a folder of clean images"))
    demo = commands.add_parser("demo", help="denoise a sample: in napari, or to a picture")
    demo.add_argument("--picture", type=Path, help="write this PNG instead of opening napari")
    demo.set_defaults(run=_demo)
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options))
    except (ValueError, TypeError, OSError, ImportError) as error:
        print(f"napari-foe: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("napari-foe: stopped. The same command goes on from here.", file=sys.stderr)
        return 130


def _denoise_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help="TIFF, PNG, PGM or OME-Zarr: files, folders, globs")
    add("output", type=Path, metavar="OUT", help="a file of one of those formats, or a folder")
    add("--settings", type=Path, help="a file saved by a widget; the options below override it")
    add("--method", choices=list(PROBLEMS), help=f"default: {Settings.method}")
    add("--model", help=f"a name or a file; default: {Settings.model}")
    add("--strength", type=float, help=f"above 1 smooths more; default: {Settings.strength}")
    add("--sigma", type=float, help="white noise of this standard deviation; default: estimated")
    add("--tile", type=int, help="the longest side of a tile")
    add("--dtype", help="the result's type; default: float32, or the input's for PNG and PGM")
    add("--channel-axis", type=int, help="the axis of channels, for files that do not name it")
    add("--scheduler", metavar="ADDRESS", help="work on this dask.distributed scheduler")
    add("--overwrite", action="store_true", help="replace outputs that exist")
    parser.set_defaults(run=_denoise)


def _settings(options: argparse.Namespace) -> Settings:
    settings = Settings.load(options.settings) if options.settings else Settings()
    given = {field.name: getattr(options, field.name, None) for field in fields(Settings)}
    if options.sigma is not None:
        given["noise"] = Noise(positive("--sigma", options.sigma))
    if options.method not in (None, settings.method):
        settings = replace(settings, solver=None, prior=None, linked_axes=Settings.linked_axes)
    settings = replace(settings, **{k: value for k, value in given.items() if value is not None})
    if settings.method == "foe":
        load_model(settings.model)  # one message for a bad model, not one for each file
    return settings


def _denoise(options: argparse.Namespace) -> int:
    from napari_foe.io.batch import plan

    settings = _settings(options)
    pairs, batch = plan(options.inputs, options.output)
    failures = 0
    with ExitStack() as stack:
        if options.scheduler:
            from distributed import Client

            stack.enter_context(Client(options.scheduler))
        for source, target in pairs:
            try:
                _convert(source, target, settings, options, batch)
            except Exception as error:  # each library has errors of its own for a broken file
                print(f"napari-foe: {source}: {error}", file=sys.stderr)
                failures += 1
    if failures and batch:
        print(f"napari-foe: {failures} of {len(pairs)} files failed.", file=sys.stderr)
    return 1 if failures else 0


def _convert(
    source: Path, target: Path, settings: Settings, options: argparse.Namespace, batch: bool
) -> None:
    from napari_foe.io.batch import Conversion

    conversion = Conversion(source, target, settings, options.channel_axis)
    if target.exists() and not options.overwrite:
        if not (batch and conversion.is_done()):
            raise FileExistsError(f"{target} exists. Add --overwrite to replace it.")
        print(f"{target} is there already, and is kept.", file=sys.stderr)
        return
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    with tqdm(total=1.0, desc=source.name, bar_format=layout) as bar:
        for share in conversion.run():
            bar.update(min(share, 1.0) - bar.n)
        bar.update(1.0 - bar.n)


def _train_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="clean images")
    add("-o", "--output", type=Path, default=Path("model.json"), help="default: %(default)s")
    add("--start", metavar="MODEL", help="fine-tune this model, a name or a file")
    add("--overwrite", action="store_true", help="replace the output if it exists")
    for field in fields(Training):
        kind = type(field.default)
        reading = {"action": argparse.BooleanOptionalAction} if kind is bool else {"type": kind}
        text = f"{_TRAINING_HELP[field.name]}; default: %(default)s"
        add(f"--{field.name}", default=field.default, help=text, **reading)
    parser.set_defaults(run=_train)


def _train(options: argparse.Namespace) -> int:
    output: Path = options.output
    check_model_path(output)
    if output.exists() and not options.overwrite:
        raise FileExistsError(f"{output} exists. Add --overwrite to replace it.")
    training = Training(**{field.name: getattr(options, field.name) for field in fields(Training)})
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    model = train(options.folder, training, start=options.start, checkpoint=checkpoint)
    save_model(model, output)
    checkpoint.unlink(missing_ok=True)
    print(f"Wrote {output}")
    return 0


def _demo(options: argparse.Namespace) -> int:
    from napari_foe.cli import demo

    if options.picture is None and demo.has_display():
        demo.show()
    else:
        print(f"Wrote {demo.draw(options.picture)}")
    return 0
