"""What this machine can do."""

import os

import torch


def default_device() -> torch.device:
    """CUDA when there is one, unless `accelerate launch --cpu` has asked for the CPU."""
    forced_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")
    return torch.device("cuda" if torch.cuda.is_available() and not forced_cpu else "cpu")


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
