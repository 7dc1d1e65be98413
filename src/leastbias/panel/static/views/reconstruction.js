// The reconstruction view: a slider for α, the levels of the hierarchy, and a spectrum or an image.

import { Chart } from "../chart.js";
import { createElement, setText } from "../dom.js";
import { clamp, formatCount, formatFixed, formatSignificant } from "../numbers.js";
import { Slider } from "../slider.js";
import { View } from "../view.js";

const IMAGE_KIND = "picture"; // a stored value: see ../../state.py
const IMAGE_NAME_PATTERN = /\.(png|jpe?g|tiff?|fits?|fits\.gz)$/i;
const AUTOMATIC_SETTINGS = { alpha: "auto", level: null };
// The y axis ends between these multiples of the automatic estimate's peak, so that it stays
// still for moderate α and is not set by the spikes at a small one.
const PEAK_FACTOR_LIMITS = [1.5, 4];
const RESIDUAL_LIMITS = [-3, 3]; // standard deviations; nearly all normal residuals lie within

export class ReconstructionView extends View {
  #estimateChart;
  #residualChart;
  #pathChart;
  #alphaSlider;
  #markers;
  #controlsKey = null;

  constructor() {
    super("reconstruction", "Reconstructing");
    const { refs } = this;
    this.#estimateChart = new Chart(refs.estimateChart);
    this.#residualChart = new Chart(refs.residualChart);
    this.#pathChart = new Chart(refs.pathChart);
    this.#alphaSlider = new Slider(
      "α",
      (alpha, draggedSlider) => this.updateState({ alpha, level: null }, { draggedSlider }),
      { isLogarithmic: true, format: formatAlpha },
    );
    this.#alphaSlider.setAccessibleName("Alpha");
    this.#markers = this.#alphaSlider.track.appendChild(createElement("div"));
    refs.alphaSlider.append(this.#alphaSlider.element);
    refs.rules.addEventListener("click", ({ target }) => {
      if (target.value) this.updateState({ alpha: target.value, level: null });
    });
    refs.levels.addEventListener("click", ({ target }) => {
      if (target.value) this.updateState({ alpha: "auto", level: Number(target.value) });
    });
  }

  openFiles([handle], fileKey) {
    if (fileKey === "psf") {
      return this.openState({ ...this.state, psf: handle, blur: "", ...AUTOMATIC_SETTINGS });
    }
    // The user's settings carry over to their next file. An example's would be wrong for it.
    const { beta, psf, blur, kind: previousKind } = this.state.own ? this.state : {};
    let kind = previousKind === IMAGE_KIND ? "" : previousKind;
    if (IMAGE_NAME_PATTERN.test(handle.name)) kind = IMAGE_KIND;
    return this.openState({
      own: true,
      file: handle,
      kind,
      beta,
      psf,
      blur,
      ...AUTOMATIC_SETTINGS,
    });
  }

  resetControls() {
    setText(this.refs.inputDescription, "");
    this.refs.alphaCard.hidden = true;
    this.#showControlsForKind(this.state.kind);
  }

  handleEdit(name) {
    if (name === "kind") this.#showControlsForKind(this.refs.kindSelect.value);
    return name === "blur" ? { ...AUTOMATIC_SETTINGS, psf: null } : AUTOMATIC_SETTINGS;
  }

  getInputPrompt() {
    const { kind, file, beta, blur, psf } = this.state;
    if (!file) return "Open a spectrum's data or a picture.";
    if (!kind) return `Now say what ${file.name} holds, under Measured.`;
    if (kind.endsWith("-time") && !beta?.trim()) return "Now give the inverse temperature β.";
    if (kind === IMAGE_KIND && !blur?.trim() && !psf) {
      return "Now name the blur (gaussian:2, disk:3 or motion:9,30, in pixels), or open a PSF.";
    }
    return null;
  }

  render(result, update) {
    const { refs } = this;
    const alpha = this.state.alpha ?? "auto"; // a rule's name, or a number
    const isAutomatic = alpha === "auto";
    refs.alphaCard.hidden = false;
    if (!update.draggedSlider) this.#renderAlphaControls(result);
    this.#alphaSlider.setValue(result.alpha, update);
    for (const button of refs.rules.children) {
      button.ariaPressed = button.value === alpha;
    }
    for (const button of refs.levels.children) {
      button.ariaPressed = isAutomatic && Number(button.value) === result.level;
    }
    setText(refs.alpha, formatAlpha(result.alpha));
    setText(refs.alphaSource, typeof alpha === "string" ? `by the rule “${alpha}”` : "by hand");
    setText(refs.chiSquared, formatFixed(result.chiSquared, 1));
    setText(refs.dataCount, `for ${formatCount(result.dataCount)} data`);
    setText(refs.level, String(result.level));
    setText(refs.levelCount, `of ${isAutomatic ? result.levelCount : 1}`);
    setText(refs.inputDescription, result.inputDescription);
    if (result.spectrum) this.#renderSpectrum(result);
    if (result.images) {
      setImageSource(refs.dataImage, result.images.data);
      setImageSource(refs.estimateImage, result.images.estimate);
      setImageSource(refs.defaultModelImage, result.images.defaultModel);
    }
  }

