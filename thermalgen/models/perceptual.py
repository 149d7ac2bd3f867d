"""LPIPS, with its backbone's weights given as tensors."""

import warnings
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor, nn

from thermalgen.models.storage import assign_weights, find_model, read_tensors

VGG16 = "timm/vgg16.tv_in1k"


def load_lpips(backbone: str = VGG16) -> nn.Module:
    """LPIPS-VGG from a Hub id or folder."""
    path = find_model(backbone) / "model.safetensors"
    return lpips_from("vgg", read_tensors(path), path)


def lpips_from(net: str, tensors: Mapping[str, Tensor], source: Path) -> nn.Module:
    """A frozen distance between two batches in [-1, 1]. Gray broadcasts to three channels.

    `tensors` are named as in torchvision's `alexnet` or `vgg16`.
    """
    import lpips

    # `lpips` brings its own linear heads, but can fetch a backbone only as a pickle. It also
    # calls torchvision in a way that is deprecated.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        distance = lpips.LPIPS(net=net, pnet_rand=True, verbose=False)
    names = {"features." + name.partition(".")[2]: name for name in distance.net.state_dict()}
    assign_weights(distance.net, {names[k]: t for k, t in tensors.items() if k in names}, source)
    return distance.eval().requires_grad_(False)
