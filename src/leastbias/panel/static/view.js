// The base class of the views. It holds the state, requests a result whenever the state changes,
// and displays errors, notes and the code snippets.
//
// It binds these attributes in a view's markup:
//   name="KEY"              the control edits that key of the state
//   data-file-key="KEY"     a drop zone for the file under that key
//   data-ref="NAME"         the element is available as `refs.NAME`
//   data-example="NAME"     the button loads an example
//   data-export="ACTION"    the button downloads the action's file, in `data-format` if that is set
//   data-copy="NAME"        the button copies the text of `refs.NAME`

import { createElement, setText } from "./dom.js";
import { downloadFile, updateFileCache, uploadCachedFiles, uploadFile } from "./files.js";
import { RequestQueue } from "./request-queue.js";
import { loadState, saveState } from "./storage.js";

const TYPING_DEBOUNCE_MS = 350; // longer than the pause between two keystrokes
const STALE_DELAY_MS = 700; // fading the results any sooner would flicker during a drag
const COPIED_INDICATOR_MS = 1500;
export const TEXT_FIELD_SELECTOR = "textarea, input[type=text], input[type=search]";

export class View {
  #interactiveQueue;
  #backgroundQueues = new Map();
  #undoButton;
  #debounceTimer = null;
  #staleTimer = null;
  #isInitialized = false;

  constructor(name, progressLabel) {
    this.name = name;
    this.state = loadState(name);
    this.root = document.getElementById(name);
    this.root.querySelector(".results").prepend(cloneTemplate("alert-template"));
    this.root.append(cloneTemplate("snippets-template"));
    this.refs = Object.fromEntries(
      this.queryAll("[data-ref]").map((element) => [element.dataset.ref, element]),
    );
    this.#interactiveQueue = this.#createQueue("interactive", progressLabel);
    this.#undoButton = createElement(
      "button",
      { class: "undo", hidden: true },
      "Back to the last one",
    );
    this.root.querySelector(".view-header .chips").append(this.#undoButton);
    this.#addEventListeners();
  }

  // Subclasses implement these two methods, and may override the four after them.

  /** Display the result of the "render" action. `update` is {draggedSlider, isIntermediate}. */
  render(result, update) {
    throw new Error(`The ${this.name} view does not implement render.`);
  }

  /** Open uploaded files. `fileKey` is that of their drop zone, if they were put in one. */
  openFiles(handles, fileKey, files) {
    throw new Error(`The ${this.name} view does not implement openFiles.`);
  }

  /** Called when the whole state has been replaced. */
  resetControls() {}

  /** Called when the user edits the field `name`. Return any further changes to the state. */
  handleEdit(name) {
    return {};
  }

  /** Return a message that asks for the input that is still missing, or null. */
  getInputPrompt() {
    return null;
  }

  /** Return the notes that are stored in the state, to be displayed after those of a result. */
  getStoredNotes() {
    return [];
  }

  queryAll(selector) {
    return [...this.root.querySelectorAll(selector)];
  }

