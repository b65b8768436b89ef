import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstfault.core.bounds import size_of
from firstfault.core.diffs import MAX_DIFF_BYTES, hunks_of

LINES = st.lists(
    st.sampled_from(["a", "b", "", "-c", "+d", "\\e", "@@ -1 +1 @@", "f\x0cg", "h\r"]), max_size=25
)


@given(old=LINES, new=LINES, ending=st.sampled_from(["", "\n"]))
def test_each_row_of_gits_diff_has_its_number_in_the_new_file(tmp_path_factory, old, new, ending):
    folder = tmp_path_factory.mktemp("diff")
    for name, lines in (("old", old), ("new", new)):
        (folder / name).write_bytes(("\n".join(lines) + ending).encode())
    command = ["git", "diff", "--no-index", "--no-color", "old", "new"]
    patch = subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout.decode()
    rows = [row for hunk in hunks_of([("new", patch)]) for row in hunk.rows()]
    assert bool(rows) == bool(patch)
    assert all(row.code == [*new, ""][row.number - 1].rstrip("\r") for row in rows if row.number)


@pytest.mark.parametrize("mark", "+- ")
def test_secrets_are_removed_and_the_lines_keep_their_numbers(mark):
    key = ["-----BEGIN PRIVATE KEY-----", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2, "-----END PRIVATE KEY-----"]
    lines = [f"token = 'ghp_{'a1B2' * 9}'", *key]
    (hunk,) = hunks_of([("a.py", "@@ -5,5 +5,5 @@\n" + "".join(f"{mark}{x}\n" for x in lines) + "+last")])
    assert "a1B2" not in hunk.text
    assert "MIIE" not in hunk.text
    assert hunk.rows()[-1] == ("+", 5 if mark == "-" else 9, "last")


def test_a_huge_diff_keeps_its_short_hunks():
    generated = [(f"{n}.lock", "@@ -0,0 +1,900 @@\n" + "+resolved 1.2.3\n" * 900) for n in range(30)]
    hunks = hunks_of(
        [*generated, ("z.py", "@@ -3 +3 @@\n-a\n+b"), ("wide.js", "@@ -1 +1 @@\n+" + "x " * 9_000)]
    )
    assert size_of(hunks) <= MAX_DIFF_BYTES
    assert {"z.py", "wide.js"} <= {hunk.path for hunk in hunks if len(hunk.text) < 300}


@pytest.mark.parametrize("patch", ["", "Binary files differ", "@@ -1 +1 @@", "@@ -1 +1 @@\nno mark\n+a"])
def test_what_is_no_hunk_gives_none(patch):
    assert hunks_of([("a.py", patch)]) == ()
