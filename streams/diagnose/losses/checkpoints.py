"""Which checkpoint a training loaded and which it saved, since drift flows from one case to the next."""

import posixpath

from msgspec import Struct

from firstfault.core.text.regexes import lazy_regex

# The wordings before a path, by the field of `Checkpoints` that it goes to.
_WORDINGS = {
    "loaded": r"[Ll]oading (?:weights file|model from|(?:distributed )?checkpoint from) "
    r"|[Ll]oad(?:ed)? checkpoint from |Loads checkpoint by \w+ backend from path: "
    r"|Restoring states from the checkpoint path at ",
    "saved": r"Saving model checkpoint to |[Mm]odel weights saved in "
    r"|[Ss]av(?:ing|ed) checkpoint (?:(?:at|from) iteration +\d+ )?to ",
    "to_load": r"\b(?:model_name_or_path|resume_from_checkpoint) *[:=] *",
    "to_save": r"\boutput_dir *[:=] *",
}

# For hyperscan: a piece of each wording. It looks for the ends of words, so common ones would slow it down.
CHECKPOINT_LINE = "checkp|oading weig|oading model f|weights sav|name_or_p|output_d"
_PATH = r"""[^\s"',)]{1,200}"""
_MENTION = lazy_regex(
    "|".join(f"""(?:{words})["']?(?P<{field}>{_PATH})""" for field, words in _WORDINGS.items())
)
_WITHIN = lazy_regex(r"(?:/(?:checkpoint-|iter_|step-)\d+)?(?:/[^/]+\.(?:safetensors|pdparams|bin|json))?$")


class Checkpoints(Struct, omit_defaults=True):
    loaded: str = ""
    saved: str = ""
    # What its arguments say, for logs that do not report the deed.
    to_load: str = ""
    to_save: str = ""


def read(checkpoints: Checkpoints, line: bytes) -> None:
    for match in _MENTION.finditer(line[:8_000].decode(errors="replace")):
        if match.lastgroup and (path := match[match.lastgroup]) not in ("None", "null", "True", "False"):
            # One case names a folder, and the next a step's folder or a file inside it.
            setattr(
                checkpoints, match.lastgroup, _WITHIN.sub("", posixpath.normpath(path.rstrip(".") or "."))
            )
