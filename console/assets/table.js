import { el, put, redraw } from "./dom.js";
import { count, plural } from "./format.js";

const collator = new Intl.Collator("en", { numeric: true });
const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : (a ?? -1) - (b ?? -1));

/** Makes a row that a click or Enter opens. */
export function openableRow(open) {
  const onclick = (event) => event.target.closest("a") || getSelection().toString() || open();
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.target !== event.currentTarget) return;
    event.preventDefault();
    open();
  };
  return el("tr.opens", { tabindex: -1, onclick, onkeydown });
}

/** Puts rows into body, moving none that is in place: a row that is moved loses the focus. */
export function arrangeRows(body, rows) {
  const focused = document.activeElement;
  const wanted = new Set(rows);
  for (const row of [...body.children]) if (!wanted.has(row)) row.remove();
  rows.forEach((row, i) => body.children[i] === row || body.insertBefore(row, body.children[i] ?? null));
  if (focused !== document.activeElement && body.contains(focused)) focused.focus({ preventScroll: true });
}

/**
 * A card with a table that sorts, filters and pages, so that only a page of rows is ever in the document.
 * A column has a title and value(item), which it sorts by, or cell(item), or both.
 */
export function table({ title, noun, columns, key, search, keep = () => true, tools, open, empty, sortBy, descending = false, pageSize = 50, top }) {
  let items = null, page = 0, rows = new Map();
  let sorted = columns.find((column) => column.title === sortBy) ?? columns[0];

  const turnTo = (number) => {
    page = number;
    update();
  };
  const sortOn = (column) => {
    descending = column === sorted ? !descending : Boolean(column.number);
    sorted = column;
    turnTo(0);
  };
  const filter = search && el("input", { type: "search", placeholder: `Filter ${noun}s`, "aria-label": `Filter ${noun}s`, oninput: () => turnTo(0) });
  const heads = columns.map((column) =>
    el("th", { scope: "col", class: column.number && "number" }, column.value && !top ? el("button", { onclick: () => sortOn(column) }, column.title) : column.title));
  const body = el("tbody"), notice = el("div"), range = el("span");
  const previous = el("button", { onclick: () => turnTo(page - 1), "data-key": "[" }, "Previous");
  const next = el("button", { onclick: () => turnTo(page + 1), "data-key": "]" }, "Next");
  const foot = el("div.bar.foot", range, el("span.spacer"), previous, next);
  const node = el("section.card", { "aria-label": title },
    el("div.bar", el("h2", title), el("span.spacer"), tools, filter), el("div.scroll", el("table", el("thead", el("tr", heads)), body)), notice, foot);

  function rowFor(item) {
    const row = rows.get(key(item)) ?? (open ? openableRow(() => (location.hash = open(item))) : el("tr", { tabindex: -1 }));
    redraw(row, item, () => columns.map((c) => el("td", { class: c.number ? "number" : c.wrap && "wrap" }, (c.cell ?? c.value)(item))));
    return row;
  }

  function update(latest = items) {
    items = latest;
    const wanted = filter?.value.trim().toLowerCase();
    const matching = (items ?? []).filter((item) => keep(item) && (!wanted || search(item).toLowerCase().includes(wanted)));
    matching.sort((a, b) => compare(sorted.value(a), sorted.value(b)) * (descending ? -1 : 1));
    const size = top ?? pageSize, pages = Math.max(Math.ceil(matching.length / size), 1);
    page = Math.min(page, pages - 1);
    rows = new Map(matching.slice(page * size, (page + 1) * size).map((item) => [key(item), rowFor(item)]));
    arrangeRows(body, [...rows.values()]);
    heads.forEach((head, i) => (columns[i] === sorted && !top ? head.setAttribute("aria-sort", descending ? "descending" : "ascending") : head.removeAttribute("aria-sort")));
    redraw(notice, [items === null, matching.length === 0, wanted], () => {
      if (items === null) return el("div.empty", "Loading…");
      return matching.length === 0 && (wanted ? el("div.empty", `No ${noun} matches “${wanted}”.`) : empty());
    });
    foot.hidden = pages === 1 || Boolean(top);
    put(range, `${count(page * size + 1)}–${count(page * size + rows.size)} of ${plural(matching.length, noun)}`);
    previous.disabled = page === 0;
    next.disabled = page === pages - 1;
  }

  update();
  return { node, update };
}
