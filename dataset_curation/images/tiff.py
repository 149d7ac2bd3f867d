"""Thermal TIFFs, through GDAL, which reads every number type, byte order and compression."""

import io
import warnings

import numpy as np
from PIL import ExifTags, Image

from dataset_curation.errors import UserError
from dataset_curation.images.files import MAX_PIXELS
from dataset_curation.images.geometry import upright

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def decode_tiff(content: bytes) -> np.ndarray:
    """(H, W) or (H, W, 3), upright, with NaN where the file declares that it has no data."""
    import rasterio
    from rasterio.enums import ColorInterp

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.MemoryFile(content) as file,
            file.open(driver="GTiff") as tiff,
        ):
            if tiff.width * tiff.height > MAX_PIXELS:
                raise UserError(f"has more than {MAX_PIXELS:,} pixels: curate it as an orthomosaic")
            if len(tiff.subdatasets) > 1:
                raise UserError(f"holds {len(tiff.subdatasets)} frames: save each by itself")
            if tiff.count > 4 or (tiff.count == 2 and tiff.colorinterp[1] != ColorInterp.alpha):
                raise UserError(f"has {tiff.count} bands: save the thermal one by itself")
            values = tiff.read(1) if tiff.count < 3 else np.moveaxis(tiff.read((1, 2, 3)), 0, 2)
            if tiff.colorinterp[0] == ColorInterp.palette:
                palette = [colour[:3] for _, colour in sorted(tiff.colormap(1).items())]
                values = np.array(palette, np.uint8)[values]
            if values.dtype != np.uint8 and not (valid := tiff.dataset_mask() > 0).all():
                values = values.astype(np.float32)
                values[~valid] = np.nan
    except rasterio.errors.RasterioError:
        raise UserError("is damaged or cut short") from None
    return _upright(values, content)


def _upright(values: np.ndarray, content: bytes) -> np.ndarray:
    """GDAL ignores the orientation tag, which the RGB reader obeys."""
    tags = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            tags.load_from_fp(io.BytesIO(content))
            orientation = tags.get(ExifTags.Base.Orientation, 1)
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"is damaged: {error}") from None
    return upright(values, orientation)
