import pytest

from firstfault.cli.config import load_settings
from firstfault.core.errors import InputError
from firstfault.core.settings.root import parse_settings

TOML = '# 设置\n[diagnosis]\nhang_after = "90s"\nrules = ["ci/rules.toml"]\n'


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ("[sever]", "unknown key `sever`"),
        ("[server]\nprot = 1", "unknown key `prot` - at `server`"),
        ("[kafka]", "missing key `servers`"),
        ("[diagnosis]\nhang_after = 30", "30 is not a duration"),
        ('[report]\nlanguages = ["fr"]', "report.languages"),
        ("[report]\nlanguages = []", "languages must name"),
        ("[server", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(toml, named):
    with pytest.raises(InputError, match=r"^ci\.toml") as refusal:
        parse_settings(toml, "ci.toml")
    assert named in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gb18030"])
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "firstfault.toml"
    path.write_bytes(TOML.replace("\n", "\r\n").encode(encoding))
    diagnosis = load_settings(path).diagnosis
    assert (diagnosis.hang_after, diagnosis.rules) == (90, (str(tmp_path / "ci/rules.toml"),))


def test_a_file_that_was_asked_for_must_exist(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent\.toml"):
        load_settings(tmp_path / "absent.toml")


def test_certificates_are_found_beside_the_settings(tmp_path):
    (tmp_path / "ci.toml").write_text('[kafka]\nservers = "broker:9093"\ntls = true\nca_file = "ca.pem"\n')
    kafka = load_settings(tmp_path / "ci.toml").kafka
    assert (kafka.ca_file, kafka.cert_file) == (str(tmp_path / "ca.pem"), "")
