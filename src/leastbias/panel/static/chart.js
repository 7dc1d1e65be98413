// An SVG chart that fills its container. Its colours come from charts.css.

import { computeDomain, computeTicks, createScale } from "./axes.js";
import { createSvgElement } from "./dom.js";

// Lengths in units of the font size.
const MARGINS = { top: 2.1, right: 1.3, bottom: 3.3, left: 2.5, wideLeft: 4.6 };
const TICK_SPACING = { x: 5, y: 3 };
const CHARACTER_WIDTH = 0.65;
const Y_LABEL_GAP = 0.7;
const X_LABEL_OFFSET = 1.4;
const MAX_BAR_WIDTH = 8;

const BAR_WIDTH_FRACTION = 0.72; // of the spacing between bars
const MIN_BAR_SPACING_PIXELS = 1.5; // a narrower bar would be invisible
const DASH_OVERHANG = 1.2; // a dash is wider than its bar, so that it shows on top of it

export class Chart {
  #svg;
  #size = null;
  #plot = null;

  constructor(container) {
    this.container = container;
    this.#svg = createSvgElement("svg", { role: "img" });
    container.append(this.#svg);
    new ResizeObserver(([{ contentRect }]) => {
      const fontSize = parseFloat(getComputedStyle(container).fontSize);
      this.#size = { width: contentRect.width, height: contentRect.height, fontSize };
      this.#render();
    }).observe(container);
  }

  /**
   * The axes `x` and `y` have a `label`, and optionally:
   *   limits          [start, end], with null for an end that follows the data
   *   padding         the fraction of the data's range to add at such an end
   *   isLogarithmic, isInteger
   *   categories      the labels of the values 0, 1, 2, …
   *   include         (y only) values that the domain must contain
   *   hasWideMargin   (y only) reserves space for long labels, so that the layout does not shift
   *
   * Each of `series` has a `type` (a key of PATH_BUILDERS), a `className`, and arrays `x` and `y`.
   * A band also has `upperY`. With `keepDomains`, the axes change only when the data require it.
   */
  draw({ title, x, y, series, keepDomains = false }) {
    const previous = keepDomains ? this.#plot : null;
    const xValues = series.flatMap((item) => item.x);
    const yValues = [...series.flatMap((item) => item.upperY ?? item.y), ...(y.include ?? [])];
    this.#plot = {
      series,
      x: { ...x, domain: computeDomain(x, xValues, previous?.x.domain) },
      y: { ...y, domain: computeDomain(y, yValues, previous?.y.domain) },
    };
    this.#svg.setAttribute("aria-label", title);
    this.#render();
  }

  #render() {
    if (!this.#plot || !this.#size?.width) return;
    const layout = computeLayout(this.#plot, this.#size);
    const { left, right, top, bottom, scaleX, scaleY } = layout;
    const { height, fontSize } = this.#size;
    const { x, y, series } = this.#plot;
    // A nested <svg> clips lines and areas. Dots are drawn outside it, to stay whole at the edges.
    const clipTop = top - fontSize / 2;
    const clipBox = { x: left, y: clipTop, width: right - left, height: bottom - clipTop };
    const clippedSeries = series.filter((item) => item.type !== "dots");
    const dotSeries = series.filter((item) => item.type === "dots");
    this.#svg.replaceChildren(
      ...layout.yTicks.flatMap(({ value, label }) => [
        createSvgElement("path", { class: "grid", d: `M${left},${scaleY(value)}H${right}` }),
        createText(left - fontSize / 2, scaleY(value) + fontSize / 3, "end", label),
      ]),
      ...layout.xTicks.map(({ value, label }) =>
        createText(scaleX(value), bottom + X_LABEL_OFFSET * fontSize, "middle", label),
      ),
      createText(0, fontSize, "start", y.label, "label"),
      createText((left + right) / 2, height - fontSize / 3, "middle", x.label, "label"),
      createSvgElement(
        "svg",
        { ...clipBox, viewBox: Object.values(clipBox).join(" ") },
        ...clippedSeries.map((item) => createPath(item, layout)),
      ),
      createSvgElement("path", { class: "axis", d: `M${left},${bottom}H${right}` }),
      ...dotSeries.map((item) => createPath(item, layout)),
    );
  }
}

function computeLayout({ x, y, series }, { width, height, fontSize }) {
  const top = MARGINS.top * fontSize;
  const bottom = height - MARGINS.bottom * fontSize;
  const yTicks = computeTicks(y, (bottom - top) / (TICK_SPACING.y * fontSize));
  const labelWidths = yTicks.map(({ label }) => CHARACTER_WIDTH * label.length + Y_LABEL_GAP);
  const minLeftMargin = y.hasWideMargin ? MARGINS.wideLeft : MARGINS.left;
  const left = Math.max(minLeftMargin, ...labelWidths) * fontSize;
  const right = width - MARGINS.right * fontSize;
  const xTicks = computeTicks(x, (right - left) / (TICK_SPACING.x * fontSize));
  const scaleX = createScale(x, left, right);
  const scaleY = createScale(y, bottom, top);

  const barPixels = series.find((item) => item.type === "bars")?.x.map(scaleX) ?? [];
  const gaps = barPixels.slice(1).map((pixel, index) => pixel - barPixels[index]);
  const barSpacing = Math.max(Math.min(right - left, ...gaps), MIN_BAR_SPACING_PIXELS);
  const barWidth = Math.min(BAR_WIDTH_FRACTION * barSpacing, MAX_BAR_WIDTH * fontSize);
  return { left, right, top, bottom, xTicks, yTicks, scaleX, scaleY, barWidth };
}

function createText(x, y, anchor, text, className) {
  return createSvgElement("text", { x, y, "text-anchor": anchor, class: className }, text);
}

function createPath({ type, className, x, y, upperY = [] }, layout) {
  const toPoints = (values) =>
    values.flatMap((value, index) =>
      value == null ? [] : [[layout.scaleX(x[index]), layout.scaleY(value)]],
    );
  const points = toPoints(y);
  const pathData = points.length ? PATH_BUILDERS[type](points, layout, toPoints(upperY)) : "";
  return createSvgElement("path", { d: pathData, class: `${type} ${className}` });
}

// Each returns SVG path data. A point [x, y] converts to the text "x,y".
const PATH_BUILDERS = {
  line: (points) => `M${points.join("L")}`,
  area: (points, { bottom }) => `M${points[0][0]},${bottom}L${points.join("L")}V${bottom}Z`,
  band: (points, _, upperPoints) => `M${[...points, ...upperPoints.toReversed()].join("L")}Z`,
  dots: (points) => points.map((point) => `M${point}h0`).join(""),
  dashes: (points, { barWidth }) => {
    const width = DASH_OVERHANG * barWidth;
    return points.map(([x, y]) => `M${x - width / 2},${y}h${width}`).join("");
  },
  bars: (points, { barWidth, bottom }) =>
    points.map(([x, y]) => `M${x - barWidth / 2},${bottom}V${y}h${barWidth}V${bottom}Z`).join(""),
};
