"""Describes everything that is compiled into a kernel, so that its cache knows when it is stale."""

import pickle
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def of_kernel(kernel: Any) -> list[str]:
    """Strings that describe a kernel's code, and each function, constant and class that it uses."""
    return list(_describe(kernel, names=(), seen=set()))


def of_type(numba_type: Any) -> list[str]:
    """Strings that describe an argument's type, with the field names that Numba leaves out."""
    words = [str(numba_type)]
    if hasattr(numba_type, "instance_class"):
        words.append(_describe_class(numba_type.instance_class))
    for member in getattr(numba_type, "types", ()):
        words += of_type(member)
    return words


def _describe(value: Any, names: tuple[str, ...], seen: set[FunctionType]) -> Iterator[str]:
    """Strings that change whenever a value that a kernel uses changes.

    `names` are the names in the code that uses the value. If the value is one of our modules, only
    those attributes of it are described.
    """
    if hasattr(value, "py_func"):
        for option, setting in sorted(value.targetoptions.items()):
            yield f"{option}={sorted(setting) if isinstance(setting, set) else setting}"
        yield from _describe_function(value.py_func, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__.startswith("blunt."):
            yield from _describe_names(vars(value), names, seen)
    elif isinstance(value, type):
        yield _describe_class(value)
    elif isinstance(value, np.ndarray):
        yield pickle.dumps(value).hex()
    elif callable(value):  # a function of NumPy or Python, whose versions are in the cache's key
        yield value.__name__
    else:
        yield repr(value)


def _describe_function(function: FunctionType, seen: set[FunctionType]) -> Iterator[str]:
    yield f"{function.__module__}.{function.__qualname__}"
    if function in seen:
        return
    seen.add(function)
    yield repr(function.__defaults__)
    for code in _with_inner_code(function.__code__):
        constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
        yield repr((code.co_code, code.co_names, code.co_varnames, constants))
        yield from _describe_names(function.__globals__, code.co_names, seen)
    for cell in function.__closure__ or ():
        yield from _describe(cell.cell_contents, function.__code__.co_names, seen)


def _describe_names(
    namespace: dict[str, Any], names: tuple[str, ...], seen: set[FunctionType]
) -> Iterator[str]:
    """Describe each of these names that the namespace defines."""
    for name in names:
        if name in namespace:
            others = tuple(other for other in names if other != name)
            yield from _describe(namespace[name], others, seen)


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


def _describe_class(kind: type) -> str:
    fields = getattr(kind, "_fields", ())
    defaults = getattr(kind, "_field_defaults", {})
    return f"{kind.__module__}.{kind.__qualname__}{fields}{defaults}"
