"""Still images: finding, reading and writing files."""

import itertools
import struct
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.files import replacing
from mmdn_rt.core.geometry import Array
from mmdn_rt.core.upright import BitDepth, Orientation

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

IMAGE_SUFFIXES = frozenset(
    {".jfi", ".jfif", ".jif", ".jpe", ".jpeg", ".jpg", ".mpo", ".pjp", ".pjpeg", ".j2k", ".jp2", ".jpf", ".jpx"}
    | {".apng", ".avif", ".avifs", ".bmp", ".dib", ".gif", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".qoi", ".tga"}
    | {".tif", ".tiff", ".webp"}
)
LONGEST_SIDE, MOST_PIXELS = 16384, 128_000_000
# Pillow knows more, and for one of them it would start Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "TIFF", "JPEG2000", "QOI", "DIB", "TGA")
_NEW_SUBFILE_TYPE, _SUBFILE_TYPE, _BITS_PER_SAMPLE, _ORIENTATION = 254, 255, 258, 274


class NotAnImageError(InputError):
    """The file is in none of the picture formats, whatever its name says."""


class Header(NamedTuple):
    width: int  # once upright
    height: int
    orientation: Orientation


def check_size(width: int, height: int, what: str) -> None:
    if max(width, height) > LONGEST_SIDE or width * height > MOST_PIXELS:
        raise InputError(
            f"{what} is {width}x{height}; the limit is {LONGEST_SIDE} pixels a side and {MOST_PIXELS:,} in all."
        )


def list_images(folder: Path) -> list[Path]:
    """The images in a folder and below it, sorted. Hidden files, such as macOS's `._` ones, are left out."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith("."))


@contextmanager
def _opened(path: str | Path) -> Iterator["ImageFile"]:
    """The file with its header read. What goes wrong in the block is the file's fault, and is reported so."""
    from PIL import Image, UnidentifiedImageError  # slow to import, and video needs none of it

    try:
        with warnings.catch_warnings(action="ignore"):  # it warns below our limit
            picture = Image.open(path, formats=_FORMATS)
        with picture:
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is past the limit of {MOST_PIXELS:,} pixels.") from error
    except UnidentifiedImageError as error:
        raise NotAnImageError(f"Cannot read {path}: it is not an image of a known kind, or it is damaged.") from error
    except Exception as error:  # Pillow's decoders raise all kinds
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"
        raise InputError(f"Cannot read {path}: {cause}.") from error


def _frame_numbers(picture: "ImageFile") -> Sequence[int]:
    """The frames that a viewer shows. Previews, depth maps and an animation's poster are not among them."""
    if picture.format not in ("AVIF", "GIF", "PNG", "TIFF", "WEBP"):
        return [0]
    numbers = range(bool(picture.info.get("default_image")), getattr(picture, "n_frames", 1))
    if picture.format != "TIFF":
        return numbers
    pages = []
    for number in numbers:
        picture.seek(number)
        tags = picture.getexif()
        if not tags.get(_NEW_SUBFILE_TYPE, 0) & 0b101 and tags.get(_SUBFILE_TYPE) != 2:  # reduced copies and masks
            pages.append(number)
    return pages or [0]


def _go_to_first(picture: "ImageFile") -> None:
    if picture.format == "TIFF":  # its thumbnail may come first
        picture.seek(_frame_numbers(picture)[0])


def _orientation(picture: "ImageFile") -> Orientation:
    from PIL import Image

    # Viewers ignore XMP's copy of the tag, which editors leave stale.
    picture.info.pop("xmp", None)
    picture.info.pop("XML:com.adobe.xmp", None)
    try:
        return Orientation.of_exif(Image.Image.getexif(picture).get(_ORIENTATION))  # PNG's own would decode the pixels
    except (SyntaxError, ValueError, struct.error):  # a broken tag does not spoil the picture
        return Orientation()


