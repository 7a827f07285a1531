"""Recognises layouts by their first lines. It reads LabVIEW's, and refuses the rarer ones by name."""

import re
from collections.abc import Sequence

from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.delimited import name_columns, split
from modeswarm_edge.parsing.schema import Syntax

_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?"
_TIMES_OF_DAY = rf'(?:[,;\t] *"?{_CLOCK}(?: ?(?:-|to) ?{_CLOCK})?"?){{23}}'
_REFUSED = {
    "an NEM12 meter file, with one day a record": r"\A\W*100,NEM1[23]|^200,.*\n300,\d{8},",
    "a table of one day a row, with a column for each time of day": _TIMES_OF_DAY,
    "a log whose columns are declared in a $COL line": r"^\$COL[,;]",
    "a TwinCAT Scope export, with a time column for each channel": r"^SampleTime\[ms\][,;\t ]",
}


def known_layout(lines: Sequence[str]) -> Syntax | None:
    head = "\n".join(line[:1000] for line in lines[:100])
    for name, pattern in _REFUSED.items():
        if re.search(pattern, head, re.M):
            raise Refusal(f"it is {name}, which cannot be read; save it with one time a row, and one channel a column")
    return _labview(lines) if head.startswith("LabVIEW Measurement") else None


def _labview(lines: Sequence[str]) -> Syntax | None:
    """Return the syntax of a LabVIEW file, which has blocks of keys and values above each segment of readings."""
    ends = [number for number, line in enumerate(lines) if line.startswith("***End_of_Header***")]
    named = next((number for number, line in enumerate(lines) if line.startswith("X_Value")), None)
    if not ends:
        return None
    delimiter = "," if any(re.match(r"Separator.Comma", line) for line in lines[: ends[0]]) else "\t"
    start = (ends[:2][-1] if named is None else named) + 1
    width = max((len(split(line, delimiter)) for line in lines[start : start + 20]), default=0)
    header = ["X_Value"] if named is None else split(lines[named], delimiter)
    columns = name_columns(header, max(width, len(header)))
    return Syntax("delimited", delimiter, columns, has_header=True, preamble_lines=start, has_header_blocks=True)
