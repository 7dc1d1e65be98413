// The controls of one fact: its text, its switch, and the sliders of its multiplier and its value.

import { createElement, setText } from "../dom.js";
import { formatSignificant, isInfinite, roundUpToStep } from "../numbers.js";
import { Slider } from "../slider.js";

const VALUE_DIGITS = 6;
// Relative to a slider's range, differences below these come from rounding the fact's text.
const MULTIPLIER_TOLERANCE = 1e-7;
const VALUE_TOLERANCE = 1e-6;
const MULTIPLIER_HEADROOM_FACTOR = 1.2; // keeps the thumb away from the end of the track

export class FactCard {
  #fact;
  #onChange;
  #textInput;
  #multiplierSlider;
  #valueSlider;
  #sliderGroup;
  #message;

  /** The card edits `fact` in place, then calls `onChange` with options for `updateState`. */
  constructor(fact, number, { onChange, onRemove }) {
    this.#fact = fact;
    this.#onChange = onChange;
    this.valueRange = null;
    this.#textInput = createElement("input", {
      type: "text",
      class: "code",
      value: fact.text,
      placeholder: "mean(x) = 4.5",
      spellcheck: "false",
      "aria-label": `Fact ${number}`,
      oninput: ({ target }) => this.#edit({ text: target.value }, { debounce: true }),
    });
    const toggle = createElement("input", {
      type: "checkbox",
      role: "switch",
      checked: fact.on,
      "aria-label": `Use fact ${number}`,
      oninput: ({ target }) => this.#edit({ on: target.checked }),
    });
    const removeButton = createElement(
      "button",
      { class: "remove", "aria-label": `Remove fact ${number}`, onclick: onRemove },
      "×",
    );
    this.#multiplierSlider = new Slider("multiplier λ", (multiplier, draggedSlider) =>
      this.#edit({ multiplier }, { draggedSlider }),
    );
    this.#multiplierSlider.element.classList.add("multiplier");
    this.#valueSlider = new Slider(
      "value",
      (value, draggedSlider) => this.#edit({ value }, { draggedSlider }),
      { format: formatValue },
    );
    this.#sliderGroup = createElement(
      "div",
      { class: "sliders", hidden: true },
      this.#multiplierSlider.element,
      this.#valueSlider.element,
    );
    this.#message = createElement("p", { class: "fact-message" });
    this.element = createElement(
      "li",
      { class: "fact" },
      createElement("div", { class: "fact-header" }, toggle, this.#textInput, removeButton),
      this.#sliderGroup,
      this.#message,
    );
  }

  focus() {
    this.#textInput.focus();
  }

  /** Display the server's `status` of the fact, whose text reflects any move of a slider. */
  render(status, update) {
    const isOn = this.#fact.on;
    if (!update.isIntermediate) this.#updateFact({ text: status.text });
    if (this.#textInput.value.trim() !== status.text) this.#textInput.value = status.text;
    const isInvalid = isOn && Boolean(status.error || status.isInConflict);
    this.element.classList.toggle("invalid", isInvalid);
    this.element.classList.toggle("inactive", !isOn);
    this.#textInput.setAttribute("aria-invalid", isInvalid);
    setText(this.#message, isOn ? formatMessage(status) : "");
    this.#sliderGroup.hidden = !(isOn && status.valueRange);
    if (!this.#sliderGroup.hidden) this.#renderSliders(status, update);
  }

  #edit(changes, options) {
    this.#updateFact(changes);
    this.#onChange(options);
  }

  /** Apply `changes`, and discard any earlier slider move. */
  #updateFact(changes) {
    Object.assign(this.#fact, { value: undefined, multiplier: undefined }, changes);
  }

  #renderSliders(status, update) {
    let { multiplier } = status;
    const tolerance = MULTIPLIER_TOLERANCE * status.multiplierLimit;
    if (multiplier != null && Math.abs(multiplier) < tolerance) multiplier = 0;
    if (!update.draggedSlider || !this.valueRange) this.#setSliderRanges(status, multiplier);
    this.#valueSlider.setValue(status.target, update);
    // An error leaves no multiplier, but must not disable that slider while it is being dragged.
    if (multiplier != null || update.draggedSlider !== this.#multiplierSlider) {
      this.#multiplierSlider.setValue(multiplier, update);
    }
  }

  #setSliderRanges({ name, valueRange, attainableRange, multiplierLimit }, multiplier) {
    const magnitude = multiplier == null || isInfinite(multiplier) ? 0 : Math.abs(multiplier);
    const limit = roundUpToStep(Math.max(multiplierLimit, MULTIPLIER_HEADROOM_FACTOR * magnitude));
    const multiplierLabels = [formatSignificant(-limit), "0", formatSignificant(limit)];
    this.#multiplierSlider.setRange(-limit, limit, multiplierLabels);
    this.#multiplierSlider.setAccessibleName(`Multiplier of ${name}`);

    const [start, end] = valueRange;
    const valueLabels = [formatValue(start), formatRangeLabel(attainableRange), formatValue(end)];
    this.valueRange = valueRange;
    this.#valueSlider.setRange(start, end, valueLabels);
    this.#valueSlider.setAccessibleName(`Value of ${name}`);
    this.#valueSlider.setCaption(name);
  }
}

function formatValue(value) {
  return formatSignificant(value, VALUE_DIGITS);
}

/** An infinite end is null, and then the slider covers only part of the range. */
function formatRangeLabel([lower, upper]) {
  if (lower != null && upper != null) return "possible range";
  return `possible: ${formatValue(lower ?? -Infinity)} to ${formatValue(upper ?? Infinity)}`;
}

function formatMessage({ error, isInConflict, attainedValue, target, valueRange }) {
  if (error) return error;
  if (isInConflict) return "This fact is part of the conflict.";
  if (attainedValue == null) return "";
  const tolerance = VALUE_TOLERANCE * (valueRange[1] - valueRange[0]);
  const isOffTarget = Math.abs(attainedValue - target) > tolerance;
  return isOffTarget ? `It comes out at ${formatValue(attainedValue)}.` : "";
}
