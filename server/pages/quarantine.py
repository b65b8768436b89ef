"""The form that puts a test into quarantine, or releases it."""

import msgspec
from msgspec import Struct

from firstfault.core.errors import InputError
from firstfault.core.identity import Repo, short_hash
from firstfault.server.api.quarantine import AddRequest, QuarantineEntries, RemoveRequest


class QuarantineForm(Struct, frozen=True):
    verb: str = ""
    owner: str = ""
    expires_in: str = "14d"
    reason: str = ""
    all_errors: bool = False
    shown: str = ""  # differs each time that the form is shown


def apply_form(entries: QuarantineEntries, repo: Repo, test: str, form: QuarantineForm, by: str) -> None:
    """A form that is sent twice makes one request, which takes effect once."""
    request = short_hash(form, by)
    fields = {"test": test, "reason": form.reason.strip()}
    terms = {"owner": form.owner, "expires_in": form.expires_in.strip(), "all_errors": form.all_errors}
    try:
        if form.verb == "add":
            entries.add(repo, msgspec.convert(fields | terms, AddRequest), by, request)
        elif form.verb == "remove":
            entries.remove(repo, msgspec.convert(fields, RemoveRequest), by, request)
        else:
            raise InputError("there is no such action; choose from add, remove")
    except msgspec.ValidationError as error:
        raise InputError("an owner has at most 100 characters, and a reason at most 500") from error
