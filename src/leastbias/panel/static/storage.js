// Saves each view's state in localStorage. The keys are a released format: see ../state.py.

const STATE_VERSION = 1;
const RUN_ID_KEY = "leastbias opened";

function getStateKey(viewName) {
  return `leastbias ${viewName}`;
}

/** Throws if storage is disabled or full. */
export function saveState(viewName, state) {
  localStorage.setItem(getStateKey(viewName), JSON.stringify({ version: STATE_VERSION, state }));
}

/** Return null if there is no readable state. */
export function loadState(viewName) {
  try {
    return JSON.parse(localStorage.getItem(getStateKey(viewName))).state;
  } catch {
    return null;
  }
}

/** Record a run of the server, and return whether it differs from the last recorded one. */
export function registerRun(runId) {
  const isNewRun = localStorage.getItem(RUN_ID_KEY) !== runId;
  localStorage.setItem(RUN_ID_KEY, runId);
  return isNewRun;
}
