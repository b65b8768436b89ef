from datetime import date

from firstfault.streams.incidents.duty_log import DutyLog
from tests.support.incidents import DAY, MINUTE, REPO, Duty, finding


def day(duty, number):
    log = DutyLog(REPO, duty.incidents(), None, "en", duty.now)
    return log.markdown(date(2026, 9, number), date(2026, 9, number))


def test_the_spells_of_a_reopened_incident_do_not_share_their_facts():
    duty = Duty()
    duty.order(duty.broken(), "ack", by="oncall-c")
    duty.job("build")
    duty.job("build")
    duty.wait(2 * DAY)
    duty.pull_request(20, "author-z", "merged")
    duty.broken()
    duty.pass_time(3 * MINUTE)
    assert "author-z" not in day(duty, 1) and "oncall-c acknowledged" in day(duty, 1)
    assert "author-z" in day(duty, 3) and "(reopened, open for 5m)" in day(duty, 3)


def test_a_loss_that_is_not_finite_is_a_ce_problem():
    duty = Duty()
    duty.job("train", finding("loss is nan", "loss_nan"))
    assert "loss is nan" in day(duty, 1).partition("### CI problems")[0]