  #showControlsForKind(kind) {
    const isImage = kind === IMAGE_KIND;
    const isSpectrum = Boolean(kind) && !isImage;
    const conditions = { isImage, isSpectrum, hasBeta: isSpectrum && kind !== "laplace" };
    for (const element of this.queryAll("[data-visible-if]")) {
      element.hidden = !conditions[element.dataset.visibleIf];
    }
  }

  /** In `alphaByRule`, a rule that has not been run yet is null. */
  #renderAlphaControls({ alphaRange, alphaByRule, levelCount }) {
    this.#alphaSlider.setRange(...alphaRange, ["background", "", "noise"]);
    const key = JSON.stringify([alphaRange, alphaByRule, levelCount]);
    if (key === this.#controlsKey) return;
    this.#controlsKey = key;

    const rules = Object.keys(alphaByRule).sort((a, b) => alphaByRule[b] - alphaByRule[a]);
    const markedRules = rules.filter((rule) => alphaByRule[rule] != null);
    this.#markers.replaceChildren(
      ...markedRules.map((rule, index) => {
        const marker = createElement("span", { class: "marker" }, rule);
        marker.style.setProperty("--position", this.#alphaSlider.getPosition(alphaByRule[rule]));
        marker.style.setProperty("--marker-row", markedRules.length - 1 - index);
        return marker;
      }),
    );
    this.#alphaSlider.track.style.setProperty("--marker-count", markedRules.length);

    const { refs } = this;
    const focusedRule = refs.rules.querySelector(":focus")?.value;
    refs.rules.replaceChildren(...rules.map((value) => createElement("button", { value }, value)));
    if (focusedRule) refs.rules.querySelector(`[value="${focusedRule}"]`)?.focus();
    const levels = Array.from({ length: levelCount }, (_, index) => index + 1);
    refs.levels.replaceChildren(
      ...levels.map((value) =>
        createElement("button", { value, "aria-label": `Level ${value}` }, value),
      ),
    );
  }

  #renderSpectrum({ spectrum, alpha, alphaRange, dataCount }) {
    const { axisLabels, grid: x, estimate, band } = spectrum;
    const yLimits = PEAK_FACTOR_LIMITS.map((factor) => factor * spectrum.automaticPeak);
    const series = [
      { type: "line", className: "reference", x, y: spectrum.defaultModel },
      { type: "line", className: "primary", x, y: estimate },
    ];
    if (band) {
      series.unshift({ type: "band", className: "primary", x, y: band.lower, upperY: band.upper });
    }
    this.#estimateChart.draw({
      title: "The estimate, its error band and its background",
      x: { label: axisLabels.variable, isLogarithmic: spectrum.isLogarithmic },
      y: { label: axisLabels.density, limits: [0, clamp(Math.max(...estimate), ...yLimits)] },
      series,
    });
    this.#residualChart.draw({
      title: "Residuals",
      x: { label: axisLabels.point },
      y: { label: "residual ÷ noise", include: RESIDUAL_LIMITS, padding: 0.05 },
      series: [{ type: "dots", className: "data small", ...spectrum.residuals }],
    });
    // The reference line is the expected χ² of a correct fit.
    this.#pathChart.draw({
      title: "Misfit against alpha",
      x: { label: "α", isLogarithmic: true, limits: alphaRange },
      y: { label: "χ² of level 1", isLogarithmic: true, include: [dataCount / 3] },
      series: [
        { type: "line", className: "reference", x: alphaRange, y: [dataCount, dataCount] },
        { type: "line", className: "accent", ...spectrum.regularizationPath },
        { type: "dots", className: "accent large", x: [alpha], y: [spectrum.firstLevelChiSquared] },
      ],
    });
  }
}

function formatAlpha(alpha) {
  return formatSignificant(alpha, 3);
}

/** Assigning the same URL again would make the browser decode the image again. */
function setImageSource(image, url) {
  if (image.src !== url) image.src = url;
}
