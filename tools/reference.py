"""Write docs/reference.md from the docstrings of the public names: `python tools/reference.py`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import staymode as sm

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"
SECTIONS = {
    "Data": ("data", "logs", "errors"),
    "Models": ("model", "mixture"),
    "Obstacles and constraints": ("obstacles",),
    "Planning": ("planning",),
    "Certificates and roll-outs": ("certificate", "problem", "rollout"),
    "Control": ("control",),
    "Exploring": ("exploration", "study"),
    "Files, reports and plots": ("storage", "cache", "report"),
}
PREAMBLE = """# Python reference

This page is made from the docstrings by `python tools/reference.py`. Everything is in `import staymode as sm`. Arrays
go in and come out as NumPy arrays in your own units. N is rows, D states, U controls, K modes and T steps. Bad input
raises `sm.InputError`. The same seed gives the same result on the same machine. Numbers such as 4.41 are the thesis's
equations. The tests run every example, after these lines:

```python
import numpy as np
import staymode as sm
from staymode import envs

room = envs.room1()
data = sm.Transitions(*room.sample(2000))
model = sm.fit(data)
plan = sm.plan(model, room.start, room.target)
```
"""
# A line that describes arguments or fields begins with their names and a colon.
ENTRY = re.compile(r"(\w+(?:, \w+)*): ")


def signature(name, thing):
    """Without annotations, which the editor shows."""
    try:
        parameters = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
    except ValueError:
        return name
    return name + str(inspect.Signature([p for p in parameters if p.name != "self"]))


def paragraph(text):
    if text.startswith(">>>"):
        return f"```pycon\n{text}\n```"
    if not ENTRY.match(text):
        return text
    return "\n".join(ENTRY.sub(r"- `\1`: ", line, count=1) if ENTRY.match(line) else line for line in text.split("\n"))


def described(thing):
    return "\n\n".join(map(paragraph, inspect.cleandoc(thing.__doc__).split("\n\n")))


def members(cls):
    """The public methods and properties that have a docstring, inherited ones too."""
    found = {}
    for base in (base for base in cls.__mro__[::-1] if base.__module__.startswith("staymode")):
        for name, member in vars(base).items():
            member = getattr(member, "__func__", member)
            is_value = isinstance(member, property | cached_property)
            if not name.startswith("_") and (is_value or inspect.isfunction(member)) and member.__doc__:
                found[name] = (name if is_value else signature(name, member)), member
    return found.values()


def entry(name):
    thing = getattr(sm, name)
    parts = [f"### {name}", f"`{signature(name, thing)}`", described(thing)]
    for call, member in members(thing) if inspect.isclass(thing) else ():
        parts += [f"**`{name}.{call}`**", described(member)]
    return "\n\n".join(parts)


def page():
    homes = {name: getattr(sm, name).__module__.split(".")[1] for name in sm.__all__}
    assert set(homes.values()) <= {package for packages in SECTIONS.values() for package in packages}
    parts = [PREAMBLE.strip()]
    for title, packages in SECTIONS.items():
        names = sorted((name for name in homes if homes[name] in packages), key=lambda name: (name[0].isupper(), name))
        parts += [f"## {title}", *map(entry, names)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
