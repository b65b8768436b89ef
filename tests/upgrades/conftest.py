import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


@dataclass(frozen=True)
class Recording:
    folder: Path

    def json(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())

    def unpack(self, name, into):
        with tarfile.open(self.folder / f"{name}.tar.xz") as archive:
            archive.extractall(into, filter="data")


@pytest.fixture(scope="module", params=VERSIONS, ids=lambda folder: folder.name)
def recording(request):
    return Recording(request.param)
