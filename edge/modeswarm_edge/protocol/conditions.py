"""The language of rules, limits and derived channels: "supply - return > 5 and 10 < kW < 45 for 2 min".

Python's parser reads the text, and only the few kinds of node below are taken from its tree. Nothing is executed.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal

LONGEST_TEXT = 2000
_DEEPEST = 40
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "USub": np.negative,
    "UAdd": np.positive,
    "abs": np.abs,
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "Not": np.logical_not,
    "And": lambda *truths: reduce(np.logical_and, truths),
    "Or": lambda *truths: reduce(np.logical_or, truths),
}
_SECONDS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "row": 1}
_FOR = re.compile(rf"\s+for\s+(\d+(?:\.\d*)?)\s*({'|'.join(_SECONDS)})s?\s*$")
_SPELLINGS = {"≤": "<=", "≥": ">=", "≠": "!=", "<>": "!=", "−": "-", "×": "*", "&&": " and ", "||": " or "}
_MARK = "channel_"


class Term(NamedTuple):
    operation: str  # one of the above, "number" or "channel"
    operands: tuple  # terms; or the number; or the channel's place

    def on(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._value(rows), len(rows))

    def _value(self, rows: np.ndarray) -> Any:
        if self.operation in _OPERATIONS:
            return _OPERATIONS[self.operation](*(each._value(rows) for each in self.operands))
        return rows[:, self.operands[0]] if self.operation == "channel" else np.float64(self.operands[0])

    def walk(self) -> Iterator["Term"]:
        yield self
        for each in self.operands if self.operation in _OPERATIONS else ():
            yield from each.walk()

    @property
    def places(self) -> list[int]:
        """The places of its channels, in their order in the text."""
        return list(dict.fromkeys(each.operands[0] for each in self.walk() if each.operation == "channel"))


@dataclass(frozen=True)
class Condition:
    text: str = field(compare=False, repr=False)
    begins: Term
    until: Term | None = None  # it goes on holding until this does
    shortest: float = 0.0  # seconds for which a change must last, before it counts


def parse_condition(text: str, channels: Sequence[str]) -> Condition:
    """Return the condition that the text states. Raise Refusal if it cannot be read, or names no channel."""
    marked, shortest = _marked(text, channels), 0.0
    if lasting := _FOR.search(marked):
        marked, shortest = marked[: lasting.start()], float(lasting[1]) * _SECONDS[lasting[2]]
    reader = _Reader(text, channels, example="kW < 5")
    terms = [reader.read(part, is_truth=True) for part in re.split(r"\buntil\b", marked, maxsplit=1)]
    return Condition(text, terms[0], terms[1] if len(terms) > 1 else None, shortest)


def parse_formula(text: str, channels: Sequence[str]) -> Term:
    return _Reader(text, channels, example="supply - return").read(_marked(text, channels), is_truth=False)


def quoted(name: str) -> str:
    """Return a channel's name, as it can stand anywhere in a condition."""
    return f'"{name}"' if _is_number(name) or name.lower() in ("and", "or", "not", "until", "for", "abs") else name


def _is_number(name: str) -> bool:
    with suppress(ValueError):
        return float(name) is not None
    return False


def _marked(text: str, channels: Sequence[str]) -> str:
    """Put a plain word in the place of each channel, since a name may hold spaces, signs and brackets."""
    if len(text) > LONGEST_TEXT:
        raise Refusal(f"a condition or formula may have {LONGEST_TEXT:,} characters")
    text = " ".join(text.casefold().split())
    places = {" ".join(name.casefold().split()): place for place, name in enumerate(channels)}

    def pattern(name: str) -> str:
        plain = rf"(?<![\w.]){re.escape(name)}(?![\w.])"
        if quoted(name) != name:  # then it is a channel only where a condition begins
            plain = rf"(?:^|(?<= and )){re.escape(name)}(?= ?[<>]=? ?[^<>]*?(?: and |$))"
        return f'"{re.escape(name)}"|{plain}'

    names = sorted((name for name in places if name and name in text), key=len, reverse=True)
    if names:
        found = re.compile("|".join(map(pattern, names)))
        text = found.sub(lambda match: f" {_MARK}{places.get(match[0], places.get(match[0][1:-1]))} ", text)
    for spelling, sign in _SPELLINGS.items():
        text = text.replace(spelling, sign)
    text = re.sub(r"(?<![\w.])0+(?=\d)", "", text)  # Python refuses 05
    return re.sub(r"(?<![<>=!])=(?!=)", "==", text)


class _Reader:
    def __init__(self, text: str, channels: Sequence[str], example: str) -> None:
        self._channels = channels
        kind = "condition" if "<" in example else "formula"
        cure = "write numbers with a decimal point" if re.search(r"\d,\d", text) else f'write one such as "{example}"'
        self._refusal = Refusal(f'"{text}" is no {kind}; {cure}')

    def read(self, marked: str, is_truth: bool) -> Term:
        for words in re.finditer(r"(?<![\w.])[^\W\d][\w.]*(?: (?!and\b|or\b|not\b)[^\W\d][\w.]*)*", marked):
            name = re.sub(r"^((and|or|not)\b ?)+", "", words[0])
            if name and not name.startswith((_MARK, "abs", "inf", "nan")) and re.search("[<>=+*/-]", marked):
                raise Refusal(f'there is no channel "{name}"; the channels are {", ".join(self._channels[:40])}')
        spaced = re.sub(r"(?<=[\d.])(?=[a-df-z]|el)", " ", marked.strip())  # Python warns of 5and
        try:
            term = self._term(ast.parse(spaced, mode="eval").body, is_truth, depth=0)
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise self._refusal from None
        if not term.places:
            raise self._refusal
        return term

    def _term(self, node: ast.expr, is_truth: bool, depth: int) -> Term:
        if depth > _DEEPEST:
            raise self._refusal

        def term(operation: str, operands: Sequence[ast.expr], are_truths: bool = False) -> Term:
            if operation not in _OPERATIONS:
                raise self._refusal
            return Term(operation, tuple(self._term(each, are_truths, depth + 1) for each in operands))

        match node, is_truth:
            case ast.BoolOp(op, values), True:
                return term(type(op).__name__, values, are_truths=True)
            case ast.UnaryOp(ast.Not(), operand), True:
                return term("Not", [operand], are_truths=True)
            case ast.Compare(left, ops, others), True:
                sides = [left, *others]
                links = tuple(term(type(op).__name__, sides[n : n + 2]) for n, op in enumerate(ops))
                return links[0] if len(links) == 1 else Term("And", links)
            case ast.BinOp(left, op, right), False:
                return term(type(op).__name__, [left, right])
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)), False:
                return Term("number", (-float(number),))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand), False:
                return term(type(op).__name__, [operand])
            case ast.Call(ast.Name("abs"), [operand], []), False:
                return term("abs", [operand])
            case ast.Constant(int() | float() as number), False:
                return Term("number", (float(number),))
            case ast.Name("inf" | "infinity"), False:
                return Term("number", (np.inf,))
            case ast.Name(name), False if name.startswith(_MARK):
                if (place := int(name.removeprefix(_MARK))) < len(self._channels):
                    return Term("channel", (place,))
        raise self._refusal
