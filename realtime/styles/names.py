"""The names of user styles and presets, which are also file names."""

import re
import unicodedata

MAX_NAME_LENGTH = 40
_JOINERS = "\u200c\u200d"  # part of the spelling in Persian and in Indic scripts


def fold_name(name: str) -> str:
    """Return the form in which Windows and macOS compare file names."""
    return unicodedata.normalize("NFC", name).lower()


def split_words(text: str) -> list[str]:
    """Return the runs of letters and digits, with their combining marks, which a regular expression's `\\w` omits."""
    kinds = "".join("M" if character in _JOINERS else unicodedata.category(character)[0] for character in text)
    return [text[match.start() : match.end()] for match in re.finditer("[LN][LNM]*", kinds)]
