"""Images that every provider accepts: recognised by content, decoded in full, and small enough."""

import base64
import io
import re
from typing import TYPE_CHECKING

from omk_agent_core.messages import Image
from omk_agent_core.records import Record
from omk_agent_core.tools import ToolError

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_SIGNATURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP", re.DOTALL)
_FIT_SIDE = 2000
_MAX_SIDE = 8000
_MAX_BYTES = 3_700_000
"""Under 5 MB as base64."""
_MAX_PIXELS = 80_000_000


class ImagePolicy(Record, frozen=True):
    auto_resize: bool = True
    block: bool = False


def is_image(start: bytes) -> bool:
    return bool(_SIGNATURE.match(start))


def load_image(data: bytes, shown: str, policy: ImagePolicy) -> tuple[str, Image | None]:
    """A line that describes the image, and the image itself unless images are blocked."""
    if policy.block:
        return f"{shown} is an image, and the user's settings keep images from the model.", None
    picture = _decode(data, shown)
    described = f"Image {shown}, {picture.width}x{picture.height}"
    side = _FIT_SIDE if policy.auto_resize else _MAX_SIDE
    too_large = max(picture.size) > side or len(data) > _MAX_BYTES
    if too_large and not policy.auto_resize:
        raise ToolError(f"{described}, is over the providers' limits and resizing is off.")
    kind = picture.format or ""
    if too_large or getattr(picture, "is_animated", False):
        picture, kind, data = _reduce(picture)
        described += f", shown as a still of {picture.width}x{picture.height}"
    return f"{described}.", Image(base64.b64encode(data).decode(), f"image/{kind.lower()}")


def _decode(data: bytes, shown: str) -> "Picture":
    from PIL import Image as Pillow

    try:
        picture = Pillow.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
        if picture.width * picture.height > _MAX_PIXELS:
            raise ToolError(f"{shown} is {picture.width}x{picture.height}, too large to decode.")
        picture.load()
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError) as error:
        raise ToolError(f"{shown} is a damaged or oversized image: {error}") from error
    return picture


def _reduce(original: "Picture") -> tuple["Picture", str, bytes]:
    from PIL import ImageOps

    picture = ImageOps.exif_transpose(original)
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    kinds = ("JPEG",) if original.format in ("JPEG", "MPO") else ("PNG", "JPEG")
    side = _FIT_SIDE
    while True:
        picture.thumbnail((side, side))
        for kind in kinds:
            encoded = io.BytesIO()
            (picture if kind == "PNG" else picture.convert("RGB")).save(encoded, kind, quality=85)
            if encoded.tell() <= _MAX_BYTES:
                return picture, kind, encoded.getvalue()
        side = side * 3 // 4
