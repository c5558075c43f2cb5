"""Each image format's own ways: how to get its pixels, their colour space and its EXIF.

Pillow reads 8-bit files. It keeps only half the bits of a 16-bit one, so OpenCV reads such a PNG,
and tifffile such a TIFF.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import cv2
import numpy as np
import pillow_heif
import tifffile
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT

from reelib.photo import jpeg
from reelib.photo.icc import ColourSpace, UnsupportedEncoding

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".heic", ".heif", ".hif"})
RAW_SUFFIXES = frozenset(
    {".dng", ".nef", ".nrw", ".cr2", ".cr3", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"}
)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_SIGNATURE_BYTES = 8


@dataclass(frozen=True)
class ImageFile:
    """An open image, whose pixels are not yet decoded.

    `size` is its width and height as stored. `decode(step, exact)` gives its pixels by row, column
    and channel (grey or RGB, then any alpha), and the factor, a divisor of `step`, by which they
    are already reduced. They still need turning by the EXIF `orientation`. `coding` names how the
    file rounds its colours, and `taken` is its EXIF DateTimeOriginal.
    """

    size: tuple[int, int]
    decode: Callable[[int, bool], tuple[np.ndarray, int]]
    space: ColourSpace
    orientation: int = 1
    coding: str = "lossless"
    taken: str = ""


def open_image(file: BinaryIO) -> ImageFile:
    """Read a file's headers. Its format is told from its contents."""
    if Path(file.name).suffix.lower() in RAW_SUFFIXES:
        _refuse_raw()
    signature = file.read(4)
    file.seek(0)
    if signature in _TIFF_SIGNATURES:
        return _open_tiff(file)
    if pillow_heif.is_supported(file):
        return _open_heic(file)
    image = Image.open(file, formats=["JPEG", "PNG"])
    return _open_png(image, file) if image.format == "PNG" else _open_jpeg(image, file)


