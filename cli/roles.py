"""The parts of the pipeline that a cluster's workers can share out."""

from enum import StrEnum


class Role(StrEnum):
    API = "api"
    DIAGNOSE = "diagnose"
    REPORT = "report"
    STORE = "store"
    NOTIFY = "notify"
