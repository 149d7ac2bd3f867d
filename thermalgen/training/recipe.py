"""The settings that every task shares. `docs/training.md` describes each key."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    model_validator,
)

from dataset_curation.schema import Schema
from thermalgen.data.augment import Augmentation

Fraction = Annotated[float, Field(ge=0, le=1)]
Beta = Annotated[float, Field(ge=0, lt=1)]
Location = Annotated[str, StringConstraints(min_length=1)]


class OptimizerSettings(Schema):
    """`muon` takes the matrices inside the network's blocks, and leaves the rest to AdamW."""

    name: Literal["adamw", "muon"] = "adamw"
    lr: PositiveFloat = 1e-4
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    warmup_steps: NonNegativeInt = 0
    warmup: Fraction = 0.0
    cooldown: Fraction = 0.0
    drop_at: Fraction = 1.0

    def rate(self, step: int, steps: int) -> float:
        """The rate of update `step`, from 0: a linear rise, and a fall over the `cooldown`.

        The fractions are shares of the run. From `drop_at` on, the rate is a tenth.
        """
        rise = (step + 1) / (self.warmup_steps + self.warmup * steps + 1)
        fall = (steps - step) / (self.cooldown * steps + 1)
        return self.lr * min(rise, fall, 1.0) * (0.1 if step >= self.drop_at * steps else 1.0)


class Tuning(Schema):
    """How the same maths is run. `None` picks what is fastest on the hardware."""

    precision: Literal["bf16", "float32"] | None = None
    compile: bool | None = None
    fused: bool = True
    micro_batch_size: PositiveInt | None = None
    activation_checkpointing: bool = False
    workers: NonNegativeInt | None = None
    threads: PositiveInt | None = None
    stage_dir: Location | None = None


class CheckpointSettings(Schema):
    every_steps: PositiveInt = 5000
    every_minutes: PositiveFloat = 30.0
    keep: PositiveInt = 3


class ValidationSettings(Schema):
    """With `select`, the export is the model that scored best on it, and otherwise the latest."""

    every_steps: PositiveInt = 5000
    samples: NonNegativeInt = 64
    select: str | None = None


class WandbSettings(Schema):
    """Naming a project turns W&B on. It receives sample sheets, which show the data."""

    project: Location | None = None
    entity: Location | None = None
    name: Location | None = None
    offline: bool = False


class Recipe(Schema):
    # Keys that may differ when a run is continued. Inputs are compared by content, not by path.
    MAY_CHANGE: ClassVar[frozenset[str]] = frozenset(
        "data out mix init_from steps tuning checkpoint validation.every_steps wandb log_every "
        "max_skipped_steps timeout_seconds".split()
    )
    # The validation scores that can select a model: 1 where higher is better, and else -1.
    SCORES: ClassVar[dict[str, int]] = {}

    data: Location
    out: Location
    init_from: Location | None = None
    steps: PositiveInt = 200_000
    batch_size: PositiveInt = 64
    seed: Annotated[int, Field(ge=0, lt=1 << 63)] = 0
    optimizer: OptimizerSettings = OptimizerSettings()
    ema: Beta = 0.9999
    tuning: Tuning = Tuning()
    checkpoint: CheckpointSettings = CheckpointSettings()
    validation: ValidationSettings = ValidationSettings()
    wandb: WandbSettings = WandbSettings()
    log_every: PositiveInt = 50
    max_skipped_steps: PositiveInt = 10
    timeout_seconds: PositiveFloat = 900.0

    @model_validator(mode="after")
    def _selects_by_a_score(self) -> Self:
        if self.validation.select not in (None, *self.SCORES):
            raise ValueError(f"validation.select must be {', '.join(self.SCORES)} or null")
        return self


class PairRecipe(Recipe):
    """For a task that learns from views of RGB-thermal pairs."""

    SCORES: ClassVar[dict[str, int]] = {"psnr": 1, "ssim": 1}

    mix: dict[str, NonNegativeFloat] | None = None
    size: PositiveInt = 256
    augment: Augmentation = Augmentation()
