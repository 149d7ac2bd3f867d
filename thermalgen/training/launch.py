"""Joining the processes that `accelerate launch` or `torchrun` started.

The only module that imports Accelerate.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil
import torch
import torch.distributed as dist
from torch import nn

from dataset_curation.errors import UserError
from dataset_curation.fanout import usable_cores
from thermalgen.hardware import default_device
from thermalgen.ranks import Ranks
from thermalgen.training.engine import Engine
from thermalgen.training.learner import Learner, ReplicatedLearner
from thermalgen.training.optimizers import build_optimizers
from thermalgen.training.recipe import OptimizerSettings

# Launch options that would otherwise be ignored without a word, by the variable that they set.
_UNSUPPORTED = {
    "ACCELERATE_USE_FSDP": "FSDP",
    "ACCELERATE_USE_MEGATRON_LM": "Megatron",
    "ACCELERATE_GRADIENT_CLIPPING": "clipping by launch option, in place of optimizer.clip,",
    "ACCELERATE_DEEPSPEED_CONFIG_FILE": "a DeepSpeed config file",
    "ACCELERATE_DEEPSPEED_OFFLOAD_OPTIMIZER_DEVICE": "ZeRO offload",
    "ACCELERATE_DEEPSPEED_OFFLOAD_PARAM_DEVICE": "ZeRO offload",
}


@dataclass(frozen=True)
class Launch:
    """`cores` is this rank's share of its machine. `zero_stage` is set under DeepSpeed."""

    accelerator: Any
    ranks: Ranks
    cores: int
    zero_stage: int | None

    def learner(
        self,
        network: nn.Module,
        blocks: Sequence[nn.Module],
        settings: OptimizerSettings,
        engine: Engine,
    ) -> Learner:
        optimizers = build_optimizers(network, blocks, settings, engine.fused)
        if self.zero_stage is None:
            wrapped = self.accelerator.prepare(network)
            return ReplicatedLearner(network, wrapped, optimizers, settings.clip, engine)
        from thermalgen.training.zero import ZeroLearner, zero_settings

        # DeepSpeed views each weight as a row of bytes, which fails on channels-last ones.
        network.to(memory_format=torch.contiguous_format)
        self.accelerator.deepspeed_plugin.deepspeed_config |= zero_settings(engine, settings.clip)
        self.accelerator.gradient_accumulation_steps = engine.accumulation
        wrapped, _ = self.accelerator.prepare(network, optimizers[0])
        return ZeroLearner(wrapped, optimizers[0], self.zero_stage, engine)


@contextmanager
def launched(timeout_seconds: float = 900.0, threads: int | None = None) -> Iterator[Launch]:
    """Join the job's other ranks, if it has any. A rank that waits `timeout_seconds` fails."""
    from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

    for variable, feature in _UNSUPPORTED.items():
        if _is_set(variable):
            raise UserError(f"{feature} is not supported: use a file from configs/accelerate")
    on_cpu = default_device().type == "cpu"
    asked = int(os.environ.get("WORLD_SIZE") or _processes_asked_for())
    plugin, stage = _deepspeed(on_cpu)
    timeout = timedelta(seconds=timeout_seconds)
    handlers = [DistributedDataParallelKwargs(gradient_as_bucket_view=True)]
    if "LOCAL_RANK" in os.environ:
        handlers.append(InitProcessGroupKwargs("gloo" if on_cpu else "nccl", timeout=timeout))
    # Unless it is told `cpu`, Accelerate leaves CPU processes unjoined, each as its own rank 0.
    accelerator = Accelerator(
        cpu=on_cpu and plugin is None,
        mixed_precision="no",
        deepspeed_plugin=plugin,
        kwargs_handlers=handlers,
    )
    world = accelerator.num_processes
    if world != asked:
        raise UserError(
            f"{asked} processes were asked for, but this launch has {world}: use "
            f"`accelerate launch --multi_gpu --num_processes {asked} ...`, on CPUs too"
        )
    ranks = Ranks(
        torch.device("cpu") if on_cpu else accelerator.device,
        accelerator.process_index,
        world,
        accelerator.local_process_index,
        dist.new_group(backend="gloo", timeout=timeout) if world > 1 else None,
    )
    cores = max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
    # `accelerate launch` allows one thread unless told otherwise, which suits only a GPU.
    throttled = "ACCELERATE_MIXED_PRECISION" in os.environ and torch.get_num_threads() == 1
    if threads or (on_cpu and throttled):
        torch.set_num_threads(threads or cores)
    if not on_cpu and cores == 1:
        ranks.warn("each GPU has one core at most, and will wait for data. Ask for more.")
    yield Launch(accelerator, ranks, cores, stage)
    if dist.is_initialized():
        # A rank that leaves while another still sends makes that one abort.
        accelerator.wait_for_everyone()
        accelerator.end_training()


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "none").lower() not in ("none", "false", "auto", "0", "")


def _deepspeed(on_cpu: bool) -> tuple[Any, int | None]:
    """The plugin and ZeRO stage, if the launch asked for DeepSpeed."""
    if not _is_set("ACCELERATE_USE_DEEPSPEED"):
        return None, None
    if not find_spec("deepspeed"):
        raise UserError("DeepSpeed is not installed: install thermalgen's `deepspeed` extra")
    stage = int(os.environ.get("ACCELERATE_DEEPSPEED_ZERO_STAGE", 2))
    if stage not in (1, 2, 3):
        raise UserError(f"ZeRO has stages 1, 2 and 3, not {stage}: use --multi_gpu for plain DDP")
    from accelerate import DeepSpeedPlugin

    if on_cpu:
        os.environ["DS_ACCELERATOR"] = "cpu"
        os.environ.pop("ACCELERATE_USE_CPU", None)
    # With settings given in code, Accelerate objects to the stage also being in its own file.
    os.environ.pop("ACCELERATE_CONFIG_DS_FIELDS", None)
    # It builds its operators with ninja, which sits beside Python in an unactivated environment.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    # The default bucket takes 2 GB, which is all of SiT-L's gradients on every rank.
    splitting = {"stage": stage, "reduce_bucket_size": 50_000_000}
    settings = {"zero_optimization": splitting, "gradient_accumulation_steps": 1}
    return DeepSpeedPlugin(hf_ds_config=settings, zero3_init_flag=False), stage


def _processes_asked_for() -> int:
    """What the `accelerate launch` that started this lone process was told to start.

    With `--cpu`, or with no distributed backend named, it starts one process whatever
    `--num_processes` says, and leaves no trace of the number in the environment.
    """
    parent = psutil.Process().parent() if "ACCELERATE_MIXED_PRECISION" in os.environ else None
    words = parent.cmdline() if parent else []
    launchers = ("launch", "accelerate-launch", "accelerate.commands.launch")
    start = next((i for i, word in enumerate(words) if Path(word).name in launchers), None)
    if start is None:
        return 1
    from accelerate.commands.config.config_args import default_config_file, load_config_from_file
    from accelerate.commands.launch import launch_command_parser

    options, _ = launch_command_parser().parse_known_args(words[start + 1 :])
    has_defaults = not options.cpu and Path(default_config_file).is_file()
    if options.num_processes is None and (options.config_file or has_defaults):
        return max(load_config_from_file(options.config_file).num_processes, 1)
    return options.num_processes or 1
