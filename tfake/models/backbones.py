"""Building a network around one of timm's, with a message where that fails."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dataset_curation.errors import UserError


@contextmanager
def from_timm(name: str, pretrained: bool) -> Iterator[None]:
    import timm

    # A name such as `hf-hub:...` in a model's description could bring in files from elsewhere.
    if ":" in name or not timm.is_model(name):
        raise UserError(f"timm has no network '{name}'")
    # It warns of each classifier that it leaves out.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        yield
    except Exception as error:  # The Hub client raises its HTTP library's errors too.
        cause = str(error).strip().partition("\n")[0]
        advice = "; pretrained=false starts without a download" if pretrained else ""
        raise UserError(f"cannot build on '{name}': {cause}{advice}") from None
