"""What an evaluation is of: each gives the methods to score for one style's pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from dataset_curation.shards.pairs import Pairs
from thermalgen.evaluation.methods import model_methods
from thermalgen.evaluation.scoring import Predictor, Views
from thermalgen.flow import ADAPTIVE_SOLVERS
from thermalgen.models.codec import Codec
from thermalgen.models.vae import load_vae
from thermalgen.pipeline import Sampling, ThermalGenPipeline

PAPER_GUIDANCE = 2.0


@dataclass(frozen=True)
class Method:
    """`protocol` holds the columns that say how it predicted."""

    predict: Predictor
    protocol: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Subject:
    """`styles=None` stands for any. Sizes must be multiples of `stride`."""

    methods: Callable[[Pairs], dict[str, Method]]
    size: int = 256
    stride: int = 1
    styles: Sequence[str] | None = None


def generator_subject(
    pipe: ThermalGenPipeline,
    sampling: Sampling,
    seed: int,
    compare: bool = False,
    scales: Sequence[float] = (),
) -> Subject:
    """The model and its control. `compare` adds Figure 4c's three; `scales` makes it a sweep."""
    pipe.resolve(sampling)

    def methods(pairs: Pairs) -> dict[str, Method]:
        def variant(**changes: Any) -> dict[str, Method]:
            how = pipe.resolve(replace(replace(sampling, style=pairs.style), **changes))
            steps = None if how.solver in ADAPTIVE_SOLVERS else how.steps
            protocol = {"solver": how.solver, "steps": steps, "guidance": how.guidance}
            protocol["model"] = pipe.model.identity()
            made = model_methods(pipe, pairs, how, seed)
            return {name: Method(predict, protocol) for name, predict in made.items()}

        if scales:
            return {f"guidance {scale:g}": variant(guidance=scale)["model"] for scale in scales}
        three = {
            "unconditional": {"style": None, "guidance": 1},
            "conditional": {"guidance": 1},
            "guided": {
                "guidance": PAPER_GUIDANCE if sampling.guidance is None else sampling.guidance
            },
        }
        extra = {name: variant(**changes)["model"] for name, changes in three.items() if compare}  # type: ignore[arg-type]
        return variant() | extra

    return Subject(methods, pipe.model.size, pipe.model.stride, pipe.styles)


def vae_subject(name: str | Path, device: torch.device) -> Subject:
    """Thermal images encoded to their posterior's mean and decoded again (Table 7)."""
    codec = Codec.of_vae(load_vae(name, 1)[0]).eval().to(device)

    def reconstruct(views: Views) -> torch.Tensor:
        return codec.reconstruct(views.thermal.to(device) * 2 - 1) / 2 + 0.5

    method = Method(reconstruct, {"model": codec.fingerprint()[:12]})
    return Subject(lambda _: {"reconstruction": method}, stride=codec.factor)
