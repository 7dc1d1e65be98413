// Sends actions to a worker, one at a time. A new request supersedes all earlier ones.
// The messages are described in ../worker.py.

import { createElement } from "./dom.js";

const PROGRESS_DELAY_MS = 350; // a progress bar for a shorter request would only flicker
// A superseded request is aborted at this age. Aborting kills the worker, which is slow to restart.
const SUPERSEDED_TIMEOUT_MS = 2000;
const MAX_INTERMEDIATE_AGE_MS = 250; // an older result would visibly lag behind the slider
const PROGRESS_PREFIX = '{"progress"';
const CONNECTION_ERROR =
  "The panel does not respond. Start it again and open its new address: your edits are kept.";

export class RequestQueue {
  #url;
  #progressLabel;
  #restoreFiles;
  #latestTicket = null;
  #activeRequest = null;

  /**
   * With an empty `progressLabel`, no progress bar is shown. `restoreFiles()` uploads the files
   * that a restarted server lacks, and resolves to whether it could.
   */
  constructor(url, progressLabel, restoreFiles) {
    this.#url = url;
    this.#progressLabel = progressLabel;
    this.#restoreFiles = restoreFiles;
  }

  /**
   * Resolve to the response, or to null if the request was superseded. If it was superseded by the
   * same `draggedSlider`, a recent response is returned with `isIntermediate`, so that the page
   * keeps updating during the drag.
   */
  async send(request, draggedSlider = null) {
    this.supersede(draggedSlider);
    const ticket = this.#latestTicket;
    while (this.#activeRequest) {
      await this.#activeRequest.response;
      if (this.#latestTicket !== ticket) return null;
    }

    const active = { controller: new AbortController(), startTime: performance.now() };
    this.#activeRequest = active;
    active.response = this.#postWithProgress(request, active.controller).finally(() => {
      clearTimeout(active.abortTimer);
      this.#activeRequest = null;
    });
    const response = await active.response;
    if (this.#latestTicket === ticket) return response;

    const isSameDrag = draggedSlider && this.#latestTicket.draggedSlider === draggedSlider;
    const isRecent = performance.now() - active.startTime < MAX_INTERMEDIATE_AGE_MS;
    return isSameDrag && isRecent ? { ...response, isIntermediate: true } : null;
  }

  /** Discard pending responses. A drag never aborts, which would lose the worker's caches. */
  supersede(draggedSlider = null) {
    this.#latestTicket = { draggedSlider };
    const active = this.#activeRequest;
    if (!active || draggedSlider) return;
    const remainingTime = SUPERSEDED_TIMEOUT_MS - (performance.now() - active.startTime);
    active.abortTimer ??= setTimeout(() => active.controller.abort(), remainingTime);
  }

  async #postWithProgress(request, controller) {
    const body = JSON.stringify(request);
    const indicator = new ProgressIndicator(this.#progressLabel, () => controller.abort());
    try {
      const response = await this.#post(body, controller.signal, indicator);
      if (response.errorType === "FileNotStored" && (await this.#restoreFiles())) {
        return await this.#post(body, controller.signal, indicator);
      }
      return response;
    } catch {
      return { error: controller.signal.aborted ? "Cancelled." : CONNECTION_ERROR, canRetry: true };
    } finally {
      indicator.remove();
    }
  }

  async #post(body, signal, indicator) {
    const response = await fetch(this.#url, { method: "POST", body, signal });
    if (!response.ok) return { error: await response.text() };
    const reader = response.body.getReader();
    const decoder = new TextDecoder();
    let buffer = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      buffer += decoder.decode(chunk.value, { stream: true });
      while (buffer.startsWith(PROGRESS_PREFIX) && buffer.includes("\n")) {
        const lineEnd = buffer.indexOf("\n");
        indicator.update(...JSON.parse(buffer.slice(0, lineEnd)).progress);
        buffer = buffer.slice(lineEnd + 1);
      }
    }
    return JSON.parse(buffer);
  }
}

/** A progress bar with a Cancel button, which appears after a delay. */
class ProgressIndicator {
  #bar;
  #element;
  #timer;

  constructor(label, onCancel) {
    this.#bar = createElement("progress", { "aria-label": label });
    this.#element = createElement(
      "div",
      { class: "task" },
      createElement("span", {}, label),
      this.#bar,
      createElement("button", { onclick: onCancel }, "Cancel"),
    );
    if (label) {
      const container = document.getElementById("tasks");
      this.#timer = setTimeout(() => container.append(this.#element), PROGRESS_DELAY_MS);
    }
  }

  update(completed, total) {
    if (!total) return;
    this.#bar.max = total;
    this.#bar.value = completed;
  }

  remove() {
    clearTimeout(this.#timer);
    this.#element.remove();
  }
}
