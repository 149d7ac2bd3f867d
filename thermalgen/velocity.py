"""The velocity field of one style at one guidance scale."""

import torch
from torch import Tensor, nn

from thermalgen.conditioning import Conditioning
from thermalgen.flow import guide
from thermalgen.models.generator import Generator
from thermalgen.models.style_encoder import without_features


class GuidedVelocity:
    """A distilled model needs to know its `steps`. With `bf16`, call it under autocast."""

    def __init__(
        self, model: Generator, style: Conditioning, scale: float, steps: int, bf16: bool
    ) -> None:
        self._transformer, self._rgb_channels = model.transformer, model.rgb.channels
        self._plain = model.transformer.styles.weight[-1:].detach()
        self._embedding, self._scale = style.embedding.detach()[None], scale
        if (jump_in := model.transformer.jump_in) is not None:
            length, guidance = self._plain.new_tensor([[1 / steps], [scale]])
            self._embedding = jump_in(self._embedding, self._plain, length, guidance).detach()
            self._scale = 1.0
        # Autocast would round the weights again at every evaluation.
        self._base = {
            f"{layer}.{name}": parameter.detach().bfloat16()
            for layer, module in model.transformer.named_modules()
            if bf16 and isinstance(module, nn.Linear)
            for name, parameter in module.named_parameters()
        }
        self._own = {
            name: weight.bfloat16() if bf16 else weight for name, weight in style.weights.items()
        }

    def __call__(self, state: Tensor, time: Tensor, condition: Tensor) -> Tensor:
        styled = state, time, self._embedding.expand(len(state), -1), condition
        if self._scale == 1:
            return self._run(self._own, *styled)
        bare = without_features(condition, self._rgb_channels)
        plain = state, time, self._plain.expand(len(state), -1), bare
        if self._own:
            return guide(self._run(self._own, *styled), self._run({}, *plain), self._scale)
        both = self._run({}, *map(torch.cat, zip(styled, plain, strict=True)))
        return guide(both[: len(state)], both[len(state) :], self._scale)

    def _run(self, own: dict[str, Tensor], *inputs: Tensor) -> Tensor:
        if weights := self._base | own:
            return torch.func.functional_call(self._transformer, weights, inputs).float()
        return self._transformer(*inputs).float()
