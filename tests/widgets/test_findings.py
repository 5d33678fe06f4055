"""What the widgets say about the noise, the linked planes and the result."""

import re

import numpy as np
import pytest
import tifffile

import napari_foe as foe

from common import noisy, photograph, rms, step

CLEAN, NOISY = step()
STILL = noisy(np.array([photograph(48)] * 6), 20)
APPROVAL = "The check passed"


def test_the_noise_line_follows_the_viewed_channel(viewer, experts, run):
    viewer.add_image(np.array([noisy(CLEAN, 4), noisy(CLEAN, 40)]), name="cells")
    run(experts)
    for channel, noise in enumerate(experts.results.current.plan.noises):
        viewer.dims.set_current_step(0, channel)
        assert f"cells, channel {channel}: even noise" in experts.findings.line.value
        assert str(noise) in experts.findings.details.value


def test_the_noise_is_put_into_words_with_its_numbers_folded_away(viewer, experts, run):
    viewer.add_image(
        np.random.default_rng(0).poisson(np.kron([[4, 104], [104, 4]], np.ones((64, 64))))
    )
    run(experts)
    snr = re.search(r"shot noise, with an SNR of about (\d+)", experts.findings.line.value)[1]
    assert int(snr) == pytest.approx(100 / 104**0.5, abs=1)
    assert "σ" not in experts.findings.line.value and not experts.folds["Noise"].heading.isChecked()


def test_the_noise_is_measured_in_a_rectangle_on_the_background(viewer, experts, run, qtbot):
    image = np.array([noisy(CLEAN, 4), noisy(CLEAN, 40, 1)])
    viewer.add_image(image, axis_labels=("c", "y", "x"))
    experts.findings.background.button.native.click()
    shapes = viewer.layers.selection.active
    assert shapes.mode == "add_rectangle"
    shapes.add_rectangles([[[1.5, 1.5], [61.5, 29.5]]])
    experts.findings.background.button.native.click()
    qtbot.waitUntil(lambda: not experts.running, timeout=60_000)
    empty = np.zeros(CLEAN.shape, bool)
    empty[2:62, 2:30] = True
    noises = foe.estimate_noise(image, channel_axis=0, background=empty)
    assert experts.settings.read().noise == noises
    assert (run(experts).data == foe.denoise(image, noise=noises, channel_axis=0)).all()


def test_the_details_name_each_colour(viewer, experts, run):
    viewer.add_image(noisy(np.dstack([CLEAN] * 3), np.array([4, 8, 16])), rgb=True)
    run(experts)
    lines = experts.findings.details.value.splitlines()
    for line, name, noise in zip(lines, "RGB", experts.results.current.plan.noises, strict=True):
        assert line.startswith(name) and str(noise) in line


def test_the_empty_fields_show_what_was_found(viewer, experts, run):
    viewer.add_image(frame := foe.samples.micrograph()[1][:192, :192])
    run(experts)
    gain = experts.settings.noise.fields["gain"].native
    assert gain.placeholderText() == f"{foe.estimate_noise(frame).gain:.4g} (found)" != "0 (found)"
    experts.settings.sigma.value = "100"
    assert gain.placeholderText() == "0" and experts.settings.read().noise == foe.Noise(100)


def test_linked_planes_are_named_and_can_be_chosen(viewer, experts, run):
    viewer.add_image(STILL, axis_labels=("t", "y", "x"))
    for choice, axes, words in [("0", (0,), "linked along time"), ("", (), "No planes are linked")]:
        experts.settings.linked.value = choice
        assert (run(experts).data == foe.denoise(STILL, linked_axes=axes)).all()
        assert words in experts.findings.line.value


def test_split_moves_say_that_they_go_plane_by_plane(viewer, dock, run):
    viewer.add_image(STILL[:2])
    run(widget := dock("Split-move denoising"))
    assert "plane by plane" in widget.findings.line.value


def test_hot_pixels_are_counted_or_kept(viewer, experts, run):
    viewer.add_image(np.where(np.arange(64**2).reshape(64, 64) == 650, 5000, NOISY))
    assert run(experts).data.max() < 250
    assert "1 hot or dead pixel was mended" in experts.findings.details.value
    experts.settings.hot_pixels.value = "keep"
    assert run(experts).data.max() > 4000


def test_stripes_are_offered_only_when_seen(viewer, experts, run, press, finish):
    clean, plain = step((128, 128))
    viewer.add_image(plain)
    run(experts)
    assert experts.findings.offer.native.isHidden()
    viewer.add_image(plain + noisy(np.zeros((128, 1)), 10, 1))
    before = rms(run(experts).data, clean)
    assert not experts.findings.offer.native.isHidden()
    press(experts, experts.findings.offer.text)
    assert rms(finish(experts).data, clean) < 0.7 * before
    assert experts.settings.stripes.value == "rows" and experts.findings.offer.native.isHidden()
    viewer.add_image(plain)
    run(experts)
    assert "stripes removed from rows" in experts.checks.verdict.value


def test_the_verdict_says_which_way_to_turn(viewer, experts, run):
    viewer.add_image(noisy(photograph(128), 15))
    for strength, label, words in [
        (1, "passed", "would have been found from"),
        (4, "failed", "Lower the strength"),
        (0.1, "unchanged", "Raise the strength"),
    ]:
        experts.settings.strength.value = strength
        run(experts)
        assert words in experts.checks.verdict.value and label in experts.checks.badge.value


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("stacks/real/calcium", {"linked_axes": ()}),
        ("blur/grid", {"noise": foe.Noise(0.15)}),
        ("blur/grid", {"strength": 4}),
    ],
)
def test_plainly_bad_results_are_not_approved(viewer, experts, run, data, file, settings):
    stack = tifffile.imread(data / f"{file}.tif")
    viewer.add_image(stack[len(stack) // 2 :][:4, :128, :128])
    experts.settings.show(foe.Settings(**settings))
    run(experts)
    verdict = experts.checks.verdict.value
    assert APPROVAL not in verdict or "may be chance" in verdict


def test_a_preview_links_planes_as_run_would_after_a_change_of_model(viewer, experts, qtbot):
    viewer.add_image(STILL)
    viewer.reset_view()
    experts.preview.value = True
    for model, words in [("small-3x3", "No planes are linked"), ("fast", "linked along")]:
        experts.settings.model.value = model
        qtbot.waitUntil(lambda words=words: words in experts.findings.line.value, timeout=60_000)
        assert experts.run_button.enabled
