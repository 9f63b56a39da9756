"""Rows of small images, one row for each budget."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from blunt._types import Floats
from blunt.tables.atomic import replacing

_CELL, _SPACE, _GROUP_SPACE = 56, 6, 24
_LEFT, _TOP = 130, 36


def save_strips(path: Path, strips: dict[str, Floats], groups: list[str]) -> None:
    """Draw each titled stack of images (ink from 0 to 1) as a row, in equal, titled groups."""
    count = len(next(iter(strips.values())))
    in_group, pitch = count // len(groups), _CELL + _SPACE
    lefts = [_LEFT + k * pitch + k // in_group * _GROUP_SPACE for k in range(count)]
    page = Image.new("L", (lefts[-1] + pitch + _SPACE, _TOP + len(strips) * pitch + _SPACE), 255)
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    for group, left in zip(groups, lefts[::in_group], strict=True):
        pen.text((left, 10), group, fill=0, font=font)
    for row, (title, images) in enumerate(strips.items()):
        top = _TOP + row * pitch
        pen.multiline_text((12, top + 8), title, fill=0, font=font)
        for left, ink in zip(lefts, images, strict=True):
            cell = Image.fromarray(np.rint(240 * (1 - ink)).astype(np.uint8))
            page.paste(cell.resize((_CELL, _CELL), Image.Resampling.NEAREST), (left, top))
    with replacing(path) as file:
        page.save(file, format="PNG")
