"""Describes every stored type as JSON, and says what today's types can no longer read of an earlier one.

Samples alone would miss a field that they leave at its default, which is not stored.
"""

import sys
from hashlib import sha256
from importlib import import_module
from typing import get_args

import msgspec
from msgspec import inspect

from firstfault.core.events import codec
from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import Failure
from firstfault.core.global_tables import GlobalTable
from firstfault.core.settings.root import Settings
from firstfault.server.rule_files import watched_rules
from firstfault.sinks.clickhouse.schema import migrations
from firstfault.streams.topology import diagnose_stage, incident_stage, notify_stage, report_stage
from firstfault.transport.embedded.database import MIGRATIONS
from firstfault.transport.workspace import StateRow

# Bytes that hold deflated MessagePack, by their class and field. Recording refuses one that is not listed.
PACKED = {
    "HeldVerdict.packed": Verdict,
    "Gate.paths": list[str],
    **dict.fromkeys(("FailureSet.packed", "Reading.failures", "Collection.batches"), list[Failure]),
}

_RECORDS = inspect.StructType | inspect.NamedTupleType | inspect.DataclassType | inspect.TypedDictType


def event_types():
    return {kind.__struct_config__.tag: kind for kind in get_args(codec._decoder().type)}


def state_types():
    """By `consumer/processor`, as their rows are stored."""
    settings = Settings()
    stages = [
        diagnose_stage(settings, watched_rules(settings.diagnosis)),
        report_stage(settings),
        incident_stage(settings),
        notify_stage(settings, None),
    ]
    return {f"{s.role}.{s.topic}/{p.name}": p.state_type for s in stages for p in s.processors}


def keeps_state(kind):
    return kind is not type(None)


def table_types():
    import_module("firstfault.server.pipeline")
    import_module("firstfault.cli.commands.dead_letters")
    modules = [module for name, module in sys.modules.items() if name.startswith("firstfault.")]
    return {
        t.name: t.row_type for module in modules for t in vars(module).values() if isinstance(t, GlobalTable)
    }


def migration_digests():
    """Comments and layout may change."""
    steps = {f"store {m.number}": m.statements for m in migrations()}
    steps |= {f"event log {number}": statements for number, statements in enumerate(MIGRATIONS, 1)}
    words = {name: " ".join(" ; ".join(statements).split()) for name, statements in steps.items()}
    return {name: sha256(sql.encode()).hexdigest() for name, sql in words.items()}


def describe():
    roots = {"Kafka's row of state": StateRow}
    roots |= {f"event {name}": kind for name, kind in event_types().items()}
    roots |= {f"state {name}": kind for name, kind in state_types().items() if keeps_state(kind)}
    roots |= {f"facts {name}": kind for name, kind in table_types().items()}
    return describe_types(roots)


def describe_types(roots):
    records = {}
    described = {name: _describe(inspect.type_info(kind), records) for name, kind in sorted(roots.items())}
    return {"roots": described, "records": records}


def _describe(info, records):
    if isinstance(info, _RECORDS):
        name = f"{info.cls.__module__.removeprefix('firstfault.')}.{info.cls.__qualname__}"
        if name not in records:
            records[name] = {}  # it may contain itself
            records[name] = _describe_record(info, records)
        return {"record": name}
    match info:
        case inspect.Metadata():
            return _describe(info.type, records)
        case inspect.UnionType():
            return {"either": [_describe(member, records) for member in info.types]}
        case inspect.LiteralType():
            return {"values": list(info.values)}
        case inspect.EnumType():
            return {"values": [member.value for member in info.cls]}
        case inspect.CollectionType():
            return {"list": [_describe(info.item_type, records)]}
        case inspect.TupleType():
            return {"tuple": [_describe(item, records) for item in info.item_types]}
        case inspect.DictType():
            return {"dict": [_describe(info.key_type, records), _describe(info.value_type, records)]}
    return type(info).__name__.removesuffix("Type").lower()


def _describe_record(info, records):
    is_struct = isinstance(info, inspect.StructType)
    return {
        "tag": info.tag if is_struct else None,
        "array": info.array_like if is_struct else isinstance(info, inspect.NamedTupleType),
        "fields": {field.encode_name: _describe(field.type, records) for field in info.fields},
        "defaults": {field.encode_name: _default(field) for field in info.fields if not field.required},
        "omits": is_struct and info.cls.__struct_config__.omit_defaults,
    }


def _default(field):
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    if isinstance(value, list | tuple | set | frozenset | dict) and not value:
        return "empty"
    return type(value).__name__ if isinstance(value, msgspec.Struct) else repr(msgspec.to_builtins(value))


def breaks(earlier, today):
    """Name each change that would lose, refuse or misread something that the earlier types stored."""
    comparison = _Comparison(earlier["records"], today["records"])
    found = []
    for name, kind in earlier["roots"].items():
        now = today["roots"].get(name)
        found += comparison.of(kind, now, name) if now else [f"{name} is gone"]
    return list(dict.fromkeys(found))


class _Comparison:
    """Records are matched by their place, since a class with no tag may be renamed or moved."""

    def __init__(self, earlier, today):
        self._earlier, self._today, self._compared = earlier, today, {}

    def of(self, old, new, place):
        (old_form, was), (new_form, now) = _split(old), _split(new)
        if old_form == "either":
            return [problem for member in was for problem in self.of(member, new, place)]
        if new_form == "either":
            alike = [member for member in now if _split(member)[0] == old_form] or now
            return min((self.of(old, member, place) for member in alike), key=len)
        if (old_form, new_form) in (("int", "float"), ("values", "str")) or new_form == "any":
            return []
        if old_form != new_form or (old_form == "tuple" and len(was) != len(now)):
            return [f"{place} has another type"]
        if old_form == "values":
            return [f"{place} no longer takes {value!r}" for value in was if value not in now]
        if old_form == "record":
            if (was, now) not in self._compared:
                self._compared[was, now] = []
                self._compared[was, now] = list(self._records(self._earlier[was], self._today[now], was))
            return self._compared[was, now]
        return [problem for pair in zip(was, now, strict=True) for problem in self.of(*pair, place)]

    def _records(self, old, new, name):
        if (old["tag"], old["array"]) != (new["tag"], new["array"]):
            yield f"{name} has another tag or layout"
        if old["array"] and list(new["fields"])[: len(old["fields"])] != list(old["fields"]):
            yield f"{name} is stored by position, so it may gain fields only at its end"
        for field, kind in old["fields"].items():
            if field not in new["fields"]:
                yield f"{name}.{field} is gone"
                continue
            yield from self.of(kind, new["fields"][field], f"{name}.{field}")
            default = old["defaults"].get(field)
            if old["omits"] and default and _unnamed(new["defaults"].get(field)) != _unnamed(default):
                yield f"{name}.{field} has another default, and the old one was not stored"
        for field in new["fields"].keys() - old["fields"].keys() - new["defaults"].keys():
            yield f"{name}.{field} is new and has no default"


def _unnamed(default):
    """A default that is a record is described by its class's name, which may change."""
    is_record = (
        default and default.isidentifier() and default not in ("None", "True", "False", "empty", "inf", "nan")
    )
    return "record" if is_record else default


def _split(kind):
    return (kind, []) if isinstance(kind, str) else next(iter(kind.items()))
