"""A precedence-climbing parser with type checks. No text is ever executed as Python."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from leastbias.errors import InputError
from leastbias.facts.expressions import (
    TRUE,
    Expression,
    apply_operation,
    make_column,
    make_constant,
    mask_expression,
)
from leastbias.facts.lexer import CLOSING_BRACKETS, Token, make_syntax_error, tokenize
from leastbias.facts.operations import BOOLEAN_OPERATIONS, COMPARISONS, FUNCTIONS, PRECEDENCE
from leastbias.facts.snapping import SupportValues
from leastbias.facts.statistics import STATISTICS, make_moment, make_statistic
from leastbias.report import format_count
from leastbias.validation import suggest_name


class ValueLabels(tuple[str, ...]):
    """The labels of a numeric variable, which can be compared with a label as with a number."""


# The type of each variable: `float`, `bool`, `str`, its numeric values, or its labels.
VariableTypes = Mapping[str, type | SupportValues | Collection[str]]
_ValueType = Literal["number", "boolean", "text"]

# Parsing and evaluation are recursive, and must stay within Python's recursion limit.
_MAX_NESTING_DEPTH = 40
_MAX_TREE_HEIGHT = 200

_ALIASES = {
    "E": "mean",
    "p": "P",
    "Pr": "P",
    "std": "sd",
    "variance": "var",
    "skew": "skewness",
    "kurt": "kurtosis",
    "ln": "log",
    "atan": "arctan",
    "comb": "choose",
}
_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e, "True": 1.0, "False": 0.0}
_UNEXPECTED_TOKEN_HINTS = {
    "&": "write 'and' instead of &.",
    "!": "write factorial(n) instead of n!, or 'not' to negate a condition.",
    "~": "write 'not' instead of ~.",
    "|": "| means 'given', as in P(a | b), and may occur once. For a disjunction, write 'or'.",
    ",": "unexpected comma. Write numbers as 1234.5, and give each fact separately.",
    "and": "give each fact separately, without 'and'.",
    **dict.fromkeys("'\"`‘“", "this quotation mark is never closed."),
}
# The operations that may combine statistics, since the complex step can differentiate them.
_DIFFERENTIABLE_OPERATIONS = (
    *("+", "-", "*", "/", "**", "negative"),
    *("abs", "min", "max", "sqrt", "exp", "log"),
)


class ParsedExpression(NamedTuple):
    expression: Expression
    value_type: _ValueType
    first_token: Token
    height: int = 0
    is_parenthesized: bool = False


class ExpressionParser:
    """A cursor over the tokens of `source`.

    Columns are allowed only inside a statistic, and statistics only outside one. With
    `allow_columns`, all of `source` counts as inside. `total` is the sum of a table's weights.
    """

    def __init__(
        self,
        source: str,
        variables: VariableTypes,
        *,
        total: float | None = None,
        allow_columns: bool = False,
    ) -> None:
        self.source = source
        self._variables = variables
        self._total = total
        self._allow_columns = allow_columns
        self._tokens = tokenize(source)
        self._index = 0
        self._depth = 0

    @property
    def next_token(self) -> Token:
        return self._tokens[self._index]

    def accept_token(self, *kinds: str) -> Token | None:
        """Consume and return the next token if it is of one of `kinds`."""
        token = self._tokens[self._index]
        if token.kind not in kinds:
            return None
        self._index += 1
        return token

    def expect_token(self, kind: str) -> None:
        if not self.accept_token(kind):
            raise self._make_unexpected_token_error("the end" if kind == "end" else f"'{kind}'")

    def make_error(self, token: Token, reason: str) -> InputError:
        return make_syntax_error(self.source, token, reason)

    def parse_numeric(self, precedence: int = 0) -> ParsedExpression:
        """Parse a numeric or Boolean expression whose operators exceed `precedence`."""
        return self._require_type(self._parse_expression(precedence), "number")

    def snap_constant(self, value: Expression, compared: Sequence[Expression]) -> Expression:
        """Return `value`, snapped to the support of the first finite variable in `compared`."""
        if not value.is_constant:
            return value
        for operation, arguments in compared:
            variable_type = self._variables[arguments[0]] if operation == "column" else None
            if isinstance(variable_type, SupportValues):
                return make_constant(float(variable_type.snap_numbers(value.arguments[0])))
        return value

    def _parse_expression(self, precedence: int = 0) -> ParsedExpression:
        self._depth += 1
        if self._depth > _MAX_NESTING_DEPTH:
            reason = f"this is nested more than {_MAX_NESTING_DEPTH} levels deep."
            raise self.make_error(self.next_token, reason)
        left = self._parse_operand()
        while True:
            # After an operand, "not" can only begin "not in".
            operation = "in" if self.next_token.kind == "not" else self.next_token.kind
            if PRECEDENCE.get(operation, 0) <= precedence:
                break
            if operation == "in":
                left = self._parse_membership(left)
            elif operation in COMPARISONS:
                left = self._parse_comparison_chain(left)
            else:
                self._index += 1
                # Only exponentiation is right-associative.
                right_precedence = PRECEDENCE[operation] - (1 if operation == "**" else 0)
                left = self._build_node(operation, left, self._parse_expression(right_precedence))
        self._depth -= 1
        return left

    def _parse_operand(self) -> ParsedExpression:
        token = self.next_token
        if self.accept_token("number"):
            return self._parse_number(token)
        if self.accept_token("label"):
            return ParsedExpression(make_constant(token.text), "text", token)
        if self.accept_token("+"):
            return self.parse_numeric(PRECEDENCE["negative"])
        if self.accept_token("-", "not"):
            operation = "not" if token.kind == "not" else "negative"
            operand = self._parse_expression(PRECEDENCE[operation])
            return self._build_node(operation, operand)._replace(first_token=token)
        if self.accept_token("("):
            inner = self._parse_expression()
            self.expect_token(")")
            return inner._replace(is_parenthesized=True, first_token=token)
        if not self.accept_token("name", "quoted_name"):
            raise self._make_unexpected_token_error("a number or a name")
        if self.next_token.kind in ("(", "["):
            return self._parse_call(token)
        return self._resolve_name(token)

    def _parse_number(self, token: Token) -> ParsedExpression:
        value = float(token.text)
        if self.next_token.kind == "%":
            is_modulo = self._tokens[self._index + 1].kind in ("number", "name", "(")
            if not is_modulo:
                self._index += 1
                value /= 100
        return self._require_finite(ParsedExpression(make_constant(value), "number", token))

    def _resolve_name(self, token: Token) -> ParsedExpression:
        name = token.text
        if name in self._variables:
            if not self._allow_columns:
                reason = f"{name} must be inside a statistic, such as mean({name})."
                raise self.make_error(token, reason)
            variable_type = self._variables[name]
            if variable_type is float or isinstance(variable_type, SupportValues | ValueLabels):
                return ParsedExpression(make_column(name), "number", token)
            if variable_type is bool:
                return ParsedExpression(make_column(name), "boolean", token)
            return ParsedExpression(make_column(name), "text", token)
        if name in _CONSTANTS:
            return ParsedExpression(make_constant(_CONSTANTS[name]), "number", token)
        if name.lower() in ("nan", "inf", "infinity"):
            raise self.make_error(token, f"{name} is not a finite number.")
        if name in STATISTICS or name in FUNCTIONS:
            raise self.make_error(token, f"{name} needs parentheses, as in {name}(x).")
        for labels in self._variables.values():
            if isinstance(labels, Collection) and name in labels:
                reason = f"a label needs quotation marks. Did you mean '{name}'?"
                raise self.make_error(token, reason)
        spellings = [str(make_column(variable)) for variable in self._variables]
        hint = suggest_name(name, spellings, format_name=str)
        raise self.make_error(token, f"there is no variable {name!r}. {hint}")

    def _parse_call(self, token: Token) -> ParsedExpression:
        name = _ALIASES.get(token.text, token.text)
        is_statistic = name in STATISTICS
        if not is_statistic and name not in FUNCTIONS:
            hint = suggest_name(name, [*STATISTICS, *FUNCTIONS], format_name=str)
            raise self.make_error(token, f"there is no function {name!r}. {hint}")
        if is_statistic and self._allow_columns:
            reason = f"the statistic {name} is not allowed in a function of each outcome."
            raise self.make_error(token, reason)
        arguments, condition = self._parse_arguments(is_statistic)
        expected_count = (STATISTICS if is_statistic else FUNCTIONS)[name].argument_count
        if len(arguments) != expected_count:
            expected = format_count(expected_count, "argument")
            raise self.make_error(token, f"{name} takes {expected}, not {len(arguments)}.")
        if not is_statistic:
            return self._build_node(name, *arguments)._replace(first_token=token)
        statistic = self._build_statistic(name, token, arguments, condition)
        return ParsedExpression(statistic, "number", token)

    def _parse_arguments(self, is_statistic: bool) -> tuple[list[ParsedExpression], Expression]:
        """Parse a bracketed list, and return it with the condition that a statistic may have."""
        closing_bracket = CLOSING_BRACKETS[self.next_token.kind]
        self._index += 1
        outer_allow_columns = self._allow_columns
        self._allow_columns = outer_allow_columns or is_statistic
        arguments: list[ParsedExpression] = []
        condition = None
        while not arguments or self.accept_token(","):
            arguments.append(self._parse_expression())
            if is_statistic and condition is None and (bar := self.accept_token("|", "given")):
                condition = self._require_type(self._parse_expression(), "boolean")
                is_pandas_syntax = arguments[-1].is_parenthesized and condition.is_parenthesized
                if bar.kind == "|" and is_pandas_syntax:
                    raise self.make_error(bar, "(…) | (…) is ambiguous. Write 'or' or 'given'.")
        self.expect_token(closing_bracket)
        self._allow_columns = outer_allow_columns
        return arguments, TRUE if condition is None else condition.expression

    def _build_statistic(
        self, name: str, token: Token, arguments: list[ParsedExpression], condition: Expression
    ) -> Expression:
        for argument in arguments:
            self._require_type(argument, "boolean" if name == "P" else "number")
        expressions = [argument.expression for argument in arguments]
        if name == "quantile":
            level = expressions[-1]
            if not (level.is_constant and 0 < level.arguments[0] < 1):
                reason = "the level of a quantile must be a number between 0 and 1."
                raise self.make_error(arguments[-1].first_token, reason)
        if name != "total":
            return make_statistic(name, condition, *expressions)
        if self._total is None:
            raise self.make_error(token, "total is defined only for a table. Use mean.")
        mean = make_moment(TRUE, mask_expression(condition, *expressions))
        return apply_operation("*", make_constant(float(self._total)), mean)

    def _parse_membership(self, left: ParsedExpression) -> ParsedExpression:
        """Parse the rest of `a in (…)` or `a not in (…)`."""
        is_negated = self.accept_token("not") is not None
        self.expect_token("in")
        opening_bracket = self.accept_token(*CLOSING_BRACKETS)
        if opening_bracket is None:
            raise self._make_unexpected_token_error("a list in brackets")
        closing_bracket = CLOSING_BRACKETS[opening_bracket.kind]
        items = [self._parse_expression()]
        while self.accept_token(",") and self.next_token.kind != closing_bracket:
            items.append(self._parse_expression())
        self.expect_token(closing_bracket)
        membership = self._build_node("in", left, *items)
        return self._build_node("not", membership) if is_negated else membership

    def _parse_comparison_chain(self, left: ParsedExpression) -> ParsedExpression:
        """Parse the rest of `a < b <= c`, which means `a < b and b <= c`."""
        chain = None
        while operator := self.accept_token(*COMPARISONS):
            right = self._parse_expression(PRECEDENCE[operator.kind])
            comparison = self._build_node(operator.kind, left, right)
            chain = comparison if chain is None else self._build_node("and", chain, comparison)
            left = right
        assert chain is not None
        return chain

    def _build_node(self, operation: str, *operands: ParsedExpression) -> ParsedExpression:
        """Check the operands' types, and return their node with constants folded."""
        self._check_operand_types(operation, operands)
        height = 1 + max(operand.height for operand in operands)
        if height > _MAX_TREE_HEIGHT:
            reason = f"this chains more than {_MAX_TREE_HEIGHT} operations."
            raise self.make_error(self.next_token, reason)
        arguments = [operand.expression for operand in operands]
        if operation in COMPARISONS or operation == "in":
            arguments = [self.snap_constant(argument, arguments[:2]) for argument in arguments]
        expression = apply_operation(operation, *arguments)
        value_type: _ValueType = "boolean" if operation in BOOLEAN_OPERATIONS else "number"
        first_token = operands[0].first_token

        if all(argument.is_constant for argument in arguments):
            folded = make_constant(float(expression.evaluate_without_warnings({})))
            return self._require_finite(ParsedExpression(folded, value_type, first_token, height))
        if operation == "**" and arguments[1] == make_constant(1.0):
            return operands[0]
        if operation == "/" and arguments[1] == make_constant(0.0):
            raise self.make_error(operands[1].first_token, "division by zero.")
        if not self._allow_columns and operation not in _DIFFERENTIABLE_OPERATIONS:
            reason = f"'{operation}' can only be used inside a statistic."
            raise self.make_error(first_token, reason)
        return ParsedExpression(expression, value_type, first_token, height)

    def _check_operand_types(self, operation: str, operands: Sequence[ParsedExpression]) -> None:
        has_text = any(operand.value_type == "text" for operand in operands)
        if has_text and operation in ("==", "!=", "in"):
            for other in operands[1:]:
                self._check_text_comparison(operands[0], other)
            return
        for operand in operands:
            self._require_type(
                operand, "boolean" if operation in ("and", "or", "not") else "number"
            )

    def _check_text_comparison(self, left: ParsedExpression, right: ParsedExpression) -> None:
        text, other = (left, right) if left.value_type == "text" else (right, left)
        if text.value_type != "text":  # two numbers in a list that also holds a label
            return
        is_value_label = (
            text.expression.is_constant
            and other.expression.operation == "column"
            and isinstance(self._variables[other.expression.arguments[0]], ValueLabels)
        )
        if other.value_type != "text" and not is_value_label:
            raise self.make_error(
                right.first_token,
                f"{text.expression} is text, but {other.expression} is a number. Labels take "
                "quotation marks; numbers do not.",
            )
        for variable, literal in ((left, right), (right, left)):
            if variable.expression.operation != "column" or not literal.expression.is_constant:
                continue
            name, label = variable.expression.arguments[0], literal.expression.arguments[0]
            labels = self._variables[name]
            if isinstance(labels, Collection) and label not in labels:
                reason = f"{name} has no label {label!r}. {suggest_name(label, labels)}"
                raise self.make_error(literal.first_token, reason)

    def _require_type(self, parsed: ParsedExpression, expected: _ValueType) -> ParsedExpression:
        if expected == "number" and parsed.value_type == "text":
            reason = f"{parsed.expression} is text, which can only be compared with ==, != or in."
            raise self.make_error(parsed.first_token, reason)
        if expected == "boolean" and parsed.value_type != "boolean":
            reason = "this must be true or false, such as a comparison with ==, < or in."
            raise self.make_error(parsed.first_token, reason)
        return parsed

    def _require_finite(self, parsed: ParsedExpression) -> ParsedExpression:
        if not math.isfinite(parsed.expression.arguments[0]):
            span = parsed.first_token._replace(end=self._tokens[self._index - 1].end)
            raise self.make_error(span, "this is too large for a float, or is not a number.")
        return parsed

    def _make_unexpected_token_error(self, expected: str) -> InputError:
        token = self.next_token
        if token.kind in _UNEXPECTED_TOKEN_HINTS:
            return self.make_error(token, _UNEXPECTED_TOKEN_HINTS[token.kind])
        if token.kind == "end":
            return self.make_error(token, f"expected {expected}, but the text ends.")
        return self.make_error(token, f"expected {expected}, but found {token.text!r}.")
