"""The Scalable Interpolant Transformer, conditioned on RGB, time and style (section 3.2)."""

from typing import Any, Literal, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from dataset_curation.schema import Schema

# Depth, width and attention heads.
SIZES = {"S": (12, 384, 6), "B": (12, 768, 12), "L": (24, 1024, 16), "XL": (28, 1152, 16)}
_TIME_FEATURES = 256
# Up to here, a CPU's fused attention in bfloat16 takes several times as long as plain products.
_MOST_PLAIN_TOKENS = 256


class SiTShape(Schema):
    """`depth`, `width` and `heads` default to those of `size`.

    RGB enters as extra `tokens` (Eq. 6), as the queries of a `cross_attention` layer (Eq. 5),
    or as more `channels` of the thermal tokens, which halves the work. `rgb_stem` is the width of
    a few convolutions that RGB passes first, for when it comes as pixels and not from a VAE.
    """

    size: Literal["S", "B", "L", "XL"] = "L"
    depth: PositiveInt
    width: PositiveInt = Field(multiple_of=4)
    heads: PositiveInt
    patch: PositiveInt = 2
    conditioning: Literal["tokens", "cross_attention", "channels"] = "tokens"
    rgb_stem: PositiveInt | None = Field(None, multiple_of=2)

    @model_validator(mode="before")
    @classmethod
    def _fill_from_size(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        preset = SIZES.get(str(fields.get("size")), SIZES["L"])
        return dict(zip(("depth", "width", "heads"), preset, strict=True)) | fields

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide width {self.width}")
        return self


class SiT(nn.Module):
    """Predicts the flow's velocity. The last of the `styles` embeddings is unconditional."""

    def __init__(
        self,
        shape: SiTShape,
        channels: int,
        rgb_channels: int,
        styles: int,
        features: int = 0,
        max_guidance: float | None = None,
    ) -> None:
        super().__init__()
        self.shape, self._rgb_channels = shape, rgb_channels
        width, patch = shape.width, shape.patch
        self.thermal_in = nn.Conv2d(channels, width, patch, stride=patch)
        self.rgb_stem: nn.Module = nn.Identity()
        if shape.rgb_stem:
            self.rgb_stem, rgb_channels = _stem(rgb_channels, shape.rgb_stem), shape.rgb_stem
        self.rgb_in = nn.Conv2d(rgb_channels, width, patch, stride=patch)
        self.time_in = nn.Sequential(
            nn.Linear(_TIME_FEATURES, width), nn.SiLU(), nn.Linear(width, width)
        )
        self.styles = nn.Embedding(styles, width)
        # An image's embedding may follow the RGB's channels, and then adds to the style's.
        self.features_in = nn.Linear(features, width, bias=False) if features else None
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.depth))
        self.out_modulation = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, patch * patch * channels)
        self._initialize()
        self.jump_in: JumpEmbedding | None = None
        if max_guidance:
            self.learn_to_jump(max_guidance)

    def learn_to_jump(self, max_guidance: float) -> None:
        """Add what a distilled model needs. At first, unguided, it changes nothing."""
        self.jump_in = JumpEmbedding(self.shape.width, max_guidance)

    @property
    def unconditional(self) -> int:
        return self.styles.num_embeddings - 1

    def forward(self, thermal: Tensor, time: Tensor, style: Tensor, rgb: Tensor) -> Tensor:
        """Latents `thermal` and `rgb` are (B, C, H, W), with H and W multiples of the patch.

        `time` is (B,) in [0, 1]. `style` is (B,) indices, or (B, width) embeddings given outright.
        Returns the shape of `thermal`.
        """
        patch = self.shape.patch
        embedding = style if style.is_floating_point() else self.styles(style)
        if self.features_in is not None:
            embedding = embedding + self.features_in(rgb[:, self._rgb_channels :].mean((2, 3)))
            rgb = rgb[:, : self._rgb_channels]
        rows, columns = thermal.shape[2] // patch, thermal.shape[3] // patch
        position = position_code(rows, columns, self.shape.width, thermal.device)
        x = self.thermal_in(thermal).flatten(2).mT.contiguous() + position
        rgb = self.rgb_in(self.rgb_stem(rgb)).flatten(2).mT.contiguous()
        queries = None
        match self.shape.conditioning:
            case "channels":
                x = x + rgb
            case "tokens":
                x = torch.cat([x, rgb + position], dim=1)
            case "cross_attention":
                queries = _normalize(rgb + position)

        sine, cosine = _waves(time, _TIME_FEATURES // 2)
        condition = self.time_in(torch.cat([cosine, sine], dim=1)) + embedding
        condition = F.silu(condition)[:, None]
        for block in self.blocks:
            # Nothing reads the RGB tokens after the last block, so it does not update them.
            x = block(x, condition, queries, rows * columns if block is self.blocks[-1] else None)

        x = self.out(_modulate(x, *self.out_modulation(condition).chunk(2, dim=2)))
        x = x.unflatten(1, (rows, columns)).unflatten(3, (patch, patch, -1))
        return x.permute(0, 5, 1, 3, 2, 4).reshape(thermal.shape)

    def _initialize(self) -> None:
        """adaLN-Zero: every block starts as the identity, and the output as zero."""
        for name, parameter in self.named_parameters():
            if name.endswith("bias") or "modulation" in name or name.startswith("out."):
                nn.init.zeros_(parameter)
            elif name.startswith(("time_in", "styles", "features_in")):
                nn.init.normal_(parameter, std=0.02)
            elif not name.startswith("rgb_stem"):
                nn.init.xavier_uniform_(parameter.flatten(1))


class JumpEmbedding(nn.Module):
    """A style's embedding, told how long the step is and how strong the guidance."""

    def __init__(self, width: int, max_guidance: float) -> None:
        super().__init__()
        self.max_guidance = max_guidance
        self.hidden, self.out = nn.Linear(_TIME_FEATURES + width, width), nn.Linear(width, width)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, style: Tensor, plain: Tensor, length: Tensor, guidance: Tensor) -> Tensor:
        """`style` and the unconditional `plain` are (B, width). The others are (B,)."""
        strength, count = guidance.log(), _TIME_FEATURES // 4
        waves = *_waves(8 * length, count), *_waves(2 * strength, count)
        direction = _normalize(style - plain) * strength[:, None]
        # Guiding the embedding is, to first order, guiding the velocity. The rest is learnt.
        guided = torch.lerp(plain, style, guidance[:, None])
        return guided + self.out(F.silu(self.hidden(torch.cat([*waves, direction], dim=1))))


