"""The names and config with which ThermalGen's authors publish their models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dataset_curation.errors import UserError
from dataset_curation.schema import read_json
from thermalgen.models.codec import Codec, CodecDescription
from thermalgen.models.generator import Generator
from thermalgen.models.lightning import holds_vae
from thermalgen.models.sit import SiT, SiTShape
from thermalgen.models.storage import assign_weights
from thermalgen.models.styles import StyleSlot
from thermalgen.models.vae import VaeShape, assemble_vae

# The rows of their 1,001 embeddings that were trained.
STYLES = {
    "boson-night": 0,
    "bosonplus-day": 1,
    "bosonplus-night": 2,
    "dji-day": 3,
    "caltech": 4,
    "llvip": 5,
    "nii-cu": 6,
    "m3fd": 7,
    "freiburg-day": 8,
    "freiburg-night": 9,
    "msrs": 10,
    "kaist": 14,
    "smod-day": 18,
    "smod-night": 19,
    "flir": 21,
    "aviid": 22,
}
_EMBEDDINGS = 1001
_SIZE = 256
# The best scales of the paper's Table 5.
_GUIDANCE = {"boson-night": 8.0, "flir": 4.0}
# The first four styles are maps, whose tiles of 512 m were shrunk to 256 px.
_MAP_RESOLUTION = 2.0

# Parts of their tensor names and ours, replaced in this order.
_NAMES = {
    "x_embedder.proj": "thermal_in",
    "x_RGB_embedder.proj": "rgb_in",
    "t_embedder.mlp": "time_in",
    "y_embedder.embedding_table": "styles",
    "final_layer.adaLN_modulation.1": "out_modulation",
    "final_layer.linear": "out",
    "adaLN_modulation.1": "modulation",
    "cross_attn.qkv_RGB": "cross_q",
    "cross_attn.qkv": "cross_kv",
    "cross_attn.proj": "cross_out",
    "attn.qkv": "qkv",
    "attn.proj": "attention_out",
    "mlp.fc1": "mlp_in",
    "mlp.fc2": "mlp_out",
}

# Options of their code that change the maths without changing a tensor: the one value of
# each that their released models use.
_OPTIONS = {
    "replace_RGB": False,
    "first_cross": False,
    "injection_position": "q",
    "path_type": "Linear",
    "prediction": "velocity",
}


def is_published(folder: Path) -> bool:
    path = folder / "config.json"
    return path.exists() and "model_config" in read_json(path)


def from_published(
    config: Mapping[str, Any], tensors: Mapping[str, Tensor], source: Path
) -> Generator:
    if holds_vae(tensors):
        raise UserError(f"{source} is a VAE, not a generator")
    try:
        return _convert(config, tensors, source)
    except KeyError as error:
        raise UserError(f"{source}: unknown or missing {error} in the model's config") from None


def _convert(config: Mapping[str, Any], tensors: Mapping[str, Tensor], source: Path) -> Generator:
    options = {**config["injection_args"], **config["transport_config"]}
    for key, supported in _OPTIONS.items():
        if options.get(key, supported) != supported:
            raise UserError(f"{source}: {key} is {options[key]}, and only {supported} is supported")

    def part(prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}

    thermal = Codec(
        CodecDescription(scale=config["thermal_normalizer"]),
        1,
        assemble_vae(config["vae_config"], part("thermal_vae."), source),
    )
    rgb = Codec(
        CodecDescription(scale=config["RGB_normalizer"]),
        3,
        assemble_vae(VaeShape().config(3), part("RGB_vae."), source),
    )
    conditioning = {"concat": "tokens", "cross": "cross_attention"}[options["injection_method"]]
    shape = {"size": config["arch"], "patch": config["patch_size"], "conditioning": conditioning}
    with torch.device("meta"):
        sit = SiT(SiTShape.parse(shape, source), thermal.channels, rgb.channels, _EMBEDDINGS)
    theirs = part("ema.") or part("model.")
    assign_weights(sit, {_our_name(name): tensor for name, tensor in theirs.items()}, source)
    guidance = config.get("cfg_scale", 1.0)
    styles = {
        name: StyleSlot(
            index=index,
            guidance=_GUIDANCE.get(name, guidance),
            resolution=_MAP_RESOLUTION if index < 4 else None,
        )
        for name, index in STYLES.items()
    }
    return Generator(sit, thermal, rgb, styles, _SIZE)


def _our_name(name: str) -> str:
    for theirs, ours in _NAMES.items():
        name = name.replace(theirs, ours)
    return name
