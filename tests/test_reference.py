"""The reference names everything public, with the parameters that it has today."""

import functools
import importlib
import inspect
import re
from pathlib import Path

PAGE = (Path(__file__).parent.parent / "docs" / "reference.md").read_text(encoding="utf-8")
PARTS = ["fusion", "io", "learning", "plot", "search", "video"]
NOT_CONSTRUCTED = {"Branching", "Mark", "Potential", "Result", "SearchResult"}


def public(module):
    for name in module.__all__:
        value = getattr(module, name)
        if not inspect.ismodule(value):
            yield name, value
        for owner in value.__mro__ if inspect.isclass(value) else ():
            for member, kind in vars(owner).items() if owner.__module__.startswith("dyninf") else ():
                is_call = inspect.isroutine(kind) or isinstance(kind, property | functools.cached_property)
                is_field = member in getattr(owner, "_fields", ())
                if is_call and not is_field and not member.startswith("_") and member != "pack":
                    yield member, getattr(value, member)


def test_every_public_name_has_a_row_with_its_parameters():
    missing = []
    for title in ["dyninf", *(f"dyninf.{part}" for part in PARTS)]:
        section = PAGE.partition(f"\n## `{title}`\n")[2].partition("\n## ")[0]
        rows = [
            (name, re.findall(r"(?:\(|, )\**([A-Za-z_]\w*)", arguments))
            for name, arguments in re.findall(r"^\| `(?:\w+\.)?(\w+)(.*?)` \|", section, re.MULTILINE)
        ]
        for name, value in public(importlib.import_module(title)):
            has_parameters = callable(value) and name not in NOT_CONSTRUCTED
            parameters = [p for p in inspect.signature(value).parameters if p != "self"] if has_parameters else []
            if (name, parameters) not in rows and not (title == "dyninf.search" and f"`Result.{name}" in PAGE):
                missing.append(f"{title}: {name}({', '.join(parameters)})")
    assert missing == []
