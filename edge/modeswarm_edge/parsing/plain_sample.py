"""Parses the sample of a clean table at C speed. Cell by cell, that takes longer than reading a small file."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.delimited import DelimitedParser, split
from modeswarm_edge.parsing.numbers import proves_point
from modeswarm_edge.parsing.schema import Syntax
from modeswarm_edge.parsing.syntax import find_syntax
from modeswarm_edge.parsing.table import Lines, PackedLines, Table

_FIRST_LINES = 12  # that show the syntax, if most of them are rows and all the others then fit it
_FEWEST_LINES = 200
_FRACTION = re.compile(r"-?\d{1,10}\.\d*[1-9]\d*")  # is a measurement, whose spelling says nothing; 007 may be an id


def plain_sample(sample: Sequence[Lines], settings: config.Source) -> tuple[Table, Syntax] | None:
    """Return the sample's cells and their syntax, if it has a header and then only whole rows with decimal points."""
    names_labels = settings.where or settings.device_by or settings.tag or settings.time_fields or settings.quality
    if not sample or len(sample[0].texts) < _FEWEST_LINES or names_labels or settings.decimal == ",":
        return None
    first = replace(sample[0], texts=sample[0].texts[:_FIRST_LINES])
    try:
        syntax = find_syntax([first], settings)
        if (
            not syntax.has_header
            or 2 * syntax.preamble_lines >= _FIRST_LINES
            or syntax.fewest_cells != len(syntax.columns)
        ):
            return None
        rows = (split(text, syntax.delimiter) for text in first.texts[syntax.preamble_lines :])
        cells = [pair for row in rows for pair in zip(syntax.columns, row, strict=True)]
        if syntax.delimiter != "," and not any(proves_point(cell) for _, cell in cells):
            return None
        types = {name: float for name, cell in cells if _FRACTION.fullmatch(cell) and not names.is_time(name)}
        lines = PackedLines(b"".join(PackedLines.of(each.texts).content for each in sample))[syntax.preamble_lines :]
        if b"," in lines.content and (syntax.delimiter != "," or b'"' in lines.content):
            return None  # the points may group thousands
        table = DelimitedParser(syntax, types=types).parse_at_once(lines, 0, types)
    except (Refusal, ValueError):
        return None
    numbers = np.concatenate([each.start + np.arange(len(each.texts)) for each in sample])
    return Table(table.columns, numbers[syntax.preamble_lines :]), syntax
