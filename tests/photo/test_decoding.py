import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pandas as pd
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps
from scipy.fft import idctn

from reelib.photo.decoding import PhotoError, measure_photos, read_photo, remembering, time_taken
from reelib.photo.icc import from_linear, to_linear

COLOURS = np.array([[(150, 180, 90), (190, 150, 200), (90, 90, 90)], [(200, 200, 200)] * 3])
SCENE = COLOURS.repeat(48, axis=0).repeat(48, axis=1).astype(np.uint8)
# Display P3 as its ICC profile gives it: primaries adapted to D50, and the sRGB curve.
P3 = [(0.51512, 0.24120, -0.00105), (0.29198, 0.69225, 0.04189), (0.15710, 0.06657, 0.78407)]
SRGB_CURVE = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)


def fixed(values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


CURVES = {
    "parametric": b"para" + bytes(4) + b"\0\3\0\0" + fixed(SRGB_CURVE),
    "gamma": b"curv" + bytes(4) + struct.pack(">IHH", 1, 461, 0),
    "table": b"curv" + bytes(4) + struct.pack(">I4H", 4, 0, 9000, 30000, 65535),
}


def p3_profile(curve=CURVES["parametric"]):
    tags = {b"wtpt": b"XYZ " + bytes(4) + fixed((0.9642, 1, 0.8249))}
    for channel, primary in zip((b"r", b"g", b"b"), P3, strict=True):
        tags |= {channel + b"XYZ": b"XYZ " + bytes(4) + fixed(primary), channel + b"TRC": curve}
    index, body = struct.pack(">I", len(tags)), b""
    for name, tag in tags.items():
        index += struct.pack(">4sII", name, 132 + 12 * len(tags) + len(body), len(tag))
        body += tag
    header = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()[4:128]
    return struct.pack(">I", 128 + len(index + body)) + header + index + body


def centres(path, **options):
    photo = read_photo(path, **options)
    half = 24 // photo.step
    return 255 * photo.rgb[half :: 2 * half, half :: 2 * half]


def save(image, path, **options):
    if path.suffix == ".heic":
        pillow_heif.from_pillow(image).save(path, quality=95, **options)
    else:
        image.save(path, **options, **({"quality": 98} if path.suffix == ".jpg" else {}))
    return path


@pytest.mark.parametrize("side", [480, 30, 18])
@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("样品 é.jpg", "RGB", {}),
        ("a.jpg", "RGB", {"progressive": True, "subsampling": 1}),
        ("a.jpg", "RGB", {"keep_rgb": True}),
        ("a.png", "RGB", {}),
        ("a.png", "RGBA", {}),
        ("a.png", "P", {}),
        ("a.tif", "RGBA", {"compression": "tiff_lzw"}),
        ("样品.heic", "RGB", {}),
        ("a.heic", "RGBA", {}),
    ],
)
def test_every_format_gives_the_same_scene(tmp_path, name, mode, options, side):
    image = Image.fromarray(SCENE).convert(mode, palette=Image.Palette.ADAPTIVE)
    path = save(image, tmp_path / name, **options)
    for exact in (False, True):
        assert np.abs(centres(path, side=side, exact=exact) - COLOURS).max() < 2.6


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [[2, 1, 0], [2, 1, 0, 0], 1])
def test_sixteen_bits_are_kept(tmp_path, suffix, channels):
    deep = SCENE.astype(np.uint16) * 257 + 100
    cv2.imencode(suffix, deep[..., channels])[1].tofile(tmp_path / f"深{suffix}")
    wanted = COLOURS[..., [1, 1, 1]] if channels == 1 else COLOURS
    assert np.allclose(centres(tmp_path / f"深{suffix}", side=30), wanted + 100 / 257, atol=1e-3)


def test_ten_bit_heic(tmp_path):
    deep = SCENE.astype(np.uint16) * 257
    pillow_heif.from_bytes("RGB;16", (144, 96), deep.tobytes()).save(
        tmp_path / "a.heic", quality=95
    )
    assert np.abs(centres(tmp_path / "a.heic") - COLOURS).max() < 1.5


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".heic"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_exif_rotation_matches_pillow(tmp_path, suffix, turn):
    image = Image.fromarray(SCENE)
    image.getexif()[274] = turn
    wanted = np.asarray(ImageOps.exif_transpose(image))[24::48, 24::48]
    path = save(Image.fromarray(SCENE), tmp_path / f"a{suffix}", exif=image.getexif().tobytes())
    assert np.abs(centres(path, side=30, exact=True) - wanted).max() < 2.6


