// The grammar view: a slider for each constraint's weight, the tableaux, and the fit.

import { Chart } from "../chart.js";
import { createElement, setText } from "../dom.js";
import { formatCount, formatFixed, roundUpToStep } from "../numbers.js";
import { Slider } from "../slider.js";
import { TEXT_FIELD_SELECTOR, View } from "../view.js";
import { TableauTable } from "./tableau-table.js";

const MIN_WEIGHT_LIMIT = 10; // one violation at this weight makes a candidate all but impossible
const FIT_ACTION = "fit_weights";
const FIT_FLAGS = ["unbounded", "unidentified"];

export class GrammarView extends View {
  #agreementChart;
  #table;
  #sliders = null;
  #intervalBars = [];
  #pageIndex = 0;

  constructor() {
    super("grammar", "Reading the tableaux");
    const { refs } = this;
    this.#agreementChart = new Chart(refs.agreementChart);
    this.#table = new TableauTable(refs.tableaux, (key, text) => this.#editCell(key, text));
    refs.fitButton.addEventListener("click", () => this.#fitWeights());
    refs.resetButton.addEventListener("click", () => this.updateState({ weights: null }));
    refs.previousButton.addEventListener("click", () => this.#changePage(-1));
    refs.nextButton.addEventListener("click", () => this.#changePage(1));
    refs.latexButton.addEventListener("click", () => this.#copyLatex());
    refs.pasteButton.addEventListener("click", () => this.#openText(this.state.pasted ?? ""));
    document.addEventListener("paste", (event) => this.#handlePaste(event));
  }

  openFiles(handles) {
    const isCountsFile = (handle) => /\.PairDistribution$/i.test(handle.name);
    const counts = handles.find(isCountsFile);
    const file = handles.find((handle) => !isCountsFile(handle)) ?? this.state.file;
    const { sigma, negative } = this.state;
    return this.openStateIfValid({ file, counts, sigma, negative });
  }

  getInputPrompt() {
    return this.state.file ? null : "Open a file of tableaux.";
  }

  getStoredNotes() {
    return this.state.fit?.notes ?? [];
  }

  /** Editing the data or the prior invalidates the fit, including one in progress. */
  handleEdit(name) {
    if (name === "find" || name === "pasted") return { page: 0 };
    this.supersedeBackgroundAction(FIT_ACTION);
    return { fit: null };
  }

  resetControls() {
    this.supersedeBackgroundAction(FIT_ACTION);
    this.#table.invalidate();
    this.#sliders = null;
  }

  render(result, update) {
    const { refs, state } = this;
    if (!this.#sliders) this.#createSliders(result.constraints);
    if (!update.draggedSlider) this.#setSliderRanges(result.weights);
    this.#sliders.forEach((slider, index) => slider.setValue(result.weights[index], update));
    this.#table.render(result, state.edits ?? {});
    this.#renderPagination(result);
    setText(refs.summary, result.summary);
    setText(refs.logLikelihood, formatFixed(result.logLikelihood, 3));
    setText(
      refs.fittedLogLikelihood,
      state.fit ? `${formatFixed(state.fit.likelihood, 3)} at the fit` : "not fitted yet",
    );
    setText(refs.entropy, formatFixed(result.meanEntropy, 3));
    refs.exportEditsButton.hidden = !state.edits;
    this.#agreementChart.draw({
      title: "Observed against predicted shares",
      x: { label: "predicted", limits: [0, 1] },
      y: { label: "observed", limits: [0, 1] },
      series: [
        { type: "line", className: "reference", x: [0, 1], y: [0, 1] },
        { type: "dots", className: "primary", ...result.agreement },
      ],
    });
  }

  #editCell(key, text) {
    const edits = { ...this.state.edits, [key]: text };
    this.updateState({ edits, ...this.handleEdit("edits") }, { debounce: true });
  }

  #changePage(offset) {
    this.updateState({ page: this.#pageIndex + offset });
  }

  async #fitWeights() {
    const response = await this.runInBackground(FIT_ACTION, { progressLabel: "Fitting" });
    if (!response) return;
    const fit = { ...response.result, notes: response.notes };
    this.updateState({ fit, weights: fit.weights });
  }

  async #copyLatex() {
    const response = await this.runInBackground("format_latex", { progressLabel: "Typesetting" });
    if (response?.result) this.copyToClipboard(response.result, this.refs.latexButton);
  }

  #handlePaste({ target, clipboardData }) {
    if (this.root.hidden || target.matches(`${TEXT_FIELD_SELECTOR}, [contenteditable]`)) return;
    const text = clipboardData.getData("text/plain");
    const hasSpreadsheetRows = /\t.*\n/s.test(text);
    if (hasSpreadsheetRows) this.#openText(text);
  }

  #openText(text) {
    this.uploadAndOpen([new File([text], "pasted.txt")]);
  }

  #renderPagination({ pageIndex, pageCount, rows }) {
    const { refs } = this;
    this.#pageIndex = pageIndex;
    setText(
      refs.pageNumber,
      rows.indices.length ? `${pageIndex + 1} of ${formatCount(pageCount)}` : "no such input",
    );
    refs.previousButton.disabled = pageIndex === 0;
    refs.nextButton.disabled = pageIndex === pageCount - 1;
  }

  #createSliders(constraints) {
    this.#sliders = constraints.map((name, index) => {
      const onChange = (weight, draggedSlider) => {
        const weights = this.state.weights ?? constraints.map(() => 0);
        this.updateState({ weights: weights.with(index, weight) }, { draggedSlider });
      };
      const slider = new Slider(name, onChange, { format: (weight) => formatFixed(weight, 3) });
      slider.setAccessibleName(`Weight of ${name}`);
      return slider;
    });
    this.#intervalBars = this.#sliders.map((slider) =>
      slider.track.appendChild(createElement("span", { class: "interval" })),
    );
    this.refs.weights.replaceChildren(...this.#sliders.map((slider) => slider.element));
  }

  /** Give all the sliders one range, and draw the fit's confidence intervals on their tracks. */
  #setSliderRanges(weights) {
    const { fit, negative } = this.state;
    const magnitudes = [...weights, ...(fit?.weights ?? [])].map(Math.abs);
    const end = roundUpToStep(Math.max(MIN_WEIGHT_LIMIT, ...magnitudes));
    const start = negative || Math.min(...weights) < 0 ? -end : 0;
    this.#sliders.forEach((slider, index) => {
      const flags = FIT_FLAGS.filter((flag) => fit?.[flag][index]);
      const interval = fit ? getInterval(fit, index) : null;
      const label = interval ? [formatInterval(interval), ...flags].join(", ") : "";
      slider.setRange(start, end, [formatFixed(start, 0), label, formatFixed(end, 0)]);
      slider.element.classList.toggle("flagged", flags.length > 0);
      const bar = this.#intervalBars[index];
      bar.hidden = !interval;
      if (interval) {
        bar.style.setProperty("--start", slider.getPosition(interval.lower));
        bar.style.setProperty("--end", slider.getPosition(interval.upper));
      }
    });
  }
}

function getInterval(fit, index) {
  const [lower, upper] = fit.intervals[index];
  return { lower: lower ?? -Infinity, upper: upper ?? Infinity };
}

function formatInterval({ lower, upper }) {
  return `95%: ${formatFixed(lower, 2)} to ${formatFixed(upper, 2)}`;
}
