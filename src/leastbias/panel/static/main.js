// The page's entry point: creates the views, and shows the one that the URL's fragment names.

import { config } from "./config.js";
import { registerRun } from "./storage.js";
import { DistributionView } from "./views/distribution.js";
import { GrammarView } from "./views/grammar.js";
import { ReconstructionView } from "./views/reconstruction.js";
import { WeightsView } from "./views/weights.js";

const views = [
  new DistributionView(),
  new GrammarView(),
  new ReconstructionView(),
  new WeightsView(),
];

function findView(name) {
  return views.find((view) => view.name === name);
}

function showSelectedView() {
  const selectedView = findView(location.hash.slice(1)) ?? views[0];
  for (const view of views) {
    const isSelected = view === selectedView;
    view.root.hidden = !isSelected;
    document.querySelector(`nav [href="#${view.name}"]`).ariaCurrent = isSelected ? "page" : null;
  }
  selectedView.initialize();
}

/** Open the file that was named on the command line, but not again after a reload. */
function applyInitialState({ view, state, runId }) {
  if (registerRun(runId)) findView(view).openState(state);
  if (!location.hash) history.replaceState(null, "", `#${view}`);
}

/** By default, the browser would navigate to a dropped file. */
function handleFileDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging-files", event.type === "dragover");
}

if (config.initialState) applyInitialState(config.initialState);
addEventListener("hashchange", showSelectedView);
showSelectedView();
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, handleFileDrag);
}
