"""PNG, PGM and JPEG: the picture as it is shown, with its own values and its metadata."""

from pathlib import Path

import imagecodecs
import imageio.v3 as imageio
import numpy as np
import PIL.Image
import pytest
import tifffile
from PIL import ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo

from files import GREY, NOISY, PHOTO, denoise, expected, listing, pixels


@pytest.mark.parametrize("name", ["in.png", "in.pgm"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_small_formats_keep_their_depth(name, dtype):
    imageio.imwrite(name, image := (NOISY * (1 if dtype == "u1" else 200)).astype(dtype))
    assert denoise(name, "out") == 0
    assert (imageio.imread(f"out/{name}") == expected(image, dtype=dtype)).all()


def test_sixteen_bit_colour_png():
    Path("in.png").write_bytes(imagecodecs.png_encode(image := PHOTO * np.uint16(200)))
    assert denoise("in.png", "out.png") == 0
    result = imagecodecs.png_decode(Path("out.png").read_bytes())
    assert (result == expected(image, rgb=True, dtype="u2")).all()


@pytest.mark.parametrize("text", [False, True])
def test_a_pgm_keeps_its_own_values(text):
    image = (NOISY * 16).astype(">u2")
    body = " ".join(map(str, image.ravel())).encode() if text else image.tobytes()
    Path("in.pgm").write_bytes(b"P%d\n# camera 2\n48 40\n4095\n" % (2 if text else 5) + body)
    assert denoise("in.pgm", "out.tif") == denoise("in.pgm", "out.pgm") == 0
    assert (pixels("out.tif") == expected(image)).all()
    ending = b"# camera 2\n48 40\n4095\n" + expected(image, dtype=">u2").tobytes()
    assert Path("out.pgm").read_bytes().endswith(ending)


@pytest.mark.parametrize("name", ["in.png", "in.pgm", "in.jpg"])
def test_a_picture_that_is_cut_off_is_refused(name):
    imageio.imwrite(name, GREY)
    Path(name).write_bytes(Path(name).read_bytes()[:-200])
    assert denoise(name, "out.tif") == 1
    assert listing() == [name]


def test_white_at_zero_is_kept_or_applied():
    tifffile.imwrite("in.tif", GREY, photometric="miniswhite")
    assert denoise("in.tif", "out.png") == denoise("in.tif", "out.tif") == 0
    assert (imageio.imread("out.png") == expected(255 - GREY, dtype="u1")).all()
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages.first.photometric.name == "MINISWHITE"


@pytest.mark.parametrize("name", ["in.png", "in.tif"])
@pytest.mark.parametrize("image", [GREY, PHOTO // np.uint8([1, 2, 4])], ids=["grey", "colour"])
def test_a_palette_gives_the_picture_that_it_shows(name, image):
    indexed = PIL.Image.fromarray(image).convert("RGB").quantize(256)
    indexed = indexed.remap_palette(np.random.default_rng(0).permutation(256).tolist())
    indexed.save(name)
    shown = np.asarray(indexed.convert("L" if image.ndim == 2 else "RGB"))
    assert denoise(name, "out.png") == 0
    assert (imageio.imread("out.png") == expected(shown, rgb=image.ndim == 3, dtype="u1")).all()


@pytest.mark.parametrize("name", ["in.png", "in.tif"])
def test_grey_with_alpha_is_grey_if_opaque_and_else_refused(name, capsys):
    PIL.Image.fromarray(GREY).convert("LA").save(name)
    assert denoise(name, "out.png") == 0
    assert (imageio.imread("out.png") == expected(GREY, dtype="u1")).all()
    PIL.Image.fromarray(np.dstack([GREY, GREY])).save(name)
    assert denoise(name, "other.png") == 1
    assert "transparency" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["out.png", "out.tif"])
def test_alpha_is_left_as_it_is(name):
    imageio.imwrite("in.png", image := np.dstack([PHOTO, GREY]))
    assert denoise("in.png", name) == 0
    with PIL.Image.open(name) as picture:
        assert picture.mode == "RGBA"
        assert (np.asarray(picture) == expected(image, rgb=True, dtype="u1")).all()


def test_an_animation_is_refused(capsys):
    first, second = map(PIL.Image.fromarray, (GREY, 255 - GREY))
    first.save("in.png", save_all=True, append_images=[second])
    assert denoise("in.png", "out.tif") == 1
    assert "2 frames" in capsys.readouterr().err


@pytest.mark.parametrize("source", ["in.jpg", "in.png", "in.tif"])
@pytest.mark.parametrize("target", ["out.png", "out.tif"])
def test_a_portrait_keeps_its_orientation_profile_and_print_size(source, target):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = PIL.Image.Exif()
    exif[274], exif[272] = 6, "Camera 1"
    PIL.Image.fromarray(PHOTO).save(source, exif=exif, icc_profile=profile, dpi=(300, 300))
    assert denoise(source, target) == 0
    with PIL.Image.open(target) as picture:
        assert picture.info["icc_profile"] == profile
        assert source == "in.tif" or picture.getexif()[272] == "Camera 1"
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.1)
        assert (ImageOps.exif_transpose(picture).size, picture.mode) == ((40, 48), "RGB")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_formats_with_no_orientation_get_the_picture_upright(orientation):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    PIL.Image.fromarray(GREY).save("in.png", exif=exif)
    with PIL.Image.open("in.png") as picture:
        shown = np.asarray(ImageOps.exif_transpose(picture))
    assert denoise("in.png", "out.pgm") == 0
    assert (imageio.imread("out.pgm") == expected(shown, dtype="u1")).all()


def test_a_pngs_text_is_kept():
    (notes := PngInfo()).add_text("Author", "Ada")
    PIL.Image.fromarray(GREY).save("in.png", pnginfo=notes)
    assert denoise("in.png", "a.png") == denoise("a.png", "b.png") == 0
    with PIL.Image.open("b.png") as picture:
        assert picture.info["Author"] == "Ada"
        assert '"name": "a.png"' in picture.info["napari_foe"]


def test_a_jpeg_in_a_folder_gives_a_png():
    Path("in").mkdir()
    for name in ("a.jpg", "b.JPEG", "b.png"):
        imageio.imwrite(f"in/{name}", PHOTO, extension=Path(name).suffix.lower())
    assert denoise("in", "out") == 0
    assert listing("out") == ["a.png", "b.JPEG.png", "b.png"]
    result = expected(imageio.imread("in/a.jpg"), rgb=True, dtype="u1")
    assert (imageio.imread("out/a.png") == result).all()
