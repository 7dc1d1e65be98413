"""The state of each view, which the page sends with every request.

The page also saves it in localStorage, so these keys and values are a released format: renaming
one needs a migration in ``static/storage.js``. Text fields are stored as they were typed.
"""

from typing import TypedDict

from leastbias.panel.uploads import FileHandle

IMAGE_KIND = "picture"


class FactState(TypedDict, total=False):
    text: str
    on: bool
    # A slider's new position, until the server has rewritten `text` to match it.
    value: float
    multiplier: float


class DistributionState(TypedDict, total=False):
    over: str
    facts: list[FactState]
    prior: str
    likelihood: str
    evaluate: str
    title: str
    name: str  # of the example, while it is unchanged
    focus: int  # the index of the fact that was edited last
    inputNotes: list[str]  # from reading the problem file and its data file


class GrammarFit(TypedDict):
    weights: list[float]
    intervals: list[tuple[float, float]]
    unbounded: list[bool]
    unidentified: list[bool]
    likelihood: float  # the log likelihood
    notes: list[str]


class GrammarState(TypedDict, total=False):
    file: FileHandle
    counts: FileHandle
    pasted: str
    edits: dict[str, str]  # a cell's text, by "ROW COLUMN" or "ROW count"
    weights: list[float] | None
    sigma: str
    negative: bool
    fit: GrammarFit | None
    find: str  # the search text
    page: int


class ReconstructionState(TypedDict, total=False):
    kind: str  # the name of a kernel, or IMAGE_KIND
    file: FileHandle
    noise: str
    beta: str
    columns: str
    psf: FileHandle | None
    blur: str  # a named PSF
    alpha: float | str
    level: int | None
    own: bool  # whether the file is the user's, and not an example


class WeightsState(TypedDict, total=False):
    sample: FileHandle
    margins: FileHandle
    base: str
    low: str  # the bounds on weight / base
    high: str
    ignoreMissing: bool
    own: bool  # whether the files are the user's, and not an example
    loose: bool  # whether `sample` was dropped outside the drop zones, and may be the margins
