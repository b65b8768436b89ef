from tests.support.model_fixtures import KEY, NAME


def test_a_model_that_answers(doctor, model):
    report = doctor(model.settings(), **model.environ)
    report.says()
    assert f"{NAME} answers" in report.text
    assert model.requests[0]["max_completion_tokens"] <= 16


def test_a_missing_key_a_wrong_key_and_a_wrong_name(doctor, model):
    doctor(model.settings()).says(fix=["MODEL_KEY, which is not set"])
    doctor(model.settings().replace(NAME, "model-b"), **model.environ).says(fix=["`model-b` does not exist"])
    report = doctor(model.settings(), MODEL_KEY=f"{KEY}-old")
    report.says(fix=["Incorrect API key"])
    assert KEY not in report.text
