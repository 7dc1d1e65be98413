// A slider with labels under its track, and a text field for an exact value.

import { createElement, setText } from "./dom.js";
import { clamp, formatSignificant, roundSignificant } from "./numbers.js";

const MAX_TYPED_MAGNITUDE = 1e100; // the library's limit, below which squares do not overflow
const MIN_STEP_COUNT = 300; // about one step for each pixel of the track
const LOGARITHMIC_DIGITS = 3;
const FLOAT_DIGITS = 15; // rounding to these removes the error of a multiplication

export class Slider {
  #isLogarithmic;
  #format;
  #rangeInput;
  #textInput;
  #caption;
  #rangeLabels;
  #start;
  #end;
  #isTyping = false;

  /** In `onChange(value, draggedSlider)`, `draggedSlider` is null if the value was typed. */
  constructor(caption, onChange, { isLogarithmic = false, format = formatSignificant } = {}) {
    this.#isLogarithmic = isLogarithmic;
    this.#format = format;
    this.#rangeInput = createElement("input", { type: "range", step: "any" });
    this.#textInput = createElement("input", {
      type: "text",
      class: "number",
      inputmode: "decimal",
      autocomplete: "off",
    });
    this.#caption = createElement("span", { class: "caption" }, caption);
    this.#rangeLabels = Array.from({ length: 3 }, () => createElement("span"));
    this.track = createElement("div", { class: "track" }, this.#rangeInput);
    this.element = createElement(
      "div",
      { class: "slider" },
      this.#caption,
      this.#textInput,
      this.track,
      createElement("div", { class: "range-labels" }, ...this.#rangeLabels),
    );
    this.setAccessibleName(caption);

    this.#rangeInput.addEventListener("input", () => {
      const value = this.#getThumbValue();
      this.#displayValue(value);
      onChange(value, this);
    });
    this.#textInput.addEventListener("input", () => {
      this.#isTyping = true;
    });
    this.#textInput.addEventListener("change", () => {
      const value = this.#parseTypedValue();
      this.#isTyping = false;
      this.#textInput.setAttribute("aria-invalid", value === null);
      if (value !== null) onChange(value, null);
    });
  }

  setCaption(caption) {
    setText(this.#caption, caption);
  }

  setAccessibleName(name) {
    this.#rangeInput.setAttribute("aria-label", name);
    this.#textInput.setAttribute("aria-label", `${name}, typed`);
  }

  /** A logarithmic range may be decreasing. `labels` are the left, middle and right ones. */
  setRange(start, end, labels) {
    this.#start = start;
    this.#end = end;
    this.#rangeInput.min = this.#isLogarithmic ? 0 : start;
    this.#rangeInput.max = this.#isLogarithmic ? 1 : end;
    labels.forEach((label, index) => setText(this.#rangeLabels[index], label));
  }

  /** Return the position of `value` along the track, from 0 to 1. */
  getPosition(value) {
    const transform = this.#isLogarithmic ? Math.log : Number;
    const [start, end] = [this.#start, this.#end].map(transform);
    return clamp((transform(value) - start) / (end - start), 0, 1) || 0;
  }

  /** Display a result, or disable the slider for null. A dragged thumb is not moved. */
  setValue(value, { draggedSlider, isIntermediate }) {
    const isDragged = draggedSlider === this;
    if (isDragged && isIntermediate) return;
    this.#rangeInput.disabled = value == null;
    this.#textInput.disabled = value == null;
    if (!isDragged) {
      this.#rangeInput.value = this.#isLogarithmic ? this.getPosition(value) : (value ?? 0);
    }
    if (!this.#isTyping) this.#displayValue(value);
  }

  #displayValue(value) {
    this.#textInput.value = this.#format(value);
    this.#textInput.removeAttribute("aria-invalid");
    this.#rangeInput.setAttribute("aria-valuetext", this.#textInput.value);
  }

  /** Return null if the text is not a valid value. */
  #parseTypedValue() {
    const text = this.#textInput.value.replaceAll("−", "-").replace(",", ".").trim();
    const value = Number(text);
    const isInDomain = value > 0 || !this.#isLogarithmic;
    return text && Math.abs(value) < MAX_TYPED_MAGNITUDE && isInDomain ? value : null;
  }

  /** Return the thumb's value, rounded to the precision of a pointer. */
  #getThumbValue() {
    const [start, end] = [this.#start, this.#end];
    const rawValue = this.#rangeInput.valueAsNumber;
    if (this.#isLogarithmic) {
      return roundSignificant(start * (end / start) ** rawValue, LOGARITHMIC_DIGITS);
    }
    const step = 10 ** Math.floor(Math.log10((end - start) / MIN_STEP_COUNT));
    const nearbyLimit = [start, end].find((limit) => Math.abs(limit - rawValue) < step / 2);
    return nearbyLimit ?? roundSignificant(Math.round(rawValue / step) * step, FLOAT_DIGITS);
  }
}
