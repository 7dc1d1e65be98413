// An editable page of tableaux. A slider's move updates only the computed values in its cells.

import { createElement, setText } from "../dom.js";
import { formatFixed } from "../numbers.js";

const OFFSETS_BY_KEY = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, Enter: 1 };
const MAX_HORIZONTAL_HEADER_LENGTH = 44; // characters; longer constraint names are set vertically
const NARROW_WINDOW_PIXELS = 1100; // the breakpoint in page.css
const LABEL_COLUMN_COUNT = 3; // input, candidate and count
const RESULT_COLUMN_COUNT = 4; // harmony, predicted, the bar and observed

export class TableauTable {
  #table;
  #rowsKey = null;
  #weightLabels = [];
  #rows = [];

  /** In `onEdit(key, text)`, the cell's key is "ROW COLUMN", or "ROW count" for a count. */
  constructor(table, onEdit) {
    this.#table = table;
    table.addEventListener("input", ({ target }) =>
      onEdit(target.dataset.cell, target.textContent),
    );
    table.addEventListener("focusin", ({ target }) => this.#selectCell(target));
    table.addEventListener("keydown", (event) => this.#handleKey(event));
  }

  /** Make the next render build the cells again. */
  invalidate() {
    this.#rowsKey = null;
  }

  render({ rows, constraints, weights }, edits) {
    const rowsKey = String(rows.indices);
    if (rowsKey !== this.#rowsKey) this.#build(rows, constraints, edits);
    this.#rowsKey = rowsKey;
    this.#weightLabels.forEach((label, index) => setText(label, formatFixed(weights[index], 2)));
    this.#rows.forEach((row, index) => updateRow(row, rows, index));
  }

  /** The table is a single tab stop, within which the arrow keys move as in a spreadsheet. */
  #selectCell(cell) {
    this.#table.querySelector('[tabindex="0"]').tabIndex = -1;
    cell.tabIndex = 0;
    getSelection().selectAllChildren(cell);
  }

  #handleKey(event) {
    const { key, target } = event;
    if (!(key in OFFSETS_BY_KEY)) return;
    const [row, column] = target.dataset.cell.split(" ");
    const isHorizontal = key === "ArrowLeft" || key === "ArrowRight";
    const selector = isHorizontal ? `[data-cell^="${row} "]` : `[data-cell$=" ${column}"]`;
    const cells = [...this.#table.querySelectorAll(selector)];
    cells[cells.indexOf(target) + OFFSETS_BY_KEY[key]]?.focus();
    event.preventDefault();
  }

  #build(rows, constraints, edits) {
    const isCompact = constraints.join("  ").length > MAX_HORIZONTAL_HEADER_LENGTH;
    // The results come first where the violations would push them off screen.
    const hasResultsFirst = isCompact || innerWidth < NARROW_WINDOW_PIXELS;
    const options = { constraints, edits, hasResultsFirst };
    this.#weightLabels = constraints.map(createValueLabel);
    this.#rows = rows.indices.map((_, index) => createRow(rows, index, options));
    const bodies = [];
    for (const row of this.#rows) {
      if (row.isFirstOfTableau) bodies.push(createElement("tbody"));
      bodies.at(-1).append(row.element);
    }
    this.#table.classList.toggle("compact", isCompact);
    this.#table.replaceChildren(createHeader(this.#weightLabels, options), ...bodies);
    this.#table.querySelector("[data-cell]")?.setAttribute("tabindex", 0);
  }
}

function createHeader(weightLabels, { constraints, hasResultsFirst }) {
  const createHeading = (text, className) =>
    createElement("th", { scope: "col", class: className }, createElement("span", {}, text));
  const headingRow = createElement(
    "tr",
    {},
    createHeading("Input", "input"),
    createHeading("Candidate", "candidate"),
    createHeading("Count"),
    ...orderColumns(
      constraints.map((name) => createHeading(name, "constraint")),
      [createHeading("H"), createHeading("Predicted"), createCell(), createHeading("Observed")],
      hasResultsFirst,
    ),
  );
  const colspan = LABEL_COLUMN_COUNT + (hasResultsFirst ? RESULT_COLUMN_COUNT : 0);
  const weightRow = createElement(
    "tr",
    {},
    createElement("th", { scope: "row", colspan }, "weight"),
    ...weightLabels.map((label) => createCell("weight", label)),
  );
  return createElement("thead", {}, headingRow, weightRow);
}

/** Return a candidate's table row, with the elements that `updateRow` fills in. */
function createRow(rows, index, { constraints, edits, hasResultsFirst }) {
  const tableauIndex = rows.tableauIndices[index];
  const row = {
    element: createElement("tr"),
    isFirstOfTableau: tableauIndex !== rows.tableauIndices[index - 1],
    harmony: createValueLabel(),
    predicted: createValueLabel(),
    observed: createValueLabel(),
    predictedBar: createElement("span", { class: "predicted-bar" }),
    observedTick: createElement("span", { class: "observed-tick" }),
  };
  const input = rows.inputs[index];
  if (row.isFirstOfTableau) {
    const rowspan = rows.tableauIndices.filter((other) => other === tableauIndex).length;
    row.entropy = createElement("small", { class: "live-value", title: "Entropy" });
    row.element.append(
      createElement("th", { scope: "rowgroup", class: "input", rowspan }, input, row.entropy),
    );
  }

  const candidate = [rows.candidates[index], rows.parses?.[index]].filter(Boolean).join("  ");
  const createRowEditor = (column, heading, value) => {
    const key = `${rows.indices[index]} ${column}`;
    return createEditor(key, `${heading}, ${input} → ${candidate}`, edits[key] ?? (value || ""));
  };
  const countEditor = rows.hasCount[index]
    ? createRowEditor("count", "Count", rows.counts[index])
    : null;
  const violationCells = rows.violations[index].map((value, column) =>
    createCell("violation", createRowEditor(column, constraints[column], value)),
  );
  const resultCells = [
    createCell("harmony", row.harmony),
    createCell("predicted", row.predicted),
    createCell("probability-bar", createElement("div", {}, row.predictedBar, row.observedTick)),
    createCell("observed", row.observed),
  ];
  row.element.append(
    createElement("th", { scope: "row", class: "candidate" }, candidate),
    createCell("count", countEditor),
    ...orderColumns(violationCells, resultCells, hasResultsFirst),
  );
  return row;
}

function updateRow(row, rows, index) {
  const [probability, observed] = [rows.probabilities[index], rows.observed[index]];
  row.element.classList.toggle("winner", rows.isWinner[index]);
  setText(row.harmony, formatFixed(rows.harmonies[index], 2));
  setText(row.predicted, formatFixed(probability, 3));
  setText(row.observed, rows.hasCount[index] ? formatFixed(observed, 3) : "");
  row.predictedBar.style.width = `${(100 * probability).toFixed(1)}%`;
  row.observedTick.style.left = `${100 * observed}%`;
  // With hidden structure, the bar is a parse's probability but the observations are of forms.
  row.observedTick.hidden = observed == null || Boolean(rows.parses);
  if (row.entropy) setText(row.entropy, `${formatFixed(rows.entropies[index], 2)} bits`);
}

function orderColumns(violationCells, resultCells, hasResultsFirst) {
  if (hasResultsFirst) return [...resultCells, ...violationCells];
  return [...violationCells, ...resultCells];
}

function createCell(className, content) {
  return createElement("td", { class: className }, content);
}

function createValueLabel() {
  return createElement("span", { class: "live-value" });
}

/** An editable <div>, since hundreds of <input> elements would make every frame slow to paint. */
function createEditor(key, label, text) {
  const attributes = {
    contenteditable: "plaintext-only",
    role: "textbox",
    tabindex: -1,
    spellcheck: "false",
    "data-cell": key,
    "aria-label": label,
  };
  return createElement("div", attributes, text);
}
