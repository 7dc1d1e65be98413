// Creates and updates elements. Nothing here parses HTML, so a user's labels cannot inject markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** An attribute named "onTYPE" adds an event listener. Null and false values are left out. */
export function createElement(tag, attributes = {}, ...children) {
  return initializeElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return initializeElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice("on".length), value);
    } else if (isPresent(value)) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...children.filter(isPresent));
  return element;
}

function isPresent(value) {
  return value != null && value !== false;
}

/** Set an element's text only if it differs, which avoids a layout. */
export function setText(element, text) {
  if (element.firstChild?.nodeType !== Node.TEXT_NODE) {
    element.textContent = text;
  } else if (element.firstChild.data !== text) {
    element.firstChild.data = text;
  }
}
