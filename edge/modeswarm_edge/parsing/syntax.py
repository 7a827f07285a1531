"""Finds which of the line formats a sample is in, and makes its parser."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, repeat

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.delimited import DelimitedParser
from modeswarm_edge.parsing.header import find_table
from modeswarm_edge.parsing.keyed import LINE_PARSERS, KeyedParser
from modeswarm_edge.parsing.layouts import known_layout
from modeswarm_edge.parsing.moments import read_moment
from modeswarm_edge.parsing.numbers import is_number
from modeswarm_edge.parsing.schema import Syntax
from modeswarm_edge.parsing.states import is_switch_word
from modeswarm_edge.parsing.table import LONGEST_LINE, Lines, Table, Tag, is_blank, is_comment

HEAD_LINES = 2000  # within which a table's header and its first readings must lie
_LINES_TRIED = 60
_ONLY_FIGURES = re.compile(r"(?:[-+\d.,;:/ \t]|(?<=\d)[TZ](?![:=]))*+")  # such a line names no value

Parser = DelimitedParser | KeyedParser
ONLY_A_HEADER = "it has only a header, and no rows; export it again, perhaps for other dates"


class NoReadings(Refusal):
    """Says that no line has held a reading so far. Later lines may yet bring some."""


def parser_for(
    syntax: Syntax, wanted: Collection[str] | None = None, types: Mapping[str, type] | None = None
) -> Parser:
    if syntax.format == "delimited":
        return DelimitedParser(syntax, wanted, types)
    return KeyedParser(syntax.format, wanted)


def find_syntax(sample: Sequence[Lines], settings: config.Source) -> Syntax:
    head = list(islice(chain.from_iterable(zip(lines.texts, repeat(lines)) for lines in sample), HEAD_LINES))
    if layout := known_layout([text for text, _ in head]):
        return layout
    filled = [(text, lines) for text, lines in head if not is_blank(text) and not is_comment(text)]
    tried = [replace(lines, texts=[text]) for text, lines in filled[:: max(1, len(filled) // _LINES_TRIED)]]
    has_header = any(text[0].isalpha() and "|" in text for text, _ in filled[:1])
    tried_as_keyed = [line for line in tried if line.topic or not _ONLY_FIGURES.fullmatch(line.texts[0])]
    scores = {
        name: sum(_has_reading(KeyedParser(name).parse(line)) for line in tried_as_keyed)
        for name in LINE_PARSERS
        if settings.format in (None, name) and not (name == "SHDR" and has_header)
    }
    keyed = next((name for name in scores if 2 * scores[name] > max(scores.values())), None)
    keyed_score = scores[keyed] if keyed else 0
    if settings.format in (None, "delimited") and 2 * keyed_score <= len(tried):
        texts = [text if len(text) <= LONGEST_LINE else "" for text, _ in head]
        if table := find_table(texts, settings):
            body = Syntax(table.format, table.delimiter, table.columns, fewest_cells=table.fewest_cells)
            if not keyed or sum(_has_reading(DelimitedParser(body).parse(line)) for line in tried) >= keyed_score:
                return table
    if not keyed and len(filled) == 1 and re.search(r"\w[,;\t|] ?\W?\w", filled[0][0]):
        raise NoReadings(ONLY_A_HEADER)
    if not keyed and len(filled) > 1 and all(read_moment(text.strip(",;\t| ")) for text, _ in filled[1:20]):
        cause = "its other columns are empty" if re.search(r"[,;\t|]", filled[0][0]) else "it has no other column"
        raise NoReadings(f"it has only times, as {cause}; export it again with the readings")
    if not keyed and any(len(text) > LONGEST_LINE for text, _ in filled):
        raise NoReadings(f"no line holds a reading, and some are longer than the limit of {LONGEST_LINE:,} characters")
    if not keyed:
        raise NoReadings("no line holds a reading; lines may be delimited numbers, name:value, JSON or line protocol")
    return Syntax(keyed)


def _has_reading(table: Table) -> bool:
    cells = (cell for column in table.columns.values() for cell in column.tolist() if not isinstance(cell, Tag))
    return any(is_number(cell) or is_switch_word(cell) for cell in cells)
