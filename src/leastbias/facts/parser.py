"""The grammar of a fact: expressions joined by comparisons, and optional noise."""

import math
from typing import NamedTuple

from leastbias.errors import InputError
from leastbias.facts.constraints import Fact, validate_fact
from leastbias.facts.expression_parser import ExpressionParser, ParsedExpression, VariableTypes
from leastbias.facts.expressions import Expression, apply_operation, make_constant
from leastbias.facts.operations import COMPARISONS, PRECEDENCE

# At a fact's top level, comparisons separate the operands.
_OPERAND_PRECEDENCE = PRECEDENCE["=="]


class _ComparisonChain(NamedTuple):
    operands: list[ParsedExpression]
    operand_texts: list[str]
    relations: list[str]  # "<", "=" or ">"; strict and non-strict inequalities mean the same


def parse_expression(text: str, variables: VariableTypes) -> Expression:
    """Parse a function of the columns.

    Parameters
    ----------
    text : str
        A numeric or Boolean expression, such as ``age**2`` or ``sex == 'f'``.
    variables : mapping
        The type of each column: `float`, `bool`, `str`, its `SupportValues`, or its labels.

    Returns
    -------
    Expression

    Raises
    ------
    InputError
        If `text` is invalid. Its `location` gives the span of characters.
    """
    _check_is_text(text)
    parser = ExpressionParser(text, variables, allow_columns=True)
    expression = parser.parse_numeric().expression
    parser.expect_token("end")
    return expression


def parse_fact(text: str, variables: VariableTypes, *, total: float | None = None) -> Fact:
    """Parse a fact, or a statistic without a target.

    Parameters
    ----------
    text : str
        For example ``mean(x) = 4.5``, ``1 <= sd(x) <= 2 +- 0.1`` or ``P(x > 3)``.
    variables : mapping
        The type of each column: `float`, `bool`, `str`, its `SupportValues`, or its labels.
    total : float, optional
        The sum of a table's weights. Without it the statistic ``total`` is an error.

    Returns
    -------
    Fact

    Raises
    ------
    InputError
        If `text` is invalid. For a syntax error, `location` gives the span of characters.
    Infeasible
        If the lower bound exceeds the upper.
    """
    _check_is_text(text)
    parser = ExpressionParser(text, variables, total=total)
    chain = _parse_comparison_chain(parser)
    noise = _parse_noise(parser)
    parser.expect_token("end")

    if len(chain.operands) == 2 and not any(o.expression.is_constant for o in chain.operands):
        chain = _subtract_right_operand(chain)
    statistic_index = _find_statistic_index(parser, chain)
    statistic = chain.operands[statistic_index].expression
    lower, upper = _extract_bounds(parser, chain, statistic_index)
    name = chain.operand_texts[statistic_index]
    return validate_fact(Fact(text.strip(), name, statistic, lower, upper, noise))


def _check_is_text(text: object) -> None:
    if not isinstance(text, str):
        raise InputError(f"A fact is text, such as 'mean(x) = 4.5'; got {text!r:.60}.")


def _parse_comparison_chain(parser: ExpressionParser) -> _ComparisonChain:
    chain = _ComparisonChain([], [], [])
    while True:
        operand = parser.parse_numeric(_OPERAND_PRECEDENCE)
        text = parser.source[operand.first_token.start : parser.next_token.start]
        chain.operands.append(operand)
        chain.operand_texts.append(text.strip())
        operator = parser.accept_token(*COMPARISONS)
        if operator is None:
            return chain
        if operator.kind == "!=" or len(chain.relations) == 2:
            raise parser.make_error(operator, "a fact is a = b, a <= b, a >= b or a <= b <= c.")
        chain.relations.append(operator.kind[0])


def _parse_noise(parser: ExpressionParser) -> float:
    plus_minus = parser.accept_token("+-")
    if plus_minus is None:
        return 0.0
    noise = _require_constant(parser, parser.parse_numeric(_OPERAND_PRECEDENCE))
    # Unless the target is a percentage too, "± 5%" could be absolute or relative.
    is_percent_noise = parser.source.rstrip().endswith("%")
    is_percent_target = parser.source[: plus_minus.start].rstrip().endswith("%")
    if noise < 0 or (is_percent_noise and not is_percent_target):
        reason = "the noise must be a standard deviation, in the target's units."
        raise parser.make_error(plus_minus, reason)
    return noise


def _subtract_right_operand(chain: _ComparisonChain) -> _ComparisonChain:
    """Rewrite a comparison of two statistics as one of their difference with zero."""
    left, right = chain.operands
    left_text, right_text = chain.operand_texts
    if right.expression.operation in ("+", "-"):
        right_text = f"({right_text})"
    operands = [
        left._replace(expression=apply_operation("-", left.expression, right.expression)),
        right._replace(expression=make_constant(0.0)),
    ]
    return _ComparisonChain(operands, [f"{left_text} - {right_text}", "0"], chain.relations)


def _find_statistic_index(parser: ExpressionParser, chain: _ComparisonChain) -> int:
    operands = chain.operands
    indices = [i for i, operand in enumerate(operands) if not operand.expression.is_constant]
    if not indices:
        reason = "a fact needs a statistic, such as mean(x) or P(x > 1)."
        raise parser.make_error(operands[0].first_token, reason)
    is_interval = indices == [1] and chain.relations in (["<", "<"], [">", ">"])
    if len(operands) == 3 and not is_interval:
        reason = "an interval is number <= statistic <= number. Split other chains into two facts."
        raise parser.make_error(operands[0].first_token, reason)
    return indices[0]


def _extract_bounds(
    parser: ExpressionParser, chain: _ComparisonChain, statistic_index: int
) -> tuple[float, float]:
    statistic = chain.operands[statistic_index].expression
    lower, upper = -math.inf, math.inf
    for index, relation in enumerate(chain.relations):
        if index == statistic_index:
            bound = chain.operands[index + 1].expression
            is_upper_bound = relation == "<"
        else:
            bound = chain.operands[index].expression
            is_upper_bound = relation == ">"
        if statistic.operation == "quantile":
            bound = parser.snap_constant(bound, statistic.arguments[1:2])
        if relation == "=":
            lower = upper = bound.arguments[0]
        elif is_upper_bound:
            upper = bound.arguments[0]
        else:
            lower = bound.arguments[0]
    return lower, upper


def _require_constant(parser: ExpressionParser, parsed: ParsedExpression) -> float:
    if not parsed.expression.is_constant:
        raise parser.make_error(parsed.first_token, "this must be a constant.")
    return parsed.expression.arguments[0]