@pytest.mark.parametrize("turn", [3, 6])
def test_sixteen_bit_tiff_is_turned_once(tmp_path, turn):
    deep = SCENE.astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "a.tif", deep, extratags=[(274, "H", 1, turn)])
    assert np.allclose(centres(tmp_path / "a.tif"), np.rot90(COLOURS, {3: 2, 6: -1}[turn]))


@pytest.mark.parametrize(
    ("suffix", "curve"), [*((".png", name) for name in CURVES), (".heic", "parametric")]
)
def test_profiles_match_littlecms(tmp_path, suffix, curve):
    icc, image = p3_profile(CURVES[curve]), Image.fromarray(SCENE)
    wanted = ImageCms.profileToProfile(image, io.BytesIO(icc), ImageCms.createProfile("sRGB"))
    wanted = np.asarray(wanted)[24::48, 24::48]
    assert np.abs(wanted - COLOURS).max() > 8
    found = centres(save(image, tmp_path / f"a{suffix}", icc_profile=icc))
    assert np.abs(found - wanted).max() < (1 if suffix == ".png" else 3)


def test_heic_may_name_its_primaries(tmp_path):
    named = save(Image.fromarray(SCENE), tmp_path / "a.heic", color_primaries=12)
    embedded = save(Image.fromarray(SCENE), tmp_path / "a.png", icc_profile=p3_profile())
    assert np.abs(centres(named) - centres(embedded)).max() < 3


@pytest.mark.parametrize("quality", [75, 92, 96])
def test_exact_jpeg_matches_its_cosine_coefficients(tmp_path, quality):
    Image.fromarray(SCENE).save(tmp_path / "a.jpg", quality=quality, subsampling=0)
    jpeglib = pytest.importorskip("jpeglib")  # it has no wheels for Linux on Arm
    file = jpeglib.read_dct(str(tmp_path / "a.jpg"))
    planes = [file.Y * file.qt[0], file.Cb * file.qt[1], file.Cr * file.qt[1]]
    y, cb, cr = (idctn(plane[3, 3::6], axes=(1, 2), norm="ortho")[:, 0, 0] for plane in planes)
    wanted = 128 + np.transpose([y + 1.402 * cr, y - 0.344136 * cb - 0.714136 * cr, y + 1.772 * cb])
    assert np.abs(centres(tmp_path / "a.jpg", exact=True)[0, 1] - wanted[1]).max() < 0.3
    assert np.abs(centres(tmp_path / "a.jpg", exact=True)[0] - wanted).mean() < 0.6 * (
        np.abs(centres(tmp_path / "a.jpg")[0] - wanted).mean()
    )


def test_transparent_pixels_are_black(tmp_path):
    alpha = np.where(SCENE[..., :1] == 200, 0, 180).astype(np.uint8)
    Image.fromarray(np.dstack([SCENE, alpha])).save(tmp_path / "a.png")
    assert np.allclose(centres(tmp_path / "a.png"), [COLOURS[0], 0 * COLOURS[1]])


def claiming(path, width, height):
    data = bytearray(save(Image.fromarray(SCENE), path).read_bytes())
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    with pytest.raises(PhotoError, match="more than 160,000,000 pixels"):
        read_photo(claiming(tmp_path / "a.png", side, side))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".heic"])
