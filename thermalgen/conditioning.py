"""From a style as the user names it to what the transformer is given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from dataset_curation.errors import UserError
from thermalgen.models.generator import Generator
from thermalgen.models.styles import Levels

# A name, a slot's number, a blend as `day:0.7,night:0.3` or as a mapping, or None for no style.
StyleChoice = str | int | Mapping[str, float] | None


@dataclass(frozen=True)
class Conditioning:
    """`weights` replace the transformer's own. They are new tensors: the model never changes."""

    embedding: Tensor
    weights: dict[str, Tensor]
    levels: Levels


def shares_of(model: Generator, choice: StyleChoice) -> dict[str, float]:
    """The chosen styles by name, with shares that add up to 1. Unconditional has none."""
    if choice is None or _is_unconditional(model, choice):
        return {}
    if isinstance(choice, Mapping):
        parts = [(str(name), str(weight)) for name, weight in choice.items()]
    else:
        parts = [part.partition(":")[::2] for part in str(choice).split(",")]
    shares: dict[str, float] = {}
    for name, weight in parts:
        try:
            share = float(weight or 1)
        except ValueError:
            share = math.nan
        if not 0 <= share < math.inf:
            raise UserError(f"a style's weight must be a number from 0 up, not '{weight}'")
        known = _name(model, name.strip())
        shares[known] = shares.get(known, 0) + share
    if not (total := sum(shares.values())):
        raise UserError("a blend needs a style with a weight above 0")
    return {name: share / total for name, share in shares.items() if share}


def spelling(shares: Mapping[str, float]) -> str | None:
    """The choice that gives `shares` again."""
    if len(shares) < 2:
        return next(iter(shares), None)
    return ",".join(f"{name}:{share!r}" for name, share in shares.items())


def conditioning(model: Generator, shares: Mapping[str, float]) -> Conditioning:
    """Embeddings blend by share, and so do the changes that added styles make to the weights."""
    table = model.transformer.styles.weight
    embedding = torch.zeros_like(table[0]) if shares else table[-1]
    weights: dict[str, Tensor] = {}
    gain, offset = 1.0, 0.0
    for name, share in shares.items():
        if (added := model.added.get(name)) is None:
            embedding = embedding + share * table[model.styles[name].index]
            continue
        embedding = embedding + share * added.embedding.to(table)
        gain += share * (added.description.levels.gain - 1)
        offset += share * added.description.levels.offset
        for layer, (up, down) in added.adapters.items():
            key = f"{layer}.weight"
            before = weights.get(key, model.transformer.get_parameter(key))
            weights[key] = torch.addmm(before, up.to(table), down.to(table), alpha=share)
    return Conditioning(embedding, weights, Levels(gain=gain, offset=offset))


def _is_unconditional(model: Generator, choice: StyleChoice) -> bool:
    return str(choice) == str(model.transformer.unconditional) and str(choice) not in model.styles


def _name(model: Generator, given: str) -> str:
    by_number = {
        str(slot.index): name for name, slot in model.styles.items() if slot.index is not None
    }
    if given in model.styles or given in by_number:
        return given if given in model.styles else by_number[given]
    fault = f"slot {given} was never trained" if given.isdigit() else f"unknown style '{given}'"
    raise UserError(f"{fault}; the model has: {', '.join(model.styles)}")
