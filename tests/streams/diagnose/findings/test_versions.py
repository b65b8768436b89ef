"""pip's, uv's and micromamba's lines are from runs of those tools. The others are made up in their forms."""

import pytest

from firstfault.streams.diagnose.findings import surroundings
from firstfault.streams.diagnose.findings.versions import MAX_BYTES
from firstfault.streams.diagnose.passages import Passage
from tests.support.framing import reloaded

DIGEST = "sha256:" + "0123456789abcdef" * 4
SAMPLES = {
    "pip install": (
        """\
Requirement already satisfied: six in ./v/lib/python3.11/site-packages (1.16.0)
Requirement already satisfied: tzdata>=2022 in ./v/site-packages (from pandas (line 1)) (2026.6)
Collecting six
  Downloading six-1.17.0-py2.py3-none-any.whl (11 kB)
    Found existing installation: idna 3.1
      Successfully uninstalled idna-3.1
Successfully installed Python_DateUtil-4.0.0 six-1.17.0 torch-2.9.0+cu128
""",
        {"six": "1.17.0", "tzdata": "2026.6", "python-dateutil": "4.0.0", "torch": "2.9.0+cu128"},
    ),
    "pip list": (
        """\
Package         Version Editable project location
--------------- ------- -------------------------
demo            0.1     /work/demo
python-dateutil 4.0.0
+ python train.py
loss 2.5
""",
        {"demo": "0.1", "python-dateutil": "4.0.0"},
    ),
    "pip freeze": ("idna==3.22\nsix>=1.17.0\nassert x==3\n", {"idna": "3.22"}),
    "uv": (
        " + demo==0.1 (from file:///work/demo)\n - idna==3.1\n - six==1.17.0\n + six==1.16.0\n",
        {"demo": "0.1", "six": "1.16.0"},
    ),
    "micromamba install": (
        """\
   - zlib=1.3
  Package    Version  Build       Channel           Size
──────────────────────────────────────────────────────────
  Upgrade:
  + _openmp_mutex      4.5  20_gnu      conda-forge     Cached
  + zlib       1.3.2  h25fd6f3_3  conda-forge       96kB
  - zlib      1.2.13  h4ab18f5_6  conda-forge     Cached
""",
        {"openmp-mutex": "4.5", "zlib": "1.3.2"},
    ),
    "micromamba list": (
        """\
  Name           Version  Build       Channel
───────────────────────────────────────────────────
  libgcc-ng      16.2.0   h69a702a_7  conda-forge
""",
        {"libgcc-ng": "16.2.0"},
    ),
    "conda": (
        """\
  ca-certificates    conda-forge/noarch::ca-certificates-2026.1.4-hbd8a1cb_0
  openssl              pkgs/main::openssl-3.0.1-h5eee18b_0 --> conda-forge::openssl-3.5.0-h7b32b05_1
  numpy                              2.1.0-py311h71ddf71_0 --> 1.26.4-py311h64a7726_0
# Name                    Version                   Build  Channel
tzdata                    2026a                h78e105d_0    conda-forge
""",
        {"ca-certificates": "2026.1.4", "openssl": "3.5.0", "numpy": "1.26.4", "tzdata": "2026a"},
    ),
    "images": (
        f"""\
Digest: {DIGEST}
Status: Image is up to date for registry.example:5000/ml/train:nightly
#7 [base 1/4] FROM docker.io/library/ubuntu:24.04@{DIGEST}
#8 12.31 Successfully installed six-1.17.0
Using docker image sha256:ffff for python:3.12 with digest python@{DIGEST} ...
Image Release: https://github.com/actions/runner-images/releases/tag/ubuntu24%2F20260413.86
""",
        {
            "image registry.example:5000/ml/train": "nightly@0123456789ab",
            "image ubuntu": "24.04@0123456789ab",
            "six": "1.17.0",
            "image python": "3.12@0123456789ab",
            "runner image": "ubuntu24/20260413.86",
        },
    ),
    "NVIDIA": (
        """\
| NVIDIA-SMI 550.120                Driver Version: 550.120        CUDA Version: 12.4     |
Cuda compilation tools, release 12.1, V12.1.105
W0101 device: 0, Driver API Version: 12.0, Runtime API Version: 11.8
""",
        {"NVIDIA driver": "550.120", "CUDA": "12.4", "CUDA toolkit": "12.1.105"},
    ),
}


def read(*texts):
    state = surroundings.Surroundings()
    for text in texts:
        surroundings.feed(state, Passage(0, None, 1, text.encode()))
        state = reloaded(state)
    return {name: versions[-1] for name, versions in state.printed.found.items()}


@pytest.mark.parametrize("tool", SAMPLES)
def test_each_tool_is_read_however_its_lines_are_cut(tool):
    text, expected = SAMPLES[tool]
    assert read(text) == read(*text.splitlines(keepends=True)) == expected


def test_a_flood_of_packages_leaves_room_for_the_machine():
    found = read("".join(f"package{n}==1.{n}\n" for n in range(9_000)), SAMPLES["NVIDIA"][0])
    assert (found["package0"], found["CUDA"]) == ("1.0", "12.4")
    assert sum(len(name + version) for name, version in found.items()) < MAX_BYTES