def test_a_damaged_file_is_read_or_refused(tmp_path, suffix):
    data = save(Image.fromarray(SCENE), tmp_path / f"a{suffix}").read_bytes()
    path = tmp_path / f"b{suffix}"
    for length in (0, 20, len(data) * 3 // 4, len(data) - 40):
        path.write_bytes(data[:length])
        with pytest.raises(PhotoError, match=path.name):
            read_photo(path, exact=True)

    @settings(derandomize=True, max_examples=60, deadline=None, database=None)
    @given(st.integers(0, min(len(data), 700) - 1), st.integers(0, 255))
    def flip(at, byte):
        path.write_bytes(data[:at] + bytes([byte]) + data[at + 1 :])
        (photo,), (reason,) = measure_photos(
            pd.DataFrame({"photo": [path]}), lambda p, _: p, 99, True
        )
        assert reason or np.isfinite(photo.rgb).all()

    flip()


def test_the_walk_gives_each_row_a_result_or_a_reason(tmp_path):
    good = save(Image.fromarray(SCENE), tmp_path / "a.png")
    rows = [
        (good, 48, 0, 48, 48),
        (tmp_path / "none.png", 0, 0, 9, 9),
        (None, 0, 0, 9, 9),
        (good, 140, 0, 48, 48),
        (good, "left", 0, 48, 48),
        (good, 0, None, 48, 48),
        (tmp_path, 0, 0, 9, 9),
        (good, None, None, None, None),
    ]
    table = pd.DataFrame(rows, columns=["photo", "x", "y", "width", "height"], index=[7] * 8)
    results, reasons = measure_photos(table, lambda photo, box: (photo, box), side=9, box_side=12)
    assert results[0][1] == (12, 0, 12, 12) and results[-1][1] is None
    assert results[0][0] is results[-1][0]
    assert results[1:-1] == [None] * 6 and reasons[0] == reasons[-1] == ""
    causes = ["no file", "blank", "box", "box", "box", "cannot be read"]
    assert all(cause in reason for cause, reason in zip(causes, reasons[1:-1], strict=True))


@given(st.floats(0, 1))
@settings(derandomize=True, database=None)
def test_the_srgb_curve_inverts(level):
    assert from_linear(to_linear(np.array(level))) == pytest.approx(level, abs=1e-6)


DEEP = SCENE.astype(np.uint16) * 257


@pytest.mark.parametrize("pixels", [SCENE, DEEP])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_tiff_in_planes_or_with_white_as_zero(tmp_path, pixels, compression):
    path, top = tmp_path / "a.tif", np.iinfo(pixels.dtype).max
    options = {"photometric": "rgb", "planarconfig": "separate", "compression": compression}
    tifffile.imwrite(path, np.moveaxis(pixels, 2, 0), **options)
    assert np.allclose(centres(path), COLOURS)
    tifffile.imwrite(path, top - pixels[..., 0], photometric="miniswhite", compression=compression)
    assert np.allclose(centres(path), COLOURS[..., [0, 0, 0]])


def test_a_tiff_of_twelve_bits_tiles_or_extra_samples(tmp_path):
    path, half = tmp_path / "a.tif", np.full(SCENE.shape[:2], 2**15, np.uint16)
    infrared = np.where(SCENE[..., 0] == 200, 0, half)
    for pixels, options in [
        (np.rint(SCENE / 255 * 4095).astype(np.uint16), {"bitspersample": 12}),
        (DEEP, {"tile": (32, 32), "byteorder": ">", "bigtiff": True}),
        (np.dstack([DEEP // 2, half]), {"extrasamples": ["assocalpha"]}),
        (np.dstack([DEEP, infrared]), {"extrasamples": ["unspecified"]}),
    ]:
        tifffile.imwrite(path, pixels, photometric="rgb", **options)
        assert np.allclose(centres(path), COLOURS, atol=0.04), options


@pytest.mark.parametrize("name", ["a.dng", "a.NEF", "renamed.tif"])
@pytest.mark.parametrize("tags", [[], [(50706, "B", 4, (1, 4, 0, 0))]])
def test_a_raw_file_is_not_read_from_its_thumbnail(tmp_path, name, tags):
    with tifffile.TiffWriter(tmp_path / name) as file:
        file.write(SCENE, subfiletype=1, subifds=1, extratags=tags)
        file.write(DEEP[..., 0], photometric="cfa")
    with pytest.raises(PhotoError, match="camera raw file"):
        read_photo(tmp_path / name)


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (SCENE, {"subfiletype": 1}, "thumbnail"),
        (np.float32(SCENE), {"photometric": "rgb"}, "floating-point"),
        (np.int16(SCENE), {"photometric": "rgb"}, "signed"),
        (DEEP[..., [0, 1, 2, 0]], {"photometric": "separated"}, "SEPARATED pixels"),
        (SCENE[..., [0, 1, 2, 0]], {"photometric": "separated"}, "CMYK pixels"),
        (DEEP, {"photometric": "cielab"}, "CIELAB pixels"),
    ],
)
def test_other_tiffs_are_refused_by_name(tmp_path, pixels, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    with pytest.raises(PhotoError, match=cause):
        read_photo(tmp_path / "a.tif")


def png(path, pixels, early=(), late=()):
    """Write a PNG with more chunks, each a name and its data, before and after its pixels."""

    def packed(chunks):
        return b"".join(
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
            for name, data in chunks
        )

    plain = cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()
    path.write_bytes(plain[:33] + packed(early) + plain[33:-12] + packed(late) + plain[-12:])
    return path


@pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
def test_high_dynamic_range_is_refused_by_name(tmp_path, transfer, name):
    heic = pillow_heif.from_bytes("RGB;16", (144, 96), DEEP.tobytes())
    heic.save(tmp_path / "a.heic", color_primaries=9, transfer_characteristics=transfer)
    png(tmp_path / "a.png", DEEP, [(b"cICP", bytes([9, transfer, 0, 1]))])
    for path in tmp_path.iterdir():
        with pytest.raises(PhotoError, match=f"HDR photo .{name}"):
            read_photo(path)


@pytest.mark.parametrize("gamma", [1.0, 1 / 1.8])
def test_a_pngs_gamma_is_undone(tmp_path, gamma):
    encoded = np.rint(65535 * to_linear(SCENE / 255) ** gamma).astype(np.uint16)
    chunk = b"gAMA", struct.pack(">I", round(1e5 * gamma))
    assert np.allclose(centres(png(tmp_path / "a.png", encoded, [chunk])), COLOURS, atol=0.02)
    overruled = png(tmp_path / "a.png", SCENE, [chunk, (b"sRGB", b"\0")])
    assert np.allclose(centres(overruled), COLOURS)


def test_a_pngs_usual_marks_of_srgb_change_nothing(tmp_path):
    points = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
    chunks = [(b"gAMA", struct.pack(">I", 45455)), (b"cHRM", points)]
    assert np.allclose(centres(png(tmp_path / "a.png", SCENE, chunks)), COLOURS)


def test_display_p3_however_declared_matches_colour_science(tmp_path):
    import colour

    coded = {"apply_cctf_decoding": True, "apply_cctf_encoding": True}
    wanted = 255 * colour.RGB_to_RGB(COLOURS / 255, "Display P3", "sRGB", **coded)
    points = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
    for chunk in [
        (b"cHRM", points),
        (b"cICP", bytes([12, 13, 0, 1])),
        (b"iCCP", b"P3\0\0" + zlib.compress(p3_profile())),
    ]:
        assert np.allclose(centres(png(tmp_path / "a.png", DEEP, [chunk])), wanted, atol=0.1)


def test_a_profile_of_tables_is_applied_in_floating_point(tmp_path):
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    xyz = (corners @ np.array(P3)) * np.where(corners.all(axis=1), 1, 0.8)[:, None]
    ends = struct.pack(">6H", *[0, 65535] * 3)
    table = b"mft2" + bytes(4) + bytes([3, 3, 2, 0]) + fixed(np.eye(3).ravel())
    table += struct.pack(">2H", 2, 2) + ends
    table += np.rint(xyz.clip(0) * 32768).astype(">u2").tobytes() + ends
    body = p3_profile()[4:128] + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    icc = struct.pack(">I", 4 + len(body)) + body
    options = {"colorspace": "rgb", "outcolorspace": "rgb", "intent": 1}
    wanted = imagecodecs.cms_transform(
        np.float32(COLOURS / 255), icc, imagecodecs.cms_profile("srgb"), **options
    )
    found = centres(save(Image.fromarray(SCENE), tmp_path / "a.png", icc_profile=icc))
    assert np.allclose(found, 255 * wanted, atol=0.05)


@pytest.mark.parametrize("pixels", [SCENE, DEEP])
def test_a_pngs_exif_may_follow_its_pixels(tmp_path, pixels):
    exif = Image.Exif()
    exif[274] = 6
    path = png(tmp_path / "a.png", pixels, late=[(b"eXIf", exif.tobytes()[6:])])
    assert np.allclose(centres(path), np.rot90(COLOURS, -1))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".heic"])
def test_the_time_taken_is_the_cameras_clock(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[306] = "2026:06:06 06:06:06"  # when the file was last edited
    assert time_taken(save(Image.fromarray(SCENE), path, exif=exif.tobytes())) is pd.NaT
    exif[0x8769] = {36867: "2026:03:04 08:15:30", 36881: "+08:00"}
    save(Image.fromarray(SCENE), path, exif=exif.tobytes())
    assert time_taken(path) == pd.Timestamp("2026-03-04 08:15:30")


def test_photos_are_remembered_only_within_the_block(tmp_path):
    path = save(Image.fromarray(SCENE), tmp_path / "a.png")
    with remembering():
        first = read_photo(path)
        with remembering():
            assert read_photo(path) is first and read_photo(path, side=30) is not first
    save(Image.fromarray(SCENE // 2), path)
    assert np.allclose(centres(path), COLOURS // 2)
