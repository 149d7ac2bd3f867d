"""Everything that a training step changes, and the step itself."""

from collections import defaultdict
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor, nn

from thermalgen.data.loader import Batch
from thermalgen.training.checkpoints import Checkpoint, Checkpoints
from thermalgen.training.engine import Engine
from thermalgen.training.launch import Launch
from thermalgen.training.learner import ReplicatedLearner
from thermalgen.training.optimizers import Average, batch_statistics, build_optimizers
from thermalgen.training.recipe import Recipe
from thermalgen.training.task import Task


class TrainingState:
    """The task's networks with their optimizers and average, after `step` updates."""

    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        launch: Launch,
        engine: Engine,
        checkpoints: Checkpoints,
        start: Checkpoint | None,
    ) -> None:
        self._task, self._recipe, self._engine = task, recipe, engine
        self.step = start.step if start else 0
        self.average = Average(task.model, recipe.ema, engine.fused)
        # Weights are restored before a backend splits them, and optimizers after.
        if start:
            for network, part in ((task.model, "model"), (self.average.network, "ema")):
                network.load_state_dict(network.state_dict() | checkpoints.read(start, part))
        engine.tune(task.blocks)
        self._learner = launch.learner(task.model, task.blocks, recipe.optimizer, engine)
        if start:
            self._learner.load_optimizer_state(checkpoints.read(start, "optimizer"))
        # A critic is small, and DeepSpeed cannot drive two networks, so it is always replicated.
        self._critic = None
        if (critic := task.critic) is not None:
            optimizers = build_optimizers(critic, [], recipe.optimizer, engine.fused)
            self._critic = ReplicatedLearner(
                critic, critic, optimizers, recipe.optimizer.clip, engine
            )
            if start:
                critic.load_state_dict(checkpoints.read(start, "critic"))
                self._critic.load_optimizer_state(checkpoints.read(start, "critic_optimizer"))

    @property
    def rate(self) -> float:
        """The learning rate of the next update."""
        return self._recipe.optimizer.rate(self.step, self._recipe.steps)

    def advance(self, batches: Iterable[Batch]) -> tuple[dict[str, Tensor], Tensor]:
        """Take a step on this rank's micro-batches. Returns its losses and the gradient's norm."""
        engine = self._engine
        means: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=engine.device))
        for number, batch in enumerate(batches, 1):
            with self._learner.micro_batch(last=number == engine.accumulation):
                with engine.autocast():
                    losses = self._task.losses(self._learner.forward, batch)
                # The factor is 1, unless a loss is not finite. Then it spoils the gradient, which
                # is how every rank learns that the step must be skipped.
                guard = 1 + 0 * torch.stack([loss.detach() for loss in losses.values()]).sum()
                self._learner.backward(losses["loss"] * guard)
            if self._critic is not None:
                self._critic.backward(losses["critic_loss"])
            for name, loss in losses.items():
                means[name] += loss.detach() / engine.accumulation
        norm = self._learner.step(self.rate)
        if self._critic is not None:
            self._critic.step(self.rate, partner_norm=norm)
        for parameters in self._learner.whole_parameters():
            self.average.update(parameters, self.step)
        self.average.update_statistics(self.step)
        self.step += 1
        return means, norm

    def averaged(self) -> nn.Module:
        """The averaged network, with the first rank's batch statistics. Every rank calls this."""
        if self._engine.ranks.world > 1:
            for statistic in batch_statistics(self.average.network).values():
                dist.broadcast(statistic, 0)
        return self.average.network

    def tensors(self) -> dict[str, dict[str, Tensor]]:
        """What is trained, in parts. Every rank calls this, and the first gets them whole."""
        names = {parameter: name for name, parameter in self._task.model.named_parameters()}
        averaged = self.average.network.state_dict()
        parts = {
            "model": {
                names[parameter]: parameter.detach().to("cpu", copy=True)
                for parameters in self._learner.whole_parameters()
                for parameter in parameters
                if self._engine.ranks.is_main
            },
            "ema": {name: averaged[name] for p, name in names.items() if p.requires_grad},
            "optimizer": self._learner.optimizer_state(),
        }
        parts["model"] |= batch_statistics(self._task.model)
        parts["ema"] |= batch_statistics(self.average.network)
        if self._critic is not None and self._task.critic is not None:
            parts["critic"] = self._task.critic.state_dict()
            parts["critic_optimizer"] = self._critic.optimizer_state()
        return parts