def _is_deep_colour(picture: "ImageFile") -> bool:
    if picture.mode not in ("RGB", "RGBA") or picture.format not in ("PNG", "PPM", "TIFF"):
        return False
    if picture.format == "TIFF":
        return np.max(picture.getexif().get(_BITS_PER_SAMPLE, 8)) == 16
    return not getattr(picture, "is_animated", False) and any(
        ";16" in str(tile.args) or tile.args == ("RGB", 65535) for tile in picture.tile
    )


def _pixels(picture: "ImageFile", path: str | Path, depth: BitDepth) -> Array:
    """The current frame, as upright BGR."""
    check_size(*picture.size, str(path))
    # Both decoders turn a TIFF themselves.
    orientation = Orientation() if picture.format == "TIFF" else _orientation(picture)
    if picture.format == "BMP" or _is_deep_colour(picture):
        # OpenCV takes half the time on the first, and Pillow drops the low byte of the second.
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        page = picture.tell()
        decoded, pages = cv2.imdecodemulti(np.memmap(path, mode="r"), flags, range=(page, page + 1))
        if not decoded:
            raise InputError(f"Cannot read {path}: it is truncated or damaged.")
        return orientation.apply(depth.to_uint8(pages[0]))
    is_grey = picture.mode in ("L", "F") or picture.mode.startswith("I")
    samples = np.asarray(picture if is_grey or picture.mode == "RGB" else picture.convert("RGBA"))
    return orientation.apply(
        cv2.cvtColor(depth.to_uint8(samples), cv2.COLOR_GRAY2BGR if is_grey else cv2.COLOR_RGB2BGR)
    )


def read_header(path: str | Path) -> Header:
    with _opened(path) as picture:
        _go_to_first(picture)
        orientation, (width, height) = _orientation(picture), picture.size
        if orientation.transpose and picture.format != "TIFF":  # whose size Pillow has turned already
            width, height = height, width
        return Header(width, height, orientation)


def image_size(path: str | Path) -> tuple[int, int]:
    """The width and height of what `read_image` gives, without decoding it."""
    return read_header(path)[:2]


def frame_count(path: str | Path) -> int:
    """How many frames or pages a picture file shows: 1 for a still."""
    with _opened(path) as picture:
        return len(_frame_numbers(picture))


def is_still(path: Path) -> bool:
    """Whether a file is one picture, for `read_image`, or else something for `read_video`."""
    try:
        return path.suffix.lower() in IMAGE_SUFFIXES and frame_count(path) == 1
    except InputError:  # whichever reader gets it will say why; and many a .gif from the web is an MP4
        return path.suffix.lower() != ".gif"


def read_image(path: str | Path) -> Array:
    """A picture as (H, W, 3) uint8 BGR, upright as a viewer shows it. Of an animation, the first frame."""
    with _opened(path) as picture:
        _go_to_first(picture)
        return _pixels(picture, path, BitDepth())


def read_frames(path: str | Path) -> Generator[tuple[Array, float | None]]:
    """Each frame or page of a picture file, with the seconds that it is shown for, if the file says."""
    depth = BitDepth()
    with _opened(path) as picture:
        # Counting a GIF's frames reads all of it, and a damaged end would cost the frames before it.
        for number in itertools.count() if picture.format == "GIF" else _frame_numbers(picture):
            try:
                picture.seek(number)
            except EOFError:
                if picture.format != "GIF":
                    raise
                return
            image = _pixels(picture, path, depth)
            milliseconds = picture.info.get("duration", 0 if picture.format == "GIF" else None)
            yield image, None if milliseconds is None else milliseconds / 1000


def write_image(path: Path, image: Array, webp_quality: int | None = None) -> None:
    settings = [] if webp_quality is None else [cv2.IMWRITE_WEBP_QUALITY, webp_quality]
    with replacing(path) as scratch:
        scratch.write_bytes(cv2.imencode(path.suffix, image, settings)[1].tobytes())


def contact_sheet(cells: Sequence[Array], columns: int) -> Array:
    """Images of one size, side by side in rows."""
    padded = [*cells, *[np.zeros_like(cells[0])] * (-len(cells) % columns)]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])
