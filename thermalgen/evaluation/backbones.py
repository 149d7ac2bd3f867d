"""The pretrained networks behind LPIPS and the distribution metrics.

A metric is computed with its own network's real weights or not at all.
"""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional as F

from dataset_curation.errors import UserError
from dataset_curation.files import sha256_of
from thermalgen.models.perceptual import VGG16, lpips_from
from thermalgen.models.storage import find_model, read_state

PLAIN = ("psnr", "ssim", "hot")
BACKBONE_OF = {
    "lpips": "alexnet",
    "fid": "inception",
    "kid": "inception",
    "lpips_vgg": "vgg16",
    "fd_dinov2": "dinov2",
    "kd_dinov2": "dinov2",
}
_PAPERS = ("lpips", "fid", "kid")
_HUB = {"vgg16": VGG16, "dinov2": "facebook/dinov2-small"}
_MIN_LPIPS_SIZE = 32


@dataclass
class Backbones:
    """`distances` compare two images, by metric. `extractors` give features, by backbone.

    Both take (B, 1, H, W) in [0, 1]. `absent` says why a metric is not computed.
    """

    metrics: list[str] = field(default_factory=list)
    distances: dict[str, Callable[[Tensor, Tensor], Tensor]] = field(default_factory=dict)
    extractors: dict[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


def choose_metrics(names: Sequence[str]) -> list[str]:
    for name in names:
        if name not in (*PLAIN, *BACKBONE_OF, "all"):
            raise UserError(f"unknown metric '{name}'; known: {', '.join([*PLAIN, *BACKBONE_OF])}")
    return [name for name in BACKBONE_OF if {name, "all"} & {*names}]


def load_backbones(
    names: Sequence[str], files: Mapping[str, Path], size: int, device: torch.device
) -> Backbones:
    """Metrics that are named have their weights downloaded. With none named, the paper's are
    computed if their weights are at hand, and so are those whose `files` are given."""
    for backbone, path in files.items():
        if backbone not in BACKBONE_OF.values():
            known = ", ".join(dict.fromkeys(BACKBONE_OF.values()))
            raise UserError(f"unknown backbone '{backbone}'; known: {known}")
        if not path.exists():
            raise UserError(f"no weights {path}")
    default = [name for name in BACKBONE_OF if name in _PAPERS or BACKBONE_OF[name] in files]
    found, failures = Backbones(), dict[str, str]()
    for metric in choose_metrics(names) if names else default:
        backbone = BACKBONE_OF[metric]
        if metric.startswith("lpips") and size < _MIN_LPIPS_SIZE:
            failures[backbone] = f"it needs a size of {_MIN_LPIPS_SIZE} or more"
        if backbone not in found.hashes and backbone not in failures:
            try:
                path = files.get(backbone) or _usual_weights(backbone, download=bool(names))
            except UserError as error:
                failures[backbone] = f"{error}, or give --weights {backbone} FILE"
            else:
                _load(found, metric, path, device)
        if backbone in failures:
            found.absent[metric] = failures[backbone]
        else:
            found.metrics.append(metric)
    return found


def _usual_weights(backbone: str, download: bool) -> Path:
    if backbone in _HUB:
        try:
            return find_model(_HUB[backbone])
        except UserError as error:
            raise UserError(f"{error}; try again online") from None
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3
    from torchvision.models import AlexNet_Weights

    url = URL_INCEPTION_V3 if backbone == "inception" else AlexNet_Weights.IMAGENET1K_V1.url
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        if not download:
            raise UserError(
                f"{backbone}'s weights are not here. Name it in --metrics to download them"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            # Both files' names end in the start of their SHA-256.
            torch.hub.download_url_to_file(url, str(path), path.stem.rpartition("-")[2])
        except (OSError, RuntimeError) as error:
            raise UserError(f"the download failed ({error}). Fetch {url} to {path}") from None
    return path


def _load(found: Backbones, metric: str, path: Path, device: torch.device) -> None:
    backbone = BACKBONE_OF[metric]
    file = path / "model.safetensors" if path.is_dir() else path
    if backbone == "dinov2":
        found.extractors[backbone] = _dinov2(file.parent, device)
    elif backbone == "inception":
        found.extractors[backbone] = _inception(read_state(file), file, device)
    else:
        network = lpips_from("alex" if backbone == "alexnet" else "vgg", read_state(file), file).to(
            device
        )
        found.distances[metric] = lambda a, b: network(
            a.to(device), b.to(device), normalize=True
        ).flatten()
    found.hashes[backbone] = sha256_of(file)[:12]


def _inception(state: dict[str, Tensor], source: Path, device: torch.device) -> Callable:
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    # It would unpickle a file without restriction, so it gets one that was written here.
    with tempfile.NamedTemporaryFile() as plain:
        torch.save(state, plain.name)
        try:
            network = FeatureExtractorInceptionV3("inception", ["2048"], plain.name).to(device)
        except RuntimeError:
            raise UserError(f"{source} is not torch-fidelity's Inception network") from None
    # Truncated to 8 bits, as the paper's evaluation does.
    return lambda images: network((images.to(device) * 255).byte().expand(-1, 3, -1, -1))[0]


def _dinov2(folder: Path, device: torch.device) -> Callable:
    from transformers import Dinov2Model

    # Its own loader knows the older names of the layers, but would leave missing ones random.
    loader: Any = Dinov2Model.from_pretrained
    try:
        network, found = loader(folder, use_safetensors=True, output_loading_info=True)
    except (OSError, RuntimeError, ValueError, SafetensorError) as error:
        raise UserError(f"cannot load DINOv2 from {folder}: {error}") from None
    if found["missing_keys"]:
        raise UserError(f"{folder} does not hold a whole DINOv2")
    network.eval().to(device)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device)

    def features(images: Tensor) -> Tensor:
        resized = F.interpolate(images.to(device), (224, 224), mode="bicubic", antialias=True)
        return network((resized - mean[:, None, None]) / deviation[:, None, None]).pooler_output

    return features
