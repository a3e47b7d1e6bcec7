"""Names from a model, as identifiers and as comments that are safe in every target's language."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import quote

#: Rust's keywords, and what a generated crate calls things. In C, every name has a prefix.
RESERVED = frozenset(
    """abstract as async await become box break const continue crate do dyn else enum extern false
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self
    static struct super trait true try type typeof union unsafe unsized use virtual where while
    yield alloc core std test main drop check_length""".split()  # noqa: SIM905
)
_HELPER = re.compile(r"(min|max)_([iuf]\d+|isize)")
_MOST_CHARACTERS = 60


def identifiers(names: Iterable[str]) -> Iterator[str]:
    """In snake case and all different, even on a file system that ignores case."""
    taken: set[str] = set()
    for name in names:
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", letters).lower())
        stem = "_".join(words)[-_MOST_CHARACTERS:].lstrip("_")
        if not stem[:1].isalpha() or stem in RESERVED or _HELPER.fullmatch(stem):
            stem = f"node_{stem}".rstrip("_")
        numbered = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
        # C keeps "_t" for types, and HLS adds "_tb" to a name for one of its files.
        taken.add(
            chosen := next(
                n for n in numbered if n not in taken and not f"_{n}".endswith(("_t", "_tb"))
            )
        )
        yield chosen


def comment(name: str) -> str:
    """Percent-encoding leaves nothing that could end a comment or a line."""
    return quote(name[:200], safe="/: ", errors="replace")
