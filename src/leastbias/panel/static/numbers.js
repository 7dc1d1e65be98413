// Formats and rounds numbers for display.

const MISSING_TEXT = "–";
// JSON has no infinity, so the server sends the largest float in its place.
const INFINITY_THRESHOLD = 1e300;
// Outside these magnitudes, positional notation is too wide for a label.
const MIN_POSITIONAL = 1e-4;
const MAX_POSITIONAL = 1e7;
const MAX_FIXED = 1e9;
// A value that exceeds a round number by less than this is not rounded up to the next one.
const ROUND_UP_TOLERANCE = 1e-3;

export function isInfinite(value) {
  return Math.abs(value) > INFINITY_THRESHOLD;
}

export function formatFixed(value, decimals) {
  if (value == null) return MISSING_TEXT;
  if (Math.abs(value) < MAX_FIXED) return formatSign(value.toFixed(decimals));
  return formatSignificant(value);
}

export function formatSignificant(value, digits = 4) {
  if (value == null) return MISSING_TEXT;
  if (isInfinite(value)) return value > 0 ? "∞" : "−∞";
  const magnitude = Math.abs(value);
  if (magnitude !== 0 && (magnitude < MIN_POSITIONAL || magnitude >= MAX_POSITIONAL)) {
    return formatSign(value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e"));
  }
  const rounded = magnitude >= 10 ** digits ? Math.round(value) : roundSignificant(value, digits);
  return formatSign(String(rounded));
}

export function formatCount(count) {
  return count.toLocaleString("en");
}

/** Drop the sign of a negative zero, and use a typographic minus. */
function formatSign(text) {
  return text.replace(/^-(?=[0.]*$)/, "").replaceAll("-", "−");
}

export function roundSignificant(value, digits) {
  return Number(value.toPrecision(digits));
}

/** Round a positive number up to 1, 2 or 5 times a power of ten. */
export function roundUpToStep(value) {
  const powerOfTen = 10 ** Math.floor(Math.log10(value));
  const minimum = value * (1 - ROUND_UP_TOLERANCE);
  const factor = [1, 2, 5, 10].find((candidate) => candidate * powerOfTen >= minimum);
  return roundSignificant(factor * powerOfTen, 3);
}

export function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}
