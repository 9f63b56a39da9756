"""Every public name has an example in its docstring, which runs and prints what it says."""

import doctest
import inspect
from functools import cached_property

import pytest
from matplotlib import pyplot

import blunt


def is_method(member):
    return inspect.isfunction(member) or inspect.ismethod(member)  # the latter is a class method


def public_properties(cls):
    for name, member in inspect.getmembers(cls):
        if isinstance(member, property | cached_property) and not name.startswith("_"):
            getter = member.fget if isinstance(member, property) else member.func
            if getter.__module__.startswith("blunt"):
                yield name, getter


def public_methods(cls):
    """Those that blunt defines, which leaves out what a class inherits from scikit-learn."""
    for name, method in inspect.getmembers(cls, is_method):
        if not name.startswith("_") and method.__module__.startswith("blunt"):
            yield name, method


def public_objects():
    found = {}
    for name in blunt.__all__:
        thing = getattr(blunt, name)
        found[name] = thing
        if inspect.isclass(thing):
            for method_name, method in [*public_methods(thing), *public_properties(thing)]:
                if method not in found.values():  # two classes may share a method
                    found[f"{name}.{method_name}"] = method
    return found


PUBLIC = public_objects()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_prints_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # some examples write a file
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    differences = []
    outcome = runner.run(example, out=differences.append)
    pyplot.close("all")
    assert outcome.attempted > 0
    assert outcome.failed == 0, "".join(differences)
