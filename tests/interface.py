"""Prints the public interface. tests/stored/interface.txt has what was released."""

import dataclasses
import inspect

import typer

import blunt
from blunt.cli import app


def arguments(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "" if each.kind == each.KEYWORD_ONLY else f" at {place}"
        if not each.name.startswith("_"):
            yield f"{name}({each.name}{where})"
            if each.default is not each.empty:  # a line of its own, since one may be added
                yield f"{name}({each.name} = {each.default!r})"


def lines():
    for name in blunt.__all__:
        thing = getattr(blunt, name)
        yield name
        if not (inspect.isclass(thing) and issubclass(thing, Exception)):
            yield from arguments(name, thing)
        if not inspect.isclass(thing):
            continue
        fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
        ours = [vars(base) for base in thing.__mro__ if base.__module__.startswith("blunt")]
        for member in sorted({field.name for field in fields}.union(*ours)):
            if not member.startswith(("_", "set_fit", "set_score")):
                yield f"{name}.{member}"
                if inspect.isroutine(method := getattr(thing, member, None)) and callable(method):
                    yield from arguments(f"{name}.{member}", method)
    for verb, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            for flag in option.opts + option.secondary_opts:
                yield f"blunt {verb} {flag} = {option.default!r}"


if __name__ == "__main__":
    print("\n".join(lines()))
