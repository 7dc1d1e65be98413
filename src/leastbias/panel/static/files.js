// Uploads and downloads. The browser caches the files in use, to upload them again in a later run.

import { config } from "./config.js";
import { createElement } from "./dom.js";

function getFileUrl(handle) {
  return `files/${handle.id}`;
}

/** The key is absolute, since the token in the page's path changes with each run. */
function getCacheKey(handle) {
  return `/files/${handle.id}`;
}

function getFileHandles(state) {
  return Object.values(state).filter((value) => value?.id && value.name);
}

/** Upload a Blob, and return its handle. */
export async function uploadFile(name, content) {
  if (content.size > config.maxUploadBytes) {
    throw new Error(`${name} is too large. ${config.uploadLimitMessage}`);
  }
  const response = await fetch(`files?name=${encodeURIComponent(name)}`, {
    method: "POST",
    body: content,
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Make the view's cache hold exactly the files that `state` refers to. */
export async function updateFileCache(viewName, state) {
  const uncached = new Map(getFileHandles(state).map((handle) => [getCacheKey(handle), handle]));
  try {
    const cache = await caches.open(viewName);
    for (const request of await cache.keys()) {
      const isInUse = uncached.delete(new URL(request.url).pathname);
      if (!isInUse) await cache.delete(request);
    }
    for (const [key, handle] of uncached) {
      const response = await fetch(getFileUrl(handle));
      // A new Response has no URL, so the token is not stored with it.
      if (response.ok) await cache.put(key, new Response(response.body));
    }
  } catch {
    // Without cache storage, the files still last until the server stops.
  }
}

/** Upload the cached copies of the files in `state`. Return whether all of them were cached. */
export async function uploadCachedFiles(state) {
  for (const handle of getFileHandles(state)) {
    const response = await caches.match(getCacheKey(handle));
    if (!response) return false;
    await uploadFile(handle.name, await response.blob());
  }
  return true;
}

/** With `once`, the server deletes the file after sending it. */
export function downloadFile(handle, { once = false } = {}) {
  const href = getFileUrl(handle) + (once ? "?once" : "");
  createElement("a", { href, download: handle.name }).click();
}
