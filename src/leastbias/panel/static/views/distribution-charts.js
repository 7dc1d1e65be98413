// The chart specifications of the distribution view, in the form that Chart.draw takes.

const MAX_BAR_COUNT = 80; // more outcomes are drawn as a line
// On a support this many times wider than the curve, the whole support would show only a spike.
const MAX_SUPPORT_TO_CURVE_RATIO = 50;
const BOUND_SNAP_STEPS = 2; // the axis extends to a bound that is this many points from the curve
// The y axis leaves space for the curve to rise above the reference without rescaling.
const HEADROOM_FACTOR = 2;
const MAX_PROBABILITY_HEADROOM = 0.8;
// The entropy falls steeply at each end of a trace, so this fraction does not set the y axis.
const TRACE_TRIM_FRACTION = 1 / 8;

export function createDistributionChart(chartData, isDragging) {
  const { variable, curve, referenceCurve, isContinuous, bounds } = chartData;
  const categories = typeof curve.x[0] === "string" ? curve.x : null;
  const toCoordinates = ({ x, y }) => ({ x: categories ? [...categories.keys()] : x, y });
  const points = toCoordinates(curve);
  const hasBars = !isContinuous && points.x.length <= MAX_BAR_COUNT;

  const series = [{ type: hasBars ? "bars" : "area", className: "primary", ...points }];
  if (referenceCurve) {
    const type = hasBars ? "dashes" : "line";
    series.push({ type, className: "reference", ...toCoordinates(referenceCurve) });
  }
  if (!hasBars) series.push({ type: "line", className: "primary", ...points });

  let headroom = referenceCurve ? HEADROOM_FACTOR * Math.max(...referenceCurve.y) : 0;
  if (!isContinuous) headroom = Math.min(headroom, MAX_PROBABILITY_HEADROOM);
  return {
    title: `Distribution of ${variable}`,
    keepDomains: isDragging,
    x: {
      label: variable,
      categories,
      isInteger: points.x.every(Number.isInteger),
      limits: computeXLimits(points.x, bounds, hasBars, isDragging),
    },
    y: {
      label: isContinuous ? "density" : "probability",
      hasWideMargin: isContinuous,
      limits: [0, null],
      include: [0, headroom],
      padding: 0.25,
    },
    series,
  };
}

/** An infinite one of the support's `bounds` is null. */
function computeXLimits(x, bounds, hasBars, isDragging) {
  const [first, last] = [x[0], x.at(-1)];
  const step = (last - first) / (x.length - 1) || 1;
  if (hasBars) return [first - step / 2, last + step / 2];
  if (!bounds) return null;
  const [lower, upper] = bounds;
  const isBounded = lower != null && upper != null;
  if (isBounded && (isDragging || upper - lower < MAX_SUPPORT_TO_CURVE_RATIO * (last - first))) {
    return bounds;
  }
  const snapToBound = (bound, curveEnd) =>
    bound != null && Math.abs(bound - curveEnd) < BOUND_SNAP_STEPS * step ? bound : null;
  return [snapToBound(lower, first), snapToBound(upper, last)];
}

/** Chart the entropy against one fact's target. `trace` is empty until it has been computed. */
export function createEntropyChart(trace, { name, target }, limits, { entropy, maxEntropy }) {
  const count = trace.y.length;
  const centralValues = trace.y.slice(
    count * TRACE_TRIM_FRACTION,
    count * (1 - TRACE_TRIM_FRACTION),
  );
  const minEntropy = count ? Math.min(entropy, ...centralValues) : entropy - 1;
  const series = [
    { type: "line", className: "accent", ...trace },
    { type: "dots", className: "accent large", x: [target], y: [entropy] },
  ];
  if (maxEntropy != null) {
    series.unshift({
      type: "line",
      className: "reference",
      x: limits,
      y: [maxEntropy, maxEntropy],
    });
  }
  return {
    title: `Entropy against ${name}`,
    x: { label: name, limits },
    y: { label: "bits", limits: [minEntropy, null], padding: 0.04 },
    series,
  };
}
