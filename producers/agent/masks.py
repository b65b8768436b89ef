"""Hands a step's ::add-mask:: values to the job's later steps, since the CI masks them there too."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp


class JobMasks:
    """They are kept in the folder that the CI empties between jobs. Without one, nothing is kept."""

    def __init__(self, scratch: str = "") -> None:
        self._folder = Path(scratch) if scratch else None

    def load(self) -> list[str]:
        masks: list[str] = []
        with suppress(OSError):
            for path in self._folder.glob("firstfault-masks-*") if self._folder else ():
                with suppress(OSError, ValueError, TypeError):
                    masks += [mask for mask in json.loads(path.read_bytes()) if isinstance(mask, str)]
        return masks

    def save(self, masks: Collection[str]) -> None:
        """Each command has a file of its own, which only its user can read."""
        if self._folder and masks:
            with suppress(OSError):
                descriptor, _ = mkstemp(prefix="firstfault-masks-", dir=self._folder)
                with os.fdopen(descriptor, "w") as file:
                    json.dump(sorted(masks), file)