class Block(nn.Module):
    """Self-attention, optional cross-attention and a perceptron, each gated by time and style."""

    def __init__(self, shape: SiTShape) -> None:
        super().__init__()
        width = shape.width
        self.heads = shape.heads
        self.qkv = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.layers = 2
        if shape.conditioning == "cross_attention":
            self.layers = 3
            self.cross_q = nn.Linear(width, width)
            self.cross_kv = nn.Linear(width, 2 * width)
            self.cross_out = nn.Linear(width, width)
        self.mlp_in = nn.Linear(width, 4 * width)
        self.mlp_out = nn.Linear(4 * width, width)
        self.modulation = nn.Linear(width, 3 * self.layers * width)

    def forward(
        self, x: Tensor, condition: Tensor, queries: Tensor | None, keep: int | None
    ) -> Tensor:
        """`x` is (B, N, D) and `condition` (B, 1, D). Returns the first `keep` tokens, or all."""
        controls = self.modulation(condition).chunk(3 * self.layers, dim=2)

        shift, scale, gate = controls[:3]
        q, k, v = self.qkv(_modulate(x, shift, scale)).chunk(3, dim=2)
        x = x[:, :keep] + gate * self.attention_out(self._attend(q[:, :keep], k, v))

        if queries is not None:
            shift, scale, gate = controls[3:6]
            k, v = self.cross_kv(_modulate(x, shift, scale)).chunk(2, dim=2)
            x = x + gate * self.cross_out(self._attend(self.cross_q(queries), k, v))

        shift, scale, gate = controls[-3:]
        hidden = F.gelu(self.mlp_in(_modulate(x, shift, scale)), approximate="tanh")
        return x + gate * self.mlp_out(hidden)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = (t.unflatten(2, (self.heads, -1)).transpose(1, 2) for t in (q, k, v))
        if q.is_cpu and q.dtype == torch.bfloat16 and k.shape[2] <= _MOST_PLAIN_TOKENS:
            attended = (q * q.shape[3] ** -0.5 @ k.mT).softmax(3) @ v
        else:
            attended = F.scaled_dot_product_attention(q, k, v)
        return attended.transpose(1, 2).flatten(2)


def _stem(channels: int, width: int) -> nn.Module:
    """Local features. The norms bring a night scene's faint edges to the size of a day scene's."""
    layers: list[nn.Module] = []
    for before in (channels, width, width):
        conv = nn.Conv2d(before, width, 3, padding=1, padding_mode="replicate")
        layers += [conv, nn.GroupNorm(width // 2, width), nn.GELU()]
    return nn.Sequential(*layers)


def position_code(rows: int, columns: int, width: int, device: torch.device) -> Tensor:
    """(rows * columns, width): sines and cosines of each token's row, then of its column."""
    index = torch.arange(rows * columns, device=device)
    waves = _waves(index // columns, width // 4) + _waves(index % columns, width // 4)
    return torch.cat(waves, dim=1)


def _waves(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Sines and cosines of (N,) values at `count` frequencies from 1 down towards 1e-4."""
    frequencies = 10000 ** -(torch.arange(count, device=values.device) / count)
    angles = values.float()[:, None] * frequencies
    return angles.sin(), angles.cos()


def _normalize(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=1e-6)


def _modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return _normalize(x) * (1 + scale) + shift
