"""The T-FAKE authors' released `70.pt` and `478.pt`, read without running pickled code."""

from pathlib import Path

from dataset_curation.errors import UserError
from dataset_curation.faces.layouts import FACESYNTHETICS_TERMS
from tfake.models.landmarks import LandmarkerDescription, LandmarkNetwork, LandmarkShape
from thermalgen.models.storage import assign_weights, read_state

SUFFIXES = (".pt", ".pth")
_PARTS = {"feature_network": "backbone", "fc": "head"}
# Their backbone may have kept ImageNet's classifier, which nothing reads.
_UNUSED = "backbone.classifier."


def load_published(path: Path) -> LandmarkNetwork:
    tensors = {}
    for name, tensor in read_state(path).items():
        part, _, rest = name.removeprefix("module.").partition(".")
        ours = f"{_PARTS.get(part, part)}.{rest}"
        if not ours.startswith(_UNUSED):
            tensors[ours] = tensor
    if "head.bias" not in tensors:
        raise UserError(f"{path} is not a landmarker of T-FAKE's: it has no fc.bias")
    points = max(len(tensors["head.bias"]) // 3, 2)
    description = LandmarkerDescription(
        # As their package runs it: on gray, with the frame stretched and not each window.
        shape=LandmarkShape(backbone="mobilenetv2_100", points=points, colour=False),
        stretch_windows=False,
        terms=["T-FAKE's weights are for non-commercial use.", FACESYNTHETICS_TERMS],
    )
    network = LandmarkNetwork(description)
    assign_weights(network, tensors, path)
    return network.eval().requires_grad_(False)
