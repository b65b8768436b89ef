"""The paths that a command line names. Trainers seldom print their output folder, but are told it."""

import re

from msgspec import Struct

from firstfault.core.text.regexes import lazy_regex

MAX_PATHS = 4  # of each kind

# A variable at a path's start is left out, which makes the path relative to an unknown folder.
_ARGUMENT = lazy_regex(
    r"""(?<![^\s"'])(?:(-[\w.-]{1,60})(?:=| +)|([\w.+]{1,60})=)?["']?"""
    r"""(?:\$(?:\w+|\{\w+\}|\{\{ [\w.]+ \}\})"?/)?([\w.~/][\w.~/@+-]{0,119})(?![^\s"';)])"""
)
_OUTPUT = lazy_regex(
    r"(?i)(?:^-o|(?:^|[_.+-])(?:(?:out(?:put)?|save|export|dest|dump)(?:[_-]?(?:dir|path|folder|file|to))?"
    r"|(?:work|run|exp|root|results?)[_-]dir|dirpath))$"
)
_NOT_ITS_OWN = lazy_regex(r"(?i)overwrite|load|resume|from|data|^--no[_-]")
_MODEL = lazy_regex(r"(?i)model|init|ckpt|checkpoint|pretrained|adapter|base|from|load")


class CommandPaths(Struct, frozen=True, omit_defaults=True):
    outputs: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # what may be a model's folder


def command_paths(script: str) -> CommandPaths:
    outputs, inputs = dict[str, None](), dict[str, None]()
    for flag, setting, value in _ARGUMENT.findall(script):
        name, path = flag or setting, value.rstrip("./")
        if not re.search(r"[^\W\d]", path) or path.lower() in ("true", "false", "none", "null"):
            continue
        if _OUTPUT.search(name) and not _NOT_ITS_OWN.search(name):
            outputs[path] = None
        elif _MODEL.search(name) or ("/" in path and not re.search(r"\.[a-z]{1,5}$", path)):
            inputs[path] = None
    return CommandPaths(tuple(outputs)[:MAX_PATHS], tuple(inputs)[:MAX_PATHS])
