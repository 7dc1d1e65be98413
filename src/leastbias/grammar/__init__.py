"""Maximum-entropy grammars: from a file of tableaux to weights, tests and typeset tableaux."""

from leastbias.grammar.comparison import Comparison, compare
from leastbias.grammar.cross_validation import Validation, validate
from leastbias.grammar.fitting import FittedGrammar, fit
from leastbias.grammar.model import Grammar, load
from leastbias.grammar.online import Learning, learn
from leastbias.grammar.reading import read
from leastbias.grammar.rendering.view import Display
from leastbias.grammar.tableaux import Tableaux

__all__ = [
    "Comparison",
    "Display",
    "FittedGrammar",
    "Grammar",
    "Learning",
    "Tableaux",
    "Validation",
    "compare",
    "fit",
    "learn",
    "load",
    "read",
    "validate",
]
