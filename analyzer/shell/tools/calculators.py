"""`expr`, `bc` and one-line `awk` programs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import ROUND_DOWN, Decimal, localcontext
from itertools import pairwise
from typing import NamedTuple, TypeVar

from analyzer.shell.expansion.arithmetic import OPERATIONS, calculate
from analyzer.shell.limits import check_nesting
from analyzer.shell.syntax.escapes import unescape
from analyzer.shell.text import given, string
from analyzer.shell.tools.filters import Call, UnsupportedError
from analyzer.shell.tools.printing import formatted
from analyzer.source import HOLE

_Number = TypeVar("_Number", float, Decimal)
_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_LEVELS = (_COMPARISONS, ("+", "-"), ("*", "/", "%"), ("^",))
_MAX_DIGITS = 100


def expr(call: Call) -> str:
    words = [field.text for field in call.fields[1:]]
    if len(words) == 1:
        result = words[0]
    elif len(words) == 2 and words[0] == "length":
        result = str(len(words[1]))
    elif words and all(re.fullmatch(r"-?\d{1,18}|[-+*/%()=<>]|[<>!]=", word) for word in words):
        terms = ["==" if word == "=" else str(int(word)) if word[-1].isdecimal() else word for word in words]
        result = calculate(call.shell, given(" ".join(terms)), call.inputs[0])[1].text
    else:
        raise UnsupportedError
    call.code = 1 if result in ("", "0") else 0
    return result + "\n"


def _evaluate(
    text: str, operand: Callable[[str], _Number], apply: Callable[[str, _Number, _Number], _Number]
) -> _Number:
    pending = ["", *reversed(re.findall(r"[\d.]+(?:e[-+]?\d+)?|\$?\w+|[<>=!]=|\S", text))]

    def read(level: int, depth: int) -> _Number:
        check_nesting(depth)
        if level < len(_LEVELS):
            left = read(level + 1, depth)
            while pending[-1] in _LEVELS[level]:
                symbol = pending.pop()
                right = read(level if symbol == "^" else level + 1, depth + 1)
                if symbol in _COMPARISONS:
                    order = 1 if left > right else -1 if left < right else 0
                    left = operand("1" if OPERATIONS[symbol](order, 0) else "0")
                else:
                    left = apply(symbol, left, right)
            return left
        if not pending[-1]:
            raise UnsupportedError
        token = pending.pop()
        if token in ("-", "int"):
            if "^" in pending and token == "-":
                raise UnsupportedError
            number = read(level, depth + 1)
            return -number if token == "-" else operand(str(int(number)))
        if token != "(":
            return operand(token)
        number = read(0, depth + 1)
        if pending.pop() != ")":
            raise UnsupportedError
        return number

    result = read(0, 0)
    if pending != [""]:
        raise UnsupportedError
    return result


def bc(call: Call) -> str:
    text = call.read(call.parse("lq"))
    scale = 20 if "l" in call.options else 0

    def places(number: Decimal) -> int:
        return max(-int(number.as_tuple().exponent), 0)

    def operand(token: str) -> Decimal:
        if not re.fullmatch(r"-?[\d.]{1,40}", token):
            raise UnsupportedError
        return Decimal(token)

    def apply(symbol: str, left: Decimal, right: Decimal) -> Decimal:
        if symbol in "+-":
            return left + right if symbol == "+" else left - right
        if symbol == "%":
            return left - apply("/", left, right) * right
        if symbol == "*":
            exact, kept = left * right, min(places(left) + places(right), max(scale, places(left), places(right)))
        elif symbol == "/":
            exact, kept = left / right, scale
        else:
            exact = left ** int(right)
            kept = scale if right < 0 else min(places(left) * int(right), max(scale, places(left)))
        return exact.quantize(Decimal(1).scaleb(-kept), ROUND_DOWN)

    output = ""
    with localcontext() as context:
        context.prec = _MAX_DIGITS
        for statement in filter(str.strip, re.split(r"[;\n]", text)):
            if setting := re.fullmatch(r"\s*scale\s*=\s*(\d\d?)\s*", statement):
                scale = int(setting[1])
            else:
                number = _evaluate(statement, operand, apply)
                output += (re.sub(r"^(-?)0\.", r"\1.", f"{number:f}") if number else "0") + "\n"
    return output


class _AwkProgram(NamedTuple):
    # `BEGIN`, `END`, `NR == 3`, or empty for every line.
    when: str
    # `print` or `printf`.
    command: str
    arguments: str


def awk(call: Call) -> str:
    """One `print` or `printf` of fields, texts and sums, for each line, at the start or at the end."""
    text, *paths = call.parse("Fv", "Fv")
    when, command, arguments = _awk_program(text)
    texts = [field.text for field in call.fields]
    names = dict(value.split("=", 1) for option, value in pairwise(texts) if option == "-v")
    separator = unescape(call.options.get("F", " "))
    if len(separator) != 1:
        raise UnsupportedError
    terms = re.findall(r'(?:"[^"]*"|[^,"])+', arguments or "$0")
    output = []
    for number, line in _awk_lines(call, when, paths):
        if call.shell.out_of_steps(call.fields[0].written):
            raise UnsupportedError
        columns = line.split() if separator == " " or not line else line.split(separator)
        known = {f"${index}": column for index, column in enumerate([line, *columns])}
        known |= {**names, "NF": str(len(columns)), "NR": str(number), "$NF": columns[-1] if columns else ""}
        values = [_awk_value(term.strip(), known) for term in terms]
        call.shell.steps += 1 + len(arguments) // 10
        output.append(_awk_print(call, command, values))
    return "".join(output)


def _awk_program(text: str) -> _AwkProgram:
    form = re.fullmatch(r"(BEGIN|END|NR *== *\d+)?\s*\{\s*(printf?)\b([^{};]*);?\s*\}", text.strip())
    if not form:
        raise UnsupportedError
    arguments = form[3].strip()
    if form[2] == "printf" and arguments.startswith("(") and arguments.endswith(")"):
        arguments = arguments[1:-1]
    # Outside quotes and brackets, these send the output elsewhere.
    if re.search(r"[>|]", re.sub(r'"[^"]*"|\([^()]*\)', "", arguments)):
        raise UnsupportedError
    return _AwkProgram(form[1] or "", form[2], arguments)


def _awk_lines(call: Call, when: str, paths: list[str]) -> list[tuple[int, str]]:
    """The lines for which the program prints, with their numbers."""
    lines = list(enumerate([""] if when == "BEGIN" else call.lines(paths), 1))
    if when == "END":
        return lines[-1:] or [(0, "")]
    if when.startswith("NR"):
        return [(number, line) for number, line in lines if number == int(when.rpartition("=")[2])]
    return lines


def _awk_print(call: Call, command: str, values: list[str | float]) -> str:
    if command == "print":
        spelt = (
            value if isinstance(value, str) else str(int(value)) if value.is_integer() else f"{value:.6g}"
            for value in values
        )
        return " ".join(spelt) + "\n"
    template, *rest = values
    kinds = re.findall(r"%[-+ #\d.]*([a-z])", str(template))
    texts = [
        str(int(float(value))) if kind in "di" else str(value).removesuffix(".0")
        for kind, value in zip(kinds, rest, strict=True)
    ]
    if HOLE in (output := string(formatted(call.shell, given(str(template)), [given(text) for text in texts]))):
        raise UnsupportedError
    return output


def _awk_value(term: str, known: dict[str, str]) -> str | float:
    if term in known or re.fullmatch(r"\$\d+", term):
        return known.get(term, "")
    if re.fullmatch(r'"[^"]*"', term):
        return unescape(term[1:-1])
    return _evaluate(term, lambda token: float(known.get(token, token)), _awk_apply)


def _awk_apply(symbol: str, left: float, right: float) -> float:
    if symbol in "%^":
        return math.fmod(left, right) if symbol == "%" else math.pow(left, right)
    return left / right if symbol == "/" else {"+": left + right, "-": left - right, "*": left * right}[symbol]
