"""Reads what earlier steps wrote."""

import sys
from pathlib import Path

for name in sys.argv[1:]:
    print(f"{name}: {len(Path(name).read_bytes())} bytes")
