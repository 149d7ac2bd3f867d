"""Pictures that put inputs, truth and predictions side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

# A caption, and images by column: (H, W, 3) uint8, or (1 or 3, H, W) in [0, 1].
Row = tuple[str, Mapping[str, Tensor]]

_CELL, _GAP, _TEXT = 160, 4, 18


def draw_sheet(rows: Sequence[Row]) -> Image.Image:
    columns = list(dict.fromkeys(column for _, images in rows for column in images))
    side = max(_CELL, *(image.shape[1] for _, images in rows for image in images.values()))
    across, down = side + _GAP, side + _TEXT
    sheet = Image.new(
        "RGB", (len(columns) * across + _GAP, len(rows) * down + _TEXT + _GAP), "white"
    )
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for x, column in enumerate(columns):
        pen.text((_GAP + x * across + side / 2, 2), column, "black", font, anchor="ma")
    for y, (caption, images) in enumerate(rows):
        top = _TEXT + y * down
        pen.text((_GAP, top + 2), caption, "dimgray", font)
        for column, image in images.items():
            cell = _picture(image).resize((side, side), Image.Resampling.NEAREST)
            sheet.paste(cell, (_GAP + columns.index(column) * across, top + _TEXT))
    return sheet


def _picture(image: Tensor) -> Image.Image:
    if image.is_floating_point():
        image = (image.movedim(0, 2).squeeze(2).float().nan_to_num().clamp(0, 1) * 255).round()
    return Image.fromarray(image.cpu().numpy().astype(np.uint8))