def _open_jpeg(image: Any, file: BinaryIO) -> ImageFile:
    width, height = image.size

    def decode(step: int, exact: bool) -> tuple[np.ndarray, int]:
        size = width // step, height // step
        drafted = image.draft("RGB", size)  # the decoder can do some of the reducing
        done = round(width / drafted[1][2]) if drafted else 1
        if exact and jpeg.is_ycbcr(image):
            pixels = jpeg.decode(_all_bytes(file), size, image)
        else:
            pixels = _pillow_pixels(image)
        return pixels[: height // done, : width // done], done

    exif = image.getexif()
    return ImageFile(
        size=image.size,
        decode=decode,
        space=ColourSpace.of_profile(image.info.get("icc_profile")),
        orientation=exif.get(ExifTags.Base.Orientation, 1),
        coding=f"JPEG {[table[0] for table in image.quantization.values()]}",
        taken=_taken(exif),
    )


def _open_png(image: Any, file: BinaryIO) -> ImageFile:
    is_deep = ";16" in str(image.tile[0].args)

    def decode(step: int, exact: bool) -> tuple[np.ndarray, int]:
        if not is_deep:
            return _pillow_pixels(image), 1
        pixels = cv2.imdecode(np.frombuffer(_all_bytes(file), np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ValueError("its pixels are damaged")
        if pixels.ndim == 3:
            pixels[..., [0, 2]] = pixels[..., [2, 0]]  # OpenCV puts blue first
        return pixels, 1

    chunks = _png_chunks(file, wanted=(b"eXIf", b"cICP"))
    if b"eXIf" in chunks:
        image.info["exif"] = chunks[b"eXIf"]
    exif = Image.Image.getexif(image)  # the PNG reader's own method would decode every pixel
    if b"cICP" in chunks:
        space = ColourSpace.of_codes(primaries=chunks[b"cICP"][0], transfer=chunks[b"cICP"][1])
    elif image.info.get("icc_profile") or "srgb" in image.info:
        space = ColourSpace.of_profile(image.info.get("icc_profile"))
    else:
        space = ColourSpace.of_png_chunks(image.info.get("gamma"), image.info.get("chromaticity"))
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return ImageFile(image.size, decode, space, orientation, taken=_taken(exif))


def _png_chunks(file: BinaryIO, wanted: tuple[bytes, ...]) -> dict[bytes, bytes]:
    """The named chunks, even after the pixels. Each has a length, a name, data and a checksum."""
    found = {}
    file.seek(_PNG_SIGNATURE_BYTES)
    while len(header := file.read(8)) == 8:
        length, name = struct.unpack(">I4s", header)
        following = file.tell() + length + 4
        if name in wanted:
            found[name] = file.read(length)
        file.seek(following)
    return found


def _open_heic(file: BinaryIO) -> ImageFile:
    image = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    space = ColourSpace.of_profile(image.info.get("icc_profile"))
    if codes := image.info.get("nclx_profile"):
        named = ColourSpace.of_codes(codes["color_primaries"], codes["transfer_characteristics"])
        space = space if space.profile else named
    exif = Image.Exif()
    exif.load(image.info.get("exif") or b"")

    def decode(step: int, exact: bool) -> tuple[np.ndarray, int]:
        return np.asarray(image), 1  # libheif turns it upright

    return ImageFile(image.size, decode, space, coding="HEIC", taken=_taken(exif))


def _open_tiff(file: BinaryIO) -> ImageFile:
    page: Any = tifffile.TiffFile(file).pages.first
    # A raw file's first page is a preview. The sensor's data are in a page under it.
    photometrics = {page.photometric, *(under.photometric for under in page.pages or ())}
    is_canon_raw = _all_bytes(file, 10).endswith(b"CR")
    if page.is_dng or is_canon_raw or photometrics & {PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW}:
        _refuse_raw()
    if page.is_reduced:
        raise UnsupportedEncoding("starts with a thumbnail; export the full photo as TIFF or JPEG")
    if page.sampleformat != SAMPLEFORMAT.UINT or np.max(page.bitspersample) > 16:
        raise UnsupportedEncoding(
            "has signed, floating-point or 32-bit pixels; export it with 8 or 16 bits"
        )
    is_deep = np.max(page.bitspersample) > 8

    def decode(step: int, exact: bool) -> tuple[np.ndarray, int]:
        if is_deep:
            return _deep_tiff_pixels(page), 1
        return _pillow_pixels(Image.open(file, formats=["TIFF"])), 1  # Pillow turns it upright

    return ImageFile(
        size=(page.imagewidth, page.imagelength),
        decode=decode,
        space=ColourSpace.of_profile(page.iccprofile),
        orientation=page.tags.valueof("Orientation", 1) if is_deep else 1,
        taken=str(page.tags.valueof("ExifTag", {}).get("DateTimeOriginal", "")),
    )


def _deep_tiff_pixels(page: Any) -> np.ndarray:
    n_colours = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.MINISWHITE: 1}
    if page.photometric not in n_colours:
        _refuse_mode(PHOTOMETRIC(page.photometric).name)
    # tifffile's axes are: separate planes, depth, rows, columns, interleaved samples.
    planes = page.asarray(squeeze=False)[:, 0]
    pixels = np.concatenate(list(planes), axis=2) if len(planes) > 1 else planes[0]
    top = np.iinfo(np.uint16).max
    if page.bitspersample < 16:
        pixels = np.rint(pixels * np.float32(top / (2**page.bitspersample - 1))).astype(np.uint16)
    colours = pixels[..., : n_colours[page.photometric]]
    alpha = pixels[..., colours.shape[2] :][..., :1]
    if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):  # the colours are multiplied by it
        colours[:] = np.rint(colours * (np.float32(top) / np.maximum(alpha, 1))).clip(max=top)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colours[:] = top - colours
    if page.extrasamples[:1] == (EXTRASAMPLE.UNSPECIFIED,):  # a scanner's infrared, say
        return colours
    return pixels[..., : colours.shape[2] + 1]


def _pillow_pixels(image: Image.Image) -> np.ndarray:
    if image.mode in ("CMYK", "LAB"):
        _refuse_mode(image.mode)
    is_plain = image.mode == "RGB" and not image.has_transparency_data
    return np.asarray(image if is_plain else image.convert("RGBA"))


def _taken(exif: Image.Exif) -> str:
    return str(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, ""))


def _all_bytes(file: BinaryIO, most: int = -1) -> bytes:
    file.seek(0)
    return file.read(most)


def _refuse_raw() -> NoReturn:
    raise UnsupportedEncoding(
        "is a camera raw file; develop every photo with the same settings, and export them as "
        "16-bit TIFF"
    )


def _refuse_mode(mode: str) -> NoReturn:
    raise UnsupportedEncoding(f"has {mode} pixels; export it as RGB")
