"""Progress bars with a rate and the time left."""

import sys

from tqdm import tqdm


def progress_bar(
    label: str, total: int | None, *, done: int = 0, unit: str = "img", show: bool = True
) -> tqdm:
    """A bar on stderr, redrawn rarely when that is a log file. Quick jobs show none."""
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        disable=not show,
        delay=1.0,
        mininterval=0.2 if sys.stderr.isatty() else 20.0,
        maxinterval=60.0,
        smoothing=0.05,
        dynamic_ncols=True,
    )
