"""[precision]: how losses are read and compared."""

from firstfault.core.settings.section import Section


class PrecisionSettings(Section, frozen=True, kw_only=True):
    atol: float = 0.0
    rtol: float = 0.0