  /** On the first call, display the saved state, or else the default example. */
  initialize() {
    if (this.#isInitialized) return;
    this.#isInitialized = true;
    if (this.state) {
      this.replaceState(this.state);
    } else {
      this.loadExample();
    }
  }

  loadExample(name) {
    this.state ??= {};
    return this.openActionResult("load_example", { name });
  }

  /** Replace the state, and offer an undo so that one click cannot lose the user's edits. */
  openState(state) {
    const previousState = this.state;
    this.#undoButton.onclick = () => this.openState(previousState);
    this.#undoButton.hidden = Object.keys(previousState ?? {}).length === 0;
    return this.replaceState(state);
  }

  /** Open the state that an action returns. After an error, the current state stays. */
  async openActionResult(action, actionArguments) {
    const response = await this.#tryRequest({ action, state: {}, arguments: actionArguments });
    if (response) await this.openState(response.result);
  }

  /** Open `state` only if it renders without an error. */
  async openStateIfValid(state) {
    if (await this.#tryRequest({ action: "render", state })) await this.openState(state);
  }

  replaceState(state) {
    this.#isInitialized = true;
    this.state = state;
    for (const control of this.queryAll("[name]")) {
      if (control.type === "checkbox") {
        control.checked = Boolean(state[control.name]);
      } else {
        control.value = state[control.name] ?? "";
      }
    }
    for (const zone of this.queryAll("[data-file-key]")) {
      const handle = state[zone.dataset.fileKey];
      zone
        .querySelector(".file-name")
        .replaceChildren(handle ? createFileLink(handle) : "none yet");
    }
    updateFileCache(this.name, state);
    this.resetControls();
    return this.updateState();
  }

  /** Merge `changes` into the state, and render it. With `debounce`, wait for a pause in typing. */
  async updateState(changes = {}, { draggedSlider = null, debounce = false } = {}) {
    Object.assign(this.state, changes);
    this.saveState();
    clearTimeout(this.#debounceTimer);
    this.#setBusy(true);
    if (debounce) {
      this.#interactiveQueue.supersede();
      this.#debounceTimer = setTimeout(() => this.updateState(), TYPING_DEBOUNCE_MS);
      return;
    }
    const prompt = this.getInputPrompt();
    if (prompt) {
      this.#interactiveQueue.supersede();
      this.#displayResponse({ error: prompt, isInfo: true }, null);
      return;
    }
    const request = { action: "render", state: this.state };
    const response = await this.#interactiveQueue.send(request, draggedSlider);
    if (response) this.#displayResponse(response, draggedSlider);
  }

  saveState() {
    try {
      saveState(this.name, this.state);
    } catch {
      this.#showAlert("The browser will not store this view, so a reload would lose its edits.");
    }
  }

  /**
   * Run an action on the background worker. Resolve to {result, notes}, or to null if it failed or
   * was superseded. Without a `progressLabel`, neither its progress nor its error is displayed.
   */
  async runInBackground(action, { progressLabel = "", state = this.state, ...actionArguments }) {
    // Exports in different formats do not supersede each other.
    const queueKey = action + (actionArguments.file_format ?? "");
    if (!this.#backgroundQueues.has(queueKey)) {
      this.#backgroundQueues.set(queueKey, this.#createQueue("background", progressLabel));
    }
    const request = { action, state: { ...state }, arguments: actionArguments };
    const response = await this.#backgroundQueues.get(queueKey).send(request);
    if (!response?.error) return response;
    if (progressLabel) this.#showAlert(response.error, { isInfo: response.canRetry });
    return null;
  }

  supersedeBackgroundAction(action) {
    this.#backgroundQueues.get(action)?.supersede();
  }

  async uploadAndOpen(files, fileKey) {
    this.#setBusy(true);
    try {
      const handles = await Promise.all(files.map((file) => uploadFile(file.name, file)));
      await this.openFiles(handles, fileKey, files);
    } catch (error) {
      await this.#renderWithAlert(error.message);
    }
  }

  async copyToClipboard(text, button) {
    try {
      await navigator.clipboard.writeText(text);
      button.classList.add("copied");
      setTimeout(() => button.classList.remove("copied"), COPIED_INDICATOR_MS);
    } catch {
      const message = "The browser did not allow the copy. Press the button again.";
      this.#showAlert(message, { isInfo: true });
    }
  }

  #createQueue(workerName, progressLabel) {
    const url = `actions/${this.name}/${workerName}`;
    return new RequestQueue(url, progressLabel, () => uploadCachedFiles(this.state));
  }

  /** Resolve to a successful response, or to null after displaying any error. */
  async #tryRequest(request) {
    this.#setBusy(true);
    clearTimeout(this.#debounceTimer);
    const response = await this.#interactiveQueue.send(request);
    if (!response?.error) return response;
    await this.#renderWithAlert(response.error);
    return null;
  }

  async #renderWithAlert(message) {
    await this.updateState();
    this.#showAlert(message);
  }

  #displayResponse(response, draggedSlider) {
    const { result, isIntermediate } = response;
    const error = response.error ?? result.error;
    this.#showAlert(error, response);
    this.root.classList.toggle("has-error", Boolean(error));
    if (result) this.render(result, { draggedSlider, isIntermediate });
    setText(this.refs.command, result?.snippets?.command ?? "");
    setText(this.refs.python, result?.snippets?.python ?? "");
    const notes = result ? [...new Set([...response.notes, ...this.getStoredNotes()])] : [];
    this.refs.notes.replaceChildren(...notes.map((note) => createElement("li", {}, note)));
    this.#setBusy(false);
    if (isIntermediate) this.#setBusy(true); // restarts the delay before the results fade
    this.root.dispatchEvent(new CustomEvent("rendered", { bubbles: true }));
  }

  #setBusy(isBusy) {
    this.root.setAttribute("aria-busy", isBusy);
    if (isBusy) {
      this.#staleTimer ??= setTimeout(() => this.root.classList.add("stale"), STALE_DELAY_MS);
    } else {
      clearTimeout(this.#staleTimer);
      this.#staleTimer = null;
      this.root.classList.toggle("stale", false);
    }
  }

  /** Without a `message`, hide the alert. */
  #showAlert(message = "", { canRetry = false, isInfo = false } = {}) {
    const { alert, alertMessage, retryButton } = this.refs;
    alert.hidden = !message;
    alert.classList.toggle("info", canRetry || isInfo);
    retryButton.hidden = !canRetry;
    // A syntax error marks its position with carets on the next line.
    alertMessage.classList.toggle("monospace", /\n *\^/.test(message));
    setText(alertMessage, message);
  }

  #addEventListeners() {
    const getFileKey = (element) => element.closest("[data-file-key]")?.dataset.fileKey;
    this.root.addEventListener("input", ({ target }) => {
      if (!target.name) return;
      const value = target.type === "checkbox" ? target.checked : target.value;
      const changes = { [target.name]: value, ...this.handleEdit(target.name) };
      this.updateState(changes, { debounce: target.matches(TEXT_FIELD_SELECTOR) });
    });
    this.root.addEventListener("change", ({ target }) => {
      if (target.type !== "file" || !target.files.length) return;
      this.uploadAndOpen([...target.files], getFileKey(target));
      target.value = ""; // so that choosing the same file again is a change
    });
    this.root.addEventListener("drop", ({ dataTransfer, target }) => {
      if (dataTransfer.files.length)
        this.uploadAndOpen([...dataTransfer.files], getFileKey(target));
    });
    this.root.addEventListener("click", ({ target }) => {
      const { dataset } = target;
      if (dataset.copy) this.copyToClipboard(this.refs[dataset.copy].textContent, target);
      if (dataset.example) this.loadExample(dataset.example);
      if (dataset.export) this.#exportFile(dataset.export, dataset.format);
    });
    this.refs.retryButton.addEventListener("click", () => this.updateState());
  }

  async #exportFile(action, format) {
    if (this.getInputPrompt()) return;
    const options = { progressLabel: "Preparing the file", file_format: format };
    const response = await this.runInBackground(action, options);
    if (response) downloadFile(response.result, { once: true });
  }
}

function cloneTemplate(id) {
  return document.getElementById(id).content.cloneNode(true);
}

function createFileLink(handle) {
  const attributes = { class: "link", title: "Download", onclick: () => downloadFile(handle) };
  return createElement("button", attributes, handle.name);
}
