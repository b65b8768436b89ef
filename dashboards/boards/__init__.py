"""The dashboards that read ClickHouse.

Each starts with the variable `repo`, whose value is `host/owner/name`. Its own query lists every repository.
All other queries read only the one that is chosen, which the built-in pages rely on for access control.
"""

from firstfault.dashboards.boards.accuracy import ACCURACY
from firstfault.dashboards.boards.ci_health import CI_HEALTH
from firstfault.dashboards.boards.flakiness import FLAKINESS
from firstfault.dashboards.boards.on_call import ON_CALL
from firstfault.dashboards.boards.precision import PRECISION
from firstfault.dashboards.panel import Dashboard

DASHBOARDS: tuple[Dashboard, ...] = (CI_HEALTH, FLAKINESS, PRECISION, ACCURACY, ON_CALL)
