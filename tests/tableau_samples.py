"""The same two tableaux in several formats, in which → stands for a tab."""

import pytest

import leastbias as lb

OTSOFT = "→→→NoCoda→Max\n→→→NC→Mx\npat→pat→3→2→\n→pa→7→→1\nʃaːk→ʃaːk→2→1\n→ʃaː→0.5→→1\n"
CSV = """Input,Output,Frequency,NoCoda,Max
pat,pat,3,2,0
pat,pa,7,0,1
ʃaːk,ʃaːk,2,1,0
ʃaːk,ʃaː,0.5,0,1
"""
PRAAT = """"ooTextFile" "OTGrammar 2" <MaximumEntropy> 0 ! a "comment" 7
2 constraints constraint [1]: "NoCoda" 100 100 1 "Max" 100 100 1
0 fixed rankings 2 tableaus "pat" 2 "pat" 2 0 "pa" 0 1
"ʃaːk" 2 "ʃaːk" 1 0 "ʃaː" 0 1
"""
PAIRS = """"ooTextFile" "PairDistribution" 4
"ʃaːk" "ʃaː" 0.5
"pat" "pa" 7
"pat" "pat" 3
"ʃaːk" "ʃaːk" 2
"""
EXPECTED_FIELDS = {
    "inputs": ["pat", "ʃaːk"],
    "candidates": ["pat", "pa", "ʃaːk", "ʃaː"],
    "constraints": ["NoCoda", "Max"],
    "parses": [],
    "violations": [[2, 0], [0, 1], [1, 0], [0, 1]],
    "counts": [3, 7, 2, 0.5],
    "sizes": [2, 2],
}


def get_fields(tableaux):
    values = {name: getattr(tableaux, name) for name in EXPECTED_FIELDS}
    return {
        name: value.tolist() if hasattr(value, "tolist") else list(value or ())
        for name, value in values.items()
    }


def get_read_error(path, **options):
    """Return the error that reading must raise, and its location without the file's name."""
    with pytest.raises(lb.InputError) as raised:
        lb.grammar.read(path, **options)
    return raised.value, (raised.value.location or "").partition(", ")[2]
