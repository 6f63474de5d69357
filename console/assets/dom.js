// Elements are built here and only here. A string child always becomes a text node, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return put(node, children);
}

/** Replaces a node's children. Arrays are flattened, and null, undefined and false are skipped. */
export function put(node, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child !== null && child !== undefined && child !== false) fragment.append(child);
  node.replaceChildren(fragment);
  return node;
}

/** el("a.muted", {href}, "text") makes an element with classes. The attributes are optional. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || undefined, ...attributes }, children);
}

export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const shown = new WeakMap();

/** Draws into node unless it shows the same state already, which spares selections and focus. */
export function redraw(node, state, draw) {
  const text = JSON.stringify(state);
  if (shown.get(node) !== text) put(node, draw());
  shown.set(node, text);
}

const icons = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  brokers: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  topics: "M3 8l9-5 9 5-9 5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  groups: "M9 11a3.5 3.5 0 100-7 3.5 3.5 0 000 7zM2 20a7 6 0 0114 0M16 4.5a3.5 3.5 0 010 6.2M19 15.2a6 6 0 013 4.8",
  search: "M11 18a7 7 0 100-14 7 7 0 000 14zM21 21l-5-5",
  theme: "M12 21a9 9 0 100-18 9 9 0 000 18zM12 3v18M12 9l5-4M12 15l8-6M12 20l8-6",
  keys: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  leave: "M9 4H4v16h5M16 7l5 5-5 5M21 12H9",
  play: "M7 4l13 8-13 8z",
  pause: "M8 4v16M16 4v16",
  close: "M5 5l14 14M19 5L5 19",
};

export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icons[name] }));

/** Shows a modal dialog, which Escape or a click outside removes. */
export function openDialog(selector, label, ...children) {
  const dialog = el(selector, { "aria-label": label, onclose: () => dialog.remove() }, children);
  dialog.addEventListener("mousedown", ({ clientX: x, clientY: y, target }) => {
    const box = dialog.getBoundingClientRect();
    if (target === dialog && (x < box.left || x > box.right || y < box.top || y > box.bottom)) dialog.close();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
