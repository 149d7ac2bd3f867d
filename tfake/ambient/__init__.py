"""Face temperatures that hold across rooms: normalization, similarity and recognition.

It follows the chapter *Normalization of Infrared Facial Images under Variant Ambient
Temperatures*, whose equations are cited as E1 to E14. Faces are (N, H, W) arrays, with NaN or 0
where a pixel is not of the face.
"""

from tfake.ambient.alignment import align
from tfake.ambient.block_pca import BlockPCA
from tfake.ambient.catalogue import load
from tfake.ambient.features import Features
from tfake.ambient.perfusion import blood_perfusion
from tfake.ambient.recognition import Recognizer
from tfake.ambient.regression import BlockRegression
from tfake.ambient.shifts import ConstantOffset, Maximin, maximin
from tfake.ambient.similarity import block_ncc, ncc

__all__ = [
    "BlockPCA",
    "BlockRegression",
    "ConstantOffset",
    "Features",
    "Maximin",
    "Recognizer",
    "align",
    "block_ncc",
    "blood_perfusion",
    "load",
    "maximin",
    "ncc",
]
