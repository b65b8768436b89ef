"""The templates, and what each of them can use."""

from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from firstfault.core import links
from firstfault.core.categories import category_label
from firstfault.core.findings import EXCUSES, Language
from firstfault.core.identity import FAILED, Repo
from firstfault.core.losses import PASSING
from firstfault.dashboards.panel import Dashboard, Unit
from firstfault.server.pages.assets import asset, unwanted_styles
from firstfault.server.pages.display import formats, states
from firstfault.streams.history import bisection_wording
from firstfault.streams.incidents.duty_log import HAPPENINGS
from firstfault.streams.incidents.wording import PASSED_AGAIN
from firstfault.streams.report.comment.blame import ANSWERS, advice
from firstfault.streams.report.comment.losses import sizes
from firstfault.streams.report.summary.losses import verdict_counts

# Pages say things in the words of comments.
_WORDING = {
    "category_label": category_label,
    "label_of": states.label_of,
    "tone_of": states.tone_of,
    "loss_state": states.loss_state,
    "verdict_counts": verdict_counts,
    "advice": advice,
    "bisection_summary": bisection_wording.bisection_summary,
    "tested_words": bisection_wording.tested_words,
    "sizes": sizes,
    "ANSWERS": ANSWERS,
    "EXCUSES": EXCUSES,
    "FAILED": FAILED,
    "HAPPENINGS": HAPPENINGS,
    "PASSED_AGAIN": PASSED_AGAIN,
    "PASSING": PASSING,
}


class Templates:
    def __init__(self, boards: Sequence[Dashboard], language: Language) -> None:
        self._environment = environment = Environment(
            loader=PackageLoader("firstfault.server.pages"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        filters = (formats.show, formats.duration, formats.instant, formats.moment, formats.ago)
        environment.filters |= {f.__name__: f for f in (*filters, formats.prose, formats.sentence)}
        environment.filters["counted"] = formats.count
        environment.tests["web_address"] = formats.is_web_address
        environment.globals.update({name: f for name, f in vars(links).items() if "path" in name})
        environment.globals.update(asset=asset, unwanted_styles=unwanted_styles)
        environment.globals.update(_WORDING, Repo=Repo, Unit=Unit, boards=boards, language=language)

    def render(self, template: str, **values: Any) -> str:
        return self._environment.get_template(template).render(values)
