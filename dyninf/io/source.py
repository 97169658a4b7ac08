"""A text file being read token by token, and the errors that point into it."""

import codecs
import re

import numpy as np

from dyninf._jit import Ints
from dyninf.io.streams import COMPRESSORS, File, FormatError, name_of, unpacked
from dyninf.io.tokens import Cursor, read_integers, skip_token

BATCH = 1 << 20  # tokens a kernel call, so that Ctrl-C is heard between calls
ANY_INTEGER = 2**63 - 1

_SHOWN_TOKEN = re.compile(rb"[^\s#]{0,40}")


class Source:
    """The unpacked bytes of one file, and a cursor in them."""

    def __init__(self, file: File, format: str | None = None, max_bytes: int | None = None) -> None:
        self.path = name_of(file)
        self.text = unpacked(file, format, max_bytes)[0].removeprefix(codecs.BOM_UTF8)
        self.cursor = Cursor(text=np.frombuffer(self.text, np.uint8))

    def room_for(self, declared: int) -> int:
        """Return how many slots to allocate for `declared` tokens, without trusting that number.

        If they cannot all be there, this is more than the rest of the file can fill, so reading
        meets a fault before it runs out of slots.
        """
        return min(declared, (len(self.text) - self.cursor.position) // 2 + 2)

    def word(self) -> str:
        """Read the next token, which is empty at the end of the file."""
        skip_token(self.cursor)
        return self.token

    def integers(self, declared: int, least: int = 0, most: int = ANY_INTEGER) -> Ints:
        """Read up to `declared` integers: fewer if a token is not one in range, or the file ends."""
        values = np.empty(self.room_for(declared), np.int64)
        for start in range(0, len(values), BATCH):
            batch = values[start : start + BATCH]
            count = read_integers(self.cursor, batch, least, most)
            if count < len(batch):
                return values[: start + count]
        return values

    def count(self, meaning: str, most: int) -> int:
        values = self.integers(1, 0, most)
        if len(values) == 0:
            raise self.expected(f"{meaning} (a whole number up to {most})")
        return int(values[0])

    @property
    def token(self) -> str:
        """The latest token, or its beginning if it is long."""
        found = _SHOWN_TOKEN.match(self.text, self.cursor.token)
        return found[0].decode(errors="replace") if found else ""

    def error(self, cause: str) -> FormatError:
        """Return an error on the line of the latest token, or on the last line if the file has ended."""
        end = self.cursor.token if self.token else len(self.text.rstrip())
        line_feeds, returns, pairs = (self.text.count(ending, 0, end) for ending in (b"\n", b"\r", b"\r\n"))
        return FormatError(self.path, 1 + line_feeds + returns - pairs, cause)

    def expected(self, what: str) -> FormatError:
        """Return the error for a latest token that is not `what`."""
        token = self.token
        if not token:
            return self.error(f"the file ends early: expected {what}")
        if "\0" in token or "\N{REPLACEMENT CHARACTER}" in token:
            return self.error(
                f"expected {what}, found bytes that are not ASCII or UTF-8 text; "
                f"a compressed file needs its suffix ({', '.join(COMPRESSORS)})"
            )
        advice = "; use a decimal point, and white space between numbers" if re.search(r"\d,", token) else ""
        return self.error(f"expected {what}, found {token!r}{advice}")
