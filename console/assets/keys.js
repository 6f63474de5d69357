// Keyboard shortcuts, and the palette that jumps to any topic or group.
import { api } from "./api.js";
import { el, openDialog, put } from "./dom.js";
import { href } from "./format.js";
import { name } from "./parts.js";

const shortcuts = [
  [["Ctrl K"], "Go to a topic or group"],
  [["g o", "g b", "g t", "g g"], "Overview, brokers, topics, groups"],
  [["/"], "Filter"],
  [["j", "k"], "Next and previous row"],
  [["Enter"], "Open the row"],
  [["]", "["], "Next and previous page"],
  [["1", "2", "3", "4"], "A topic's tabs"],
  [["l"], "Start or stop the live tail"],
  [["T"], "Change the theme"],
  [["Esc"], "Close, or leave a field"],
];

export function showKeys() {
  openDialog("dialog.small", "Keyboard shortcuts", el("div.bar", el("h2", "Keyboard shortcuts")),
    el("dl.keys", shortcuts.map(([keys, meaning]) => [el("dt", keys.map((key) => [el("kbd", key), " "])), el("dd", meaning)])));
}

export function openPalette() {
  const MOST = 10;
  let places = [], matches = [], chosen = 0, waiting = 2;
  const list = el("ul", { role: "listbox", id: "places" });
  const input = el("input", { placeholder: "Go to a topic or group", role: "combobox", "aria-controls": "places", "aria-expanded": "true", oninput: () => choose(0), onkeydown });
  const dialog = openDialog("dialog.small.palette", "Go to", input, list);

  function go(place) {
    dialog.close();
    location.hash = href(place.kind, { name: place.name });
  }

  function choose(index) {
    const wanted = input.value.trim().toLowerCase(), exact = (place) => Number(place.name.toLowerCase() === wanted);
    matches = places.filter((place) => place.name.toLowerCase().includes(wanted)).sort((a, b) => exact(b) - exact(a)).slice(0, MOST);
    chosen = (index + matches.length) % matches.length || 0;
    input.setAttribute("aria-activedescendant", `place-${chosen}`);
    put(list, matches.map((place, i) =>
      el("li", { role: "option", id: `place-${i}`, "aria-selected": String(i === chosen), onclick: () => go(place) }, name(place.name), el("span.muted", place.kind))),
    matches.length === 0 && el("li.muted", waiting ? "Loading…" : "Nothing matches."));
  }

  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) choose(chosen + step);
    else if (event.key === "Enter" && matches[chosen]) go(matches[chosen]);
    else return;
    event.preventDefault();
  }

  async function load(path, kind) {
    try {
      const found = await api(path);
      places = places.concat(found.filter((item) => !item.internal).map((item) => ({ kind, name: item.name })));
    } catch (error) {
      dialog.append(el("div.bar.bad", `Cannot list ${kind}s: ${error.message}`));
    }
    waiting--;
    choose(chosen);
  }

  choose(0);
  load("topics", "topic");
  load("group-names", "group");
}

function stepThroughRows(step) {
  const rows = [...document.querySelectorAll("main tbody tr")].filter((row) => row.checkVisibility());
  const at = rows.indexOf(document.activeElement.closest("tr"));
  rows[Math.min(Math.max(at + step, 0), rows.length - 1)]?.focus();
}

/** Besides the keys named here, a key clicks the element whose data-key it is. */
export function listenForKeys(sections) {
  let previous = "";
  addEventListener("keydown", (event) => {
    const { key, target } = event, afterG = previous === "g";
    if (!document.querySelector("main") || document.querySelector("dialog[open]") || event.altKey) return;
    if (event.ctrlKey || event.metaKey) {
      if (key !== "k") return;
      openPalette();
    } else if (target.matches("input:not([type=checkbox]), select")) {
      if (key === "Escape") document.querySelector("main").focus({ preventScroll: true });
      if (key !== "ArrowDown" || target.type !== "search") return;
      stepThroughRows(1);
    } else {
      const section = afterG && sections.find(([page]) => page[0] === key);
      const step = { j: 1, k: -1, ...(target.matches("tr") && { ArrowDown: 1, ArrowUp: -1 }) }[key];
      const control = [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key && node.checkVisibility());
      previous = afterG ? "" : key;
      if (section) location.hash = href(section[0]);
      else if (step) stepThroughRows(step);
      else if (key === "/") [...document.querySelectorAll("main input[type=search]")].find((node) => node.checkVisibility())?.focus();
      else if (control) control.click();
      else return;
    }
    event.preventDefault();
  });
}
