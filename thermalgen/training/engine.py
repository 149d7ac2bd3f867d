"""A recipe's `tuning`, settled for the hardware at hand."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from dataset_curation.errors import UserError
from thermalgen.hardware import has_fast_bf16
from thermalgen.ranks import Ranks
from thermalgen.training.recipe import Recipe


@dataclass(frozen=True)
class Engine:
    ranks: Ranks
    bf16: bool
    compile: bool
    fused: bool
    checkpointing: bool
    workers: int
    micro_batch_size: int
    accumulation: int

    @classmethod
    def choose(cls, recipe: Recipe, ranks: Ranks, cores: int, zero_stage: int | None) -> Self:
        """`cores` is this rank's share of its machine."""
        tuning, on_gpu = recipe.tuning, ranks.device.type == "cuda"
        per_rank, left = divmod(recipe.batch_size, ranks.world)
        if left:
            raise UserError(
                f"{ranks.world} ranks cannot share batch_size={recipe.batch_size} evenly"
            )
        most = min(tuning.micro_batch_size or per_rank, per_rank)
        micro = next(size for size in range(most, 0, -1) if per_rank % size == 0)
        if tuning.compile and zero_stage == 3:
            raise UserError("ZeRO-3 swaps weights inside compiled blocks: drop tuning.compile=true")
        can_compile = on_gpu and zero_stage != 3 and any(map(shutil.which, ("gcc", "clang")))
        precision = tuning.precision or ("bf16" if has_fast_bf16(ranks.device) else "float32")
        # On a CPU, workers would only take cores from the step itself.
        workers = min(max(cores - 1, 1), 12) if on_gpu else 0
        return cls(
            ranks=ranks,
            bf16=precision == "bf16",
            compile=can_compile if tuning.compile is None else tuning.compile,
            fused=tuning.fused,
            checkpointing=tuning.activation_checkpointing,
            workers=workers if tuning.workers is None else tuning.workers,
            micro_batch_size=micro,
            accumulation=per_rank // micro,
        )

    @property
    def device(self) -> torch.device:
        return self.ranks.device

    @property
    def layout(self) -> torch.memory_format:
        """The memory order of images for convolutions."""
        return torch.channels_last if self.fused else torch.contiguous_format

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def tune(self, blocks: Iterable[nn.Module], trained: bool = True) -> None:
        """Compile block by block: equal blocks share one program, so warming up takes seconds."""
        for block in blocks:
            if self.compile:
                # A VAE's blocks are one class in a dozen shapes.
                torch._dynamo.config.recompile_limit = 64
                block.forward = torch.compile(block.forward, dynamic=False)
            # Outside the compiled part, which would otherwise skip the block without a word.
            if self.checkpointing and trained:
                block.forward = partial(checkpoint, block.forward, use_reentrant=False)

    def positions(self, step: int, batch_size: int) -> list[range]:
        """This rank's micro-batches of a step, as positions in the run."""
        size = self.micro_batch_size
        starts = range(step * batch_size, (step + 1) * batch_size, size)
        return [range(start, start + size) for start in self.ranks.share(starts)]

    def __str__(self) -> str:
        batches = f"{self.ranks.world} x {self.accumulation} x {self.micro_batch_size}"
        return (
            f"{self.device.type}, {'bf16' if self.bf16 else 'float32'}"
            f"{', compiled' if self.compile else ''}, ranks x accumulation x batch = {batches}"
        )
