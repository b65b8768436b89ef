"""Makes a value of any stored type with every field set, so that nobody has to write samples."""

from itertools import count

from msgspec import inspect


def sample(kind):
    return _fill(inspect.type_info(kind), "", count(2))


def _fill(info, name, numbers):
    """No two numbers are equal, so fields that swap places show."""
    match info:
        case inspect.StructType() | inspect.NamedTupleType():
            return info.cls(**{field.name: _fill(field.type, field.name, numbers) for field in info.fields})
        case inspect.UnionType():
            return _fill(next(t for t in info.types if not isinstance(t, inspect.NoneType)), name, numbers)
        case inspect.LiteralType():
            return info.values[-1]
        case inspect.EnumType():
            return list(info.cls)[-1]
        case inspect.CollectionType():
            return (_fill(info.item_type, name, numbers),)
        case inspect.TupleType():
            return tuple(_fill(item, name, numbers) for item in info.item_types)
        case inspect.DictType():
            return {_fill(info.key_type, name, numbers): _fill(info.value_type, name, numbers)}
    number = next(numbers)
    return {
        inspect.BoolType: True,
        inspect.IntType: number,
        inspect.FloatType: number + 0.5,
        inspect.StrType: f"{name}-{number}",
        inspect.BytesType: f"{name}-{number}".encode(),
    }[type(info)]
