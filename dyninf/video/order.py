"""The order of frames, from the numbers in their names."""

import re
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path

# Two dots or more, as in 2024.1.15, separate whole numbers.
_DECIMAL = r"(?<!\d)(?<!\d\.)\d+\.(\d+)(?!\.?\d)"
_SCIENTIFIC = r"\d(?:\.\d+)?e[-+]\d\d(?!\d)"


def in_order(names: Collection[str]) -> list[str]:
    """Sort frame2 before frame10, 0.15 before 0.2, and z-5 before z0. All the names together tell how to read one."""
    pattern = rf"{_SCIENTIFIC}|{_DECIMAL}|\d+" if _has_decimals(names) else r"\d+"
    numbers = {name: list(re.finditer(pattern, name.casefold())) for name in names}
    prefixes = {number.string[: number.start()] for found in numbers.values() for number in found}

    def key(name: str) -> tuple[list[str | Decimal], str]:
        text, end = name.casefold(), 0
        tokens: list[str | Decimal] = []
        for number in numbers[name]:
            start = number.start() - _is_negative(text[: number.start()], prefixes)
            tokens += text[end:start], Decimal(text[start : number.end()])
            end = number.end()
        return [*tokens, text[end:]], name

    return sorted(names, key=key)


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the files with these suffixes in order, without hidden ones such as the ._frame1.png of macOS."""
    found = [path for path in folder.iterdir() if path.suffix.lower() in suffixes and path.is_file()]
    shown = [path for path in found if not path.name.startswith(".")]
    ranks = {stem: rank for rank, stem in enumerate(in_order({path.stem for path in shown}))}
    return sorted(shown, key=lambda path: (ranks[path.stem], path.suffix))


def _has_decimals(names: Collection[str]) -> bool:
    """Return whether dots are decimal points. In 1.9 beside 1.10 they are not: such a fraction has no trailing zero."""
    fractions = {digits for name in names for digits in re.findall(_DECIMAL, name)}
    shortest = min(map(len, fractions), default=0)
    longer = [digits for digits in fractions if len(digits) > shortest]
    counted = any(digits[-1] == "0" for digits in longer) and not any(digits[0] == "0" for digits in longer)
    return bool(fractions) and not counted


def _is_negative(prefix: str, prefixes: Collection[str]) -> bool:
    """Return whether `prefix` ends in a minus sign: a hyphen that joins nothing, or that other names do without."""
    before = prefix[:-1]
    return prefix.endswith("-") and (before[-1:] in ("", "_", "=") or before in prefixes)
