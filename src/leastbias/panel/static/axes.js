// The domains, scales and ticks of a chart's axes. An axis's options are described in chart.js.

import { clamp, formatSignificant, roundUpToStep } from "./numbers.js";

// A stable domain is recomputed when the data fill less than this fraction of it.
const MIN_DOMAIN_FILL = 1 / 8;
const EMPTY_DOMAIN = [1, 10]; // valid on a logarithmic axis too
const MIN_LOG_ARGUMENT = 1e-300; // keeps the logarithm of zero finite
const MAX_COORDINATE = 1e5; // pixels; browsers misdraw paths that go much further off screen
const MIN_TICK_COUNT = 4;
const MAX_TICK_COUNT = 40;
const TICK_TOLERANCE = 1e-9; // in steps, so that round-off does not drop a tick at a limit
const TICK_DIGITS = 10; // enough for a narrow range far from zero, and hides round-off
const MAX_CATEGORY_LENGTH = 16;
const CHARACTERS_PER_TICK = 10;
// A logarithmic axis of fewer decades also has ticks at 2 and 5 times each power of ten.
const MAX_SUBDIVIDED_DECADES = 3;
const MAX_POSITIONAL_EXPONENT = 3;

/** Return [min, max] for `values`. `previousDomain` is reused for as long as they fit it well. */
export function computeDomain(axis, values, previousDomain) {
  const drawable = values.filter((value) => value != null && (value > 0 || !axis.isLogarithmic));
  const [min, max] = computeExtent(drawable);
  const padding = (axis.padding ?? 0) * (max - min);
  let domain = [min - padding, max + padding];
  if (previousDomain) {
    const [previousMin, previousMax] = previousDomain;
    const isContained = previousMin <= min && max <= previousMax;
    if (isContained && max - min > MIN_DOMAIN_FILL * (previousMax - previousMin)) {
      domain = previousDomain;
    }
  }
  return domain.map((limit, index) => axis.limits?.[index] ?? limit);
}

function computeExtent(values) {
  const min = values.reduce((a, b) => Math.min(a, b), Infinity);
  const max = values.reduce((a, b) => Math.max(a, b), -Infinity);
  if (min < max) return [min, max];
  if (min !== max) return EMPTY_DOMAIN;
  const margin = Math.abs(min) / 10 || 1;
  return [min - margin, max + margin];
}

/** Return the function from a value to its coordinate, rounded to a tenth of a pixel. */
export function createScale({ domain, isLogarithmic }, startPixel, endPixel) {
  const transform = isLogarithmic ? (value) => Math.log(Math.max(value, MIN_LOG_ARGUMENT)) : Number;
  const [start, end] = domain.map(transform);
  return (value) => {
    const fraction = (transform(value) - start) / (end - start || 1);
    const pixel = startPixel + fraction * (endPixel - startPixel);
    return Math.round(10 * clamp(pixel, -MAX_COORDINATE, MAX_COORDINATE)) / 10;
  };
}

/** Return about `targetCount` ticks, each a {value, label}. */
export function computeTicks({ domain, isLogarithmic, categories, isInteger }, targetCount) {
  if (categories) return computeCategoryTicks(categories, targetCount);
  const [min, max] = domain.map(isLogarithmic ? Math.log10 : Number).sort((a, b) => a - b);
  if (!(max > min)) return [];
  if (isLogarithmic) return computeLogTicks(min, max, targetCount);
  return computeTickValues(min, max, targetCount, isInteger ? 1 : 0).map((value) => ({
    value,
    label: formatSignificant(value, TICK_DIGITS),
  }));
}

function computeTickValues(min, max, targetCount, minStep) {
  const step = Math.max(
    roundUpToStep((max - min) / Math.max(targetCount, MIN_TICK_COUNT)),
    minStep,
  );
  const first = Math.ceil(min / step - TICK_TOLERANCE);
  const last = Math.floor(max / step + TICK_TOLERANCE);
  const length = Math.min(last - first + 1, MAX_TICK_COUNT);
  return Array.from({ length }, (_, index) => (first + index) * step);
}

function computeLogTicks(minExponent, maxExponent, targetCount) {
  const factors = [1, 2, 5];
  if (maxExponent - minExponent < Math.min(targetCount / factors.length, MAX_SUBDIVIDED_DECADES)) {
    const firstExponent = Math.floor(minExponent);
    return Array.from({ length: MAX_SUBDIVIDED_DECADES + 1 }, (_, index) => firstExponent + index)
      .flatMap((exponent) => factors.map((factor) => factor * 10 ** exponent))
      .filter((value) => minExponent <= Math.log10(value) && Math.log10(value) <= maxExponent)
      .map((value) => ({ value, label: formatSignificant(value) }));
  }
  return computeTickValues(minExponent, maxExponent, targetCount, 1).map((exponent) => {
    const value = 10 ** exponent;
    const isPositional = Math.abs(exponent) <= MAX_POSITIONAL_EXPONENT;
    const label = isPositional ? formatSignificant(value) : `1e${formatSignificant(exponent)}`;
    return { value, label };
  });
}

function computeCategoryTicks(categories, targetCount) {
  const labels = categories.map((name) =>
    name.length > MAX_CATEGORY_LENGTH ? `${name.slice(0, MAX_CATEGORY_LENGTH - 1)}…` : name,
  );
  const maxLength = Math.max(...labels.map((label) => label.length));
  const stride = Math.ceil((labels.length * (maxLength + 1)) / (CHARACTERS_PER_TICK * targetCount));
  return labels
    .map((label, value) => ({ value, label }))
    .filter(({ value }) => value % stride === 0);
}
