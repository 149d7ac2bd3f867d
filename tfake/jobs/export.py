"""A landmark network as an ONNX file."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from dataset_curation.errors import UserError
from dataset_curation.files import write_atomically
from tfake.models.landmarks import LandmarkNetwork


class _Graph(nn.Module):
    def __init__(self, network: LandmarkNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.locate(windows)


def export_onnx(network: LandmarkNetwork, path: Path) -> None:
    """From `windows` (B, 3, size, size) in [0, 1] to `points` and `variances`, as `locate` gives
    them. The model's description, with its threshold, is the metadata entry `thermalgen`."""
    if not find_spec("onnxscript"):
        raise UserError("ONNX is not installed: install thermalgen's `onnx` extra")
    if path.suffix.lower() != ".onnx":
        raise UserError(f"{path} must end in .onnx")
    example = torch.rand(2, 3, *[network.description.size] * 2, device=network.device)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(network).eval(),
            (example,),
            input_names=["windows"],
            output_names=["points", "variances"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
    assert program is not None
    # The exporter notes on each node the source files that made it, with this machine's paths.
    for node in program.model.graph:
        node.metadata_props.clear()
    program.model.metadata_props["thermalgen"] = network.description.model_dump_json()
    write_atomically(path, program.model_proto.SerializeToString())
