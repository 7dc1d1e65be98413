// The weights view: a sample and its margins, the balance table, and a histogram of the weights.

import { Chart } from "../chart.js";
import { createElement, setText } from "../dom.js";
import { formatCount, formatFixed, formatSignificant } from "../numbers.js";
import { View } from "../view.js";

export class WeightsView extends View {
  #histogram;

  constructor() {
    super("weights", "Weighting");
    this.#histogram = new Chart(this.refs.histogram);
  }

  /** Of two files dropped outside the drop zones, together or in turn, the larger is the sample. */
  openFiles(handles, fileKey, files) {
    // An example's files and options are not carried over.
    const { loose: isSampleProvisional, ...state } = this.state.own ? this.state : { own: true };
    const sizedHandles = handles.map((handle, index) => ({ ...handle, size: files[index].size }));
    if (!fileKey && isSampleProvisional && sizedHandles.length === 1) {
      sizedHandles.push(state.sample);
    }
    if (sizedHandles.length > 1) {
      const [sample, margins] = sizedHandles.toSorted((a, b) => b.size - a.size);
      return this.openState({ own: true, sample, margins });
    }
    const key = fileKey ?? (state.sample && !state.margins ? "margins" : "sample");
    const isProvisional = !fileKey && !state.sample && !state.margins;
    return this.openState({ ...state, [key]: sizedHandles[0], loose: isProvisional });
  }

  getInputPrompt() {
    if (!this.state.sample) return "Now open the sample: a table with a row for each respondent.";
    if (!this.state.margins) return "Now open the margins: a table of variable, level and target.";
    return null;
  }

  render(result) {
    const { refs } = this;
    const { balance, minWeight, maxWeight } = result;
    setText(refs.effectiveSampleSize, formatFixed(result.effectiveSampleSize, 1));
    setText(refs.rowCount, `of ${formatCount(result.rowCount)} rows`);
    setText(refs.designEffect, formatFixed(result.designEffect, 3));
    setText(
      refs.weightRange,
      `${formatSignificant(minWeight, 3)} to ${formatSignificant(maxWeight, 3)}`,
    );
    refs.columnNames.replaceChildren(
      ...result.columnNames.map((value) => createElement("option", { value })),
    );
    const maxProportion = Math.max(...balance.flatMap(({ before, after }) => [before, after]));
    refs.balance.replaceChildren(
      ...balance.map((row, index) => {
        const isFirstLevel = row.variable !== balance[index - 1]?.variable;
        return createBalanceRow(row, maxProportion, isFirstLevel);
      }),
    );
    this.#histogram.draw({
      title: "Histogram of the weights",
      x: { label: "weight", limits: [0, maxWeight] },
      y: { label: "rows", limits: [0, null], include: [0], padding: 0.05, isInteger: true },
      series: [{ type: "bars", className: "primary", ...result.histogram }],
    });
  }
}

function createBalanceRow({ variable, level, before, target, after }, maxProportion, isFirstLevel) {
  const dumbbell = createElement(
    "div",
    { class: "dumbbell" },
    ...["connector", "before", "after"].map((name) => createElement("span", { class: name })),
  );
  dumbbell.style.setProperty("--before", before / maxProportion);
  dumbbell.style.setProperty("--after", after / maxProportion);
  return createElement(
    "tr",
    { class: isFirstLevel ? "first-level" : null },
    createElement("th", { scope: "row" }, isFirstLevel ? variable : ""),
    createElement("th", { scope: "row" }, level),
    ...[before, target, after].map((proportion) =>
      createElement("td", {}, `${formatFixed(100 * proportion, 1)}%`),
    ),
    createElement("td", {}, dumbbell),
  );
}
