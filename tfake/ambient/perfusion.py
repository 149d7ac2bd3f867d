"""The blood-perfusion transform (E14)."""

from typing import Any

import numpy as np
from scipy.constants import Stefan_Boltzmann, zero_Celsius

from dataset_curation.errors import UserError
from tfake.ambient.arrays import as_ambient, as_celsius, face_pixels, is_one_face


def blood_perfusion(
    celsius: Any,
    ambient: Any,
    *,
    core: float = 39.0,
    emissivity: float = 0.98,
    exchange: float = 0.8,
    heat_capacity: float = 3780.0,
    min_gap: float = 0.5,
) -> np.ndarray:
    """The blood flow, in kg per square metre and second, that would supply what skin radiates.

    It takes faces as `maximin` does, and all temperatures in Celsius. The chapter gives no
    constants, and `emissivity`, `exchange` and `heat_capacity` only scale the result. The formula
    has a pole at `core`, so warmer skin counts as `min_gap` below it. The default core is high, to
    keep a healthy face clear of that. Pixels outside the face become NaN.
    """
    if not min(emissivity, exchange, heat_capacity, min_gap) > 0 or not 30 <= core <= 45:
        raise UserError("the constants must be above 0, and the core from 30 to 45 °C")
    values = np.asarray(celsius)
    faces = as_celsius(values[None] if is_one_face(values, ambient) else values)
    room = as_ambient(ambient, len(faces))[:, None, None] + zero_Celsius
    skin = np.minimum(faces, core - min_gap).astype(float)
    radiated = emissivity * Stefan_Boltzmann * ((skin + zero_Celsius) ** 4 - room**4)
    flow = radiated / (exchange * heat_capacity * (core - skin))
    return np.where(face_pixels(faces), flow, np.nan).reshape(values.shape)
