"""LPIPS on VGG16, with the backbone's weights from the Hub."""

import warnings

from torch import nn

from dataset_curation.errors import UserError
from thermalgen.models.storage import find_model, read_tensors

VGG16 = "timm/vgg16.tv_in1k"


def load_lpips(backbone: str = VGG16) -> nn.Module:
    """A frozen distance between two batches in [-1, 1]. Gray broadcasts to three channels."""
    import lpips

    path = find_model(backbone) / "model.safetensors"
    tensors = read_tensors(path)
    # `lpips` brings its own linear heads, but can fetch a backbone only as a pickle. It also
    # calls torchvision in a way that is deprecated.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        distance = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    names = {name: "features." + name.partition(".")[2] for name in distance.net.state_dict()}
    if not tensors.keys() >= set(names.values()):
        raise UserError(f"{path} does not hold a VGG16 like {VGG16}")
    distance.net.load_state_dict({ours: tensors[theirs] for ours, theirs in names.items()})
    return distance.eval().requires_grad_(False)
