"""Distilling a model into one that samples in one to four evaluations.

The student learns the mean flow: for a state, a time and a length, the teacher's average velocity
over that stretch of its own guided path. The guidance scale is one more input, so a guided step
needs no second pass.
"""

import copy
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from dataset_curation.errors import UserError
from thermalgen.data.loader import Batch
from thermalgen.data.mix import Mix
from thermalgen.evaluation.metrics import check_size
from thermalgen.flow import MOST_JUMPS, guide, trajectory
from thermalgen.models.generator import Generator
from thermalgen.models.loading import load_generator
from thermalgen.models.sit import SiT
from thermalgen.models.style_encoder import without_features
from thermalgen.tasks.flow_data import FlowData, FlowRecipe
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Location
from thermalgen.training.task import Examples, Validation

# Every way to cut the path into one to four equal jumps falls on twelfths of it.
_GRID = math.lcm(*range(1, MOST_JUMPS + 1))
_UNCONDITIONAL, _OWN_STYLE, _UNGUIDED = 0.1, 0.5, 0.5


class DistillRecipe(FlowRecipe):
    """The teacher takes `teacher_steps` Euler steps. `size` is its own unless it is set."""

    init_from: Location
    teacher_steps: Annotated[int, Field(gt=0, multiple_of=_GRID)] = 24
    max_guidance: Annotated[float, Field(ge=1)] = 8.0


class Jumping(nn.Module):
    """The jump's embedding and the transformer as one forward pass, for a backend to wrap."""

    def __init__(self, transformer: SiT) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(
        self,
        state: Tensor,
        time: Tensor,
        length: Tensor,
        style: Tensor,
        guidance: Tensor,
        rgb: Tensor,
    ) -> Tensor:
        sit = self.transformer
        assert sit.jump_in is not None
        embedding, plain = sit.styles(
            torch.stack([style, torch.full_like(style, sit.unconditional)])
        )
        return sit(state, time, sit.jump_in(embedding, plain, length, guidance), rgb)


class DistillTask:
    critic: nn.Module | None = None

    def __init__(self, recipe: DistillRecipe, engine: Engine) -> None:
        self._teacher = teacher = load_generator(recipe.init_from).eval().requires_grad_(False)
        teacher.refuse_if_distilled()
        if teacher.added:
            raise UserError(
                f"the added style '{min(teacher.added)}' cannot be distilled: use its base model"
            )
        if "size" not in recipe.model_fields_set:
            recipe = recipe.model_copy(update={"size": teacher.size})
        check_size(recipe.size, teacher.stride)
        if (
            highest := max(slot.guidance for slot in teacher.styles.values())
        ) > recipe.max_guidance:
            raise UserError(f"a style's default guidance is {highest:g}: raise max_guidance")
        self._recipe, self._engine = recipe, engine
        self._mix = Mix(Path(recipe.data).expanduser(), recipe.mix, recipe.seed)
        self._data = FlowData(
            self._mix, teacher.thermal, teacher.rgb, recipe, engine, teacher.encoder
        )
        self.inputs = self._data.inputs | {"init_from": teacher.fingerprint}

        student = copy.deepcopy(teacher.transformer).requires_grad_(True)
        student.learn_to_jump(recipe.max_guidance)
        teacher.to(engine.device)
        self.model: nn.Module = Jumping(student).to(engine.device).train()
        self.blocks: Sequence[nn.Module] = list(student.blocks)

    def examples(self) -> Examples:
        """Only the pairs' RGB is used. Every style is practised, on its own images most."""
        self._engine.tune(self._teacher.transformer.blocks, trained=False)
        mix, slots, flow = self._mix, self._teacher.styles, self._data.examples(style_dropout=0)
        rows = [slot.index for slot in slots.values()]

        def example(position: int) -> dict[str, Any]:
            random = mix.order.random(position).spawn(1)[0]
            own = slots.get(mix.train[mix.order[position].style].style)
            style = (
                own.index
                if own and random.random() < _OWN_STYLE
                else rows[random.integers(len(rows))]
            )
            guidance = self._recipe.max_guidance ** (
                random.random() * (random.random() >= _UNGUIDED)
            )
            if random.random() < _UNCONDITIONAL:
                style, guidance = self._teacher.transformer.unconditional, 1.0
            # One jump of each length, which makes good use of the teacher's costly path.
            starts = [random.integers(n) * _GRID // n for n in range(1, MOST_JUMPS + 1)]
            chosen = {"style": style, "guidance": np.float32(guidance), "starts": np.array(starts)}
            return {**flow.at(position), **chosen}

        return Examples(example, flow.readers)

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        style, guidance, starts = batch["style"], batch["guidance"], batch["starts"]
        _, rgb = self._data.latents(batch)
        path = self._path(batch["noise"], style, guidance, rgb)
        lengths = (_GRID // torch.arange(1, MOST_JUMPS + 1, device=starts.device)).expand_as(starts)
        rows = torch.arange(len(starts), device=starts.device).repeat_interleave(MOST_JUMPS)
        starts, lengths = starts.flatten(), lengths.flatten()
        before, after, length = path[starts, rows], path[starts + lengths, rows], lengths / _GRID
        jumped = model(before, starts / _GRID, length, style[rows], guidance[rows], rgb[rows])
        return {"loss": F.mse_loss(jumped.float(), (after - before) / length[:, None, None, None])}

    def validate(self, model: nn.Module) -> Validation:
        return self._data.validate(self._student(model))

    def export(self, model: nn.Module, folder: Path) -> None:
        self._student(model).save(folder)

    @torch.no_grad()
    def _path(self, noise: Tensor, style: Tensor, guidance: Tensor, rgb: Tensor) -> Tensor:
        """(13, B, C, h, w): the teacher's states at each twelfth of the way."""
        teacher = self._teacher.transformer
        styles = torch.cat([style, torch.full_like(style, teacher.unconditional)])
        conditions = torch.cat([rgb, without_features(rgb, self._teacher.rgb.channels)])

        def velocity(state: Tensor, time: Tensor) -> Tensor:
            both = teacher(torch.cat([state, state]), torch.cat([time, time]), styles, conditions)
            styled, unconditional = both.float().chunk(2)
            return guide(styled, unconditional, guidance[:, None, None, None])

        steps = self._recipe.teacher_steps
        return trajectory(velocity, noise, "euler", steps)[:: steps // _GRID]

    def _student(self, model: nn.Module) -> Generator:
        assert isinstance(model, Jumping)
        teacher = self._teacher
        return Generator(
            model.transformer,
            teacher.thermal,
            teacher.rgb,
            teacher.styles,
            self._recipe.size,
            teacher.encoder,
        )
