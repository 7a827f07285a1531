"""Gives states such as RUN, STOP and FAULT the same numbers on every device of a fleet."""

import unicodedata
import zlib

from modeswarm_edge.protocol.roles import MOST_STATES

_OPPOSITES = [
    ("on", "off"),
    ("true", "false"),
    ("yes", "no"),
    ("run", "stop"),
    ("running", "stopped"),
    ("open", "closed"),
    ("active", "inactive"),
    ("enabled", "disabled"),
    ("occupied", "unoccupied"),
    ("detected", "clear"),
    ("ein", "aus"),
]
SWITCH_WORDS = {word: code for on, off in _OPPOSITES for word, code in ((on, 1), (off, 0))}
_FIRST_CODE = 2
LONGEST_STATE = 32  # characters


def plain_word(cell: str) -> str:
    """Return one spelling for a word that differs only in letter case or Unicode form."""
    return unicodedata.normalize("NFKC", cell).strip().casefold()


def state_code(word: str, codes: dict[str, float]) -> float | None:
    """Return the plain word's code, which is added to `codes` if it is new; None if no code is left.

    The code follows from the word alone, unless another word of this channel already has it.
    """
    if word not in codes and len(word) <= LONGEST_STATE:
        start = zlib.crc32(word.encode(errors="replace"))
        candidates = [SWITCH_WORDS[word]] if word in SWITCH_WORDS else []
        candidates += [_FIRST_CODE + (start + step) % MOST_STATES for step in range(MOST_STATES)]
        taken = set(codes.values())
        if free := [code for code in candidates if code not in taken]:
            codes[word] = free[0]
    return codes.get(word)


def is_switch_word(cell: object) -> bool:
    return isinstance(cell, str) and not cell[:1].isdigit() and plain_word(cell) in SWITCH_WORDS


def switch_pair(cell: str) -> tuple[str, str] | None:
    """Return the two opposite words of which the cell is one."""
    word = plain_word(cell)
    return next((pair for pair in _OPPOSITES if word in pair), None)
