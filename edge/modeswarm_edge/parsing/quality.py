"""Reads the quality that a historian gives each reading: a word such as Good or Bad, or a code of OPC DA."""

import re

import numpy as np

from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.table import texts_of

_GOOD_WORD = re.compile(r"good|ok$|valid|true$|yes$", re.I)
_BAD_WORD = re.compile(r"bad|uncertain|invalid|questionable|suspect|stale|false$|no$", re.I)
_LINK_FAILURE = re.compile(r"down|offline|time ?out|stale|no data|(comm|i/o)\w* ?(fail|err|loss|lost|timeout)", re.I)
_BAD_FLAG = re.compile("down|fault|stale|disabled|null")  # of Niagara's, which stand in braces
_OPC_DA_GOOD = range(192, 224)


def is_quality(column: Column) -> bool:
    if not names.is_quality(column.name) or not len(column.cells):
        return False
    if column.is_numeric:
        named_quality = "qual" in names.words(column.name) or 192 in column.values
        is_good = np.isin(column.values, _OPC_DA_GOOD)
        is_opc_da = is_good.mean() > 0.2 and column.distinct <= 8 and not (column.values % 4).any()
        return named_quality and bool(is_opc_da and column.values.max() < 256)
    if all(word.startswith("{") for word in column.texts):
        return "{ok}" in column.texts
    if set(column.texts) > {"ok"} and all(word == "ok" or _LINK_FAILURE.match(word) for word in column.texts):
        return True
    says_quality = "qual" in names.words(column.name) or any(word.startswith(("good", "bad")) for word in column.texts)
    is_air_quality = names.words(column.name).startswith(("air", "water"))
    mostly_known = 2 * sum(n for word, n in column.texts.items() if _GOOD_WORD.match(word) or _BAD_WORD.match(word))
    return says_quality and not is_air_quality and mostly_known > column.texts.total()


def is_bad(cells: np.ndarray) -> np.ndarray:
    """Return which cells mark their reading as bad. An empty cell does not."""
    texts = texts_of(cells).tolist()
    verdicts = {text: bool(text) and not _is_good(text) for text in set(texts)}
    return np.array([verdicts[text] for text in texts], bool)


def _is_good(text: str) -> bool:
    if text.startswith("{"):
        return not _BAD_FLAG.search(text.lower())
    try:
        return int(float(text)) in _OPC_DA_GOOD
    except (ValueError, OverflowError):
        return bool(_GOOD_WORD.match(text))
