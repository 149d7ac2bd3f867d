"""The PatchGAN that judges reconstructions in the VAE's optional second stage."""

from itertools import pairwise

from torch import nn

# Five convolutions of width 4 leave nothing of a smaller image.
MIN_SIZE = 24


def patch_discriminator(channels: int, width: int) -> nn.Module:
    """Maps (B, channels, H, W) images to a map of logits, positive where a patch looks real."""
    layers: list[nn.Module] = [nn.Conv2d(channels, width, 4, 2, 1), nn.LeakyReLU(0.2)]
    widths = pairwise([width, 2 * width, 4 * width, 8 * width])
    for (before, after), stride in zip(widths, (2, 2, 1), strict=True):
        layers += [
            nn.Conv2d(before, after, 4, stride, 1, bias=False),
            # It only ever runs in training, so running statistics would never be read.
            nn.BatchNorm2d(after, track_running_stats=False),
            nn.LeakyReLU(0.2),
        ]
    layers.append(nn.Conv2d(8 * width, 1, 4, 1, 1))
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            nn.init.normal_(layer.weight, std=0.02)
    return nn.Sequential(*layers)
