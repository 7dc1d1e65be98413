// The distribution view: the facts with their sliders, the distribution, and its entropy.

import { Chart } from "../chart.js";
import { createElement, setText } from "../dom.js";
import { formatFixed, formatSignificant } from "../numbers.js";
import { View } from "../view.js";
import { createDistributionChart, createEntropyChart } from "./distribution-charts.js";
import { EXAMPLES } from "./distribution-examples.js";
import { FactCard } from "./fact-card.js";

const EMPTY_TRACE = { x: [], y: [] };

export class DistributionView extends View {
  #charts = [];
  #cards = [];
  #entropyChart;
  #trace = null;

  constructor() {
    super("distribution", "Solving");
    this.#entropyChart = new Chart(this.refs.entropyChart);
    this.refs.examples.prepend(
      ...EXAMPLES.map(({ name }) => createElement("button", { "data-example": name }, name)),
    );
    this.refs.addFactButton.addEventListener("click", () => this.#addFact());
  }

  loadExample(name = EXAMPLES[0].name) {
    return this.openState(structuredClone(EXAMPLES.find((example) => example.name === name)));
  }

  openFiles([file]) {
    return this.openActionResult("import_problem", { file });
  }

  /** An example's title no longer applies once its support, prior or likelihood has changed. */
  handleEdit(name) {
    if (name !== "evaluate" && this.state.name) {
      Object.assign(this.state, { name: "", title: "" });
      this.#renderHeader();
    }
    return {};
  }

  resetControls() {
    this.#cards = this.state.facts.map(
      (fact, index) =>
        new FactCard(fact, index + 1, {
          onChange: (options) => this.updateState({ focus: index }, options),
          onRemove: () => this.#removeFact(index),
        }),
    );
    this.refs.facts.replaceChildren(...this.#cards.map((card) => card.element));
    this.#renderHeader();
  }

  render(result, update) {
    this.#cards.forEach((card, index) => card.render(result.facts[index], update));
    if (!update.isIntermediate) this.saveState(); // the cards have stored the facts' new texts
    if (result.error) return;
    this.#renderCharts(result, Boolean(update.draggedSlider));
    this.#renderEntropy(result);
    this.#renderStatistics(result);
    this.#renderEntropyTrace(result);
  }

  #addFact() {
    this.state.facts.push({ text: "", on: true });
    this.replaceState(this.state);
    this.#cards.at(-1).focus();
  }

  #removeFact(index) {
    this.state.facts.splice(index, 1);
    this.replaceState(this.state);
    this.refs.addFactButton.focus();
  }

  #renderHeader() {
    setText(this.refs.title, this.state.title ?? "");
    for (const button of this.queryAll("[data-example]")) {
      button.ariaPressed = button.dataset.example === this.state.name;
    }
  }

  #renderCharts({ formula, referenceLabel, charts }, isDragging) {
    const { refs } = this;
    setText(refs.formula, formula.replaceAll("**", "^"));
    setText(refs.referenceLabel, referenceLabel);
    refs.referenceLabel.hidden = !charts[0].referenceCurve;
    while (this.#charts.length < charts.length) {
      const container = refs.charts.appendChild(createElement("div", { class: "chart" }));
      this.#charts.push(new Chart(container));
    }
    this.#charts.forEach((chart, index) => {
      chart.container.hidden = index >= charts.length;
      if (index < charts.length) chart.draw(createDistributionChart(charts[index], isDragging));
    });
  }

  #renderEntropy({ entropy, maxEntropy }) {
    const { refs } = this;
    setText(refs.entropy, formatFixed(entropy, 3));
    if (maxEntropy == null) {
      setText(refs.maxEntropy, "with no maximum on this support");
    } else {
      setText(refs.maxEntropy, `of at most ${formatFixed(maxEntropy, 3)}`);
    }
    refs.entropyMeter.hidden = !(maxEntropy > 0);
    refs.entropyMeter.max = maxEntropy ?? 1;
    refs.entropyMeter.value = entropy ?? 0;
  }

  #renderStatistics({ divergence, evidence, statistics }) {
    const entries = [];
    if (divergence != null) entries.push(["from the prior", `${formatFixed(divergence, 3)} bits`]);
    if (evidence != null) entries.push(["evidence", formatSignificant(evidence)]);
    for (const { text, value, error } of statistics) {
      entries.push([text, error ?? formatSignificant(value)]);
    }
    this.refs.statistics.replaceChildren(
      ...entries.flatMap(([term, text]) => [
        createElement("dt", {}, term),
        createElement("dd", {}, text),
      ]),
    );
  }

  /** Chart the entropy along the slider of the fact that was edited last. */
  async #renderEntropyTrace(result) {
    const isSolved = (status) => status?.attainedValue != null;
    const { focus } = this.state;
    const index = isSolved(result.facts[focus]) ? focus : result.facts.findIndex(isSolved);
    this.refs.entropyChart.hidden = index < 0;
    if (index < 0) return;

    const status = result.facts[index];
    const limits = this.#cards[index].valueRange;
    const key = this.#getTraceKey(index, status, limits);
    const isCached = key === this.#trace?.key;
    if (!isCached) this.#trace = { key, curve: EMPTY_TRACE };
    const trace = this.#trace;
    // Stored on the trace, so that a curve that arrives later is drawn with the latest result.
    trace.draw = () => {
      this.#entropyChart.draw(createEntropyChart(trace.curve, status, limits, result));
    };
    trace.draw();
    if (isCached) return;

    const facts = this.state.facts.map(({ on }, i) => ({ on, text: result.facts[i].text }));
    const state = { ...this.state, facts };
    const response = await this.runInBackground("trace_entropy", { state, index, limits });
    trace.curve = response?.result ?? EMPTY_TRACE;
    if (trace === this.#trace) trace.draw();
  }

  /** The trace depends on everything except the numbers in the traced fact. */
  #getTraceKey(tracedIndex, { name, text }, limits) {
    const { over, prior, likelihood, facts } = this.state;
    const otherTexts = facts.map((fact, index) =>
      fact.on && index !== tracedIndex ? fact.text : "",
    );
    const textWithoutNumbers = text.replace(/[-\d.e]/g, "");
    return JSON.stringify([over, prior, likelihood, otherTexts, name, limits, textWithoutNumbers]);
  }
}
