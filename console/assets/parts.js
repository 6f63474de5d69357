// The pieces that pages are made of.
import { api, repeat } from "./api.js";
import { el, put, redraw } from "./dom.js";
import { DASH, count, href, visible } from "./format.js";
import { table } from "./table.js";

export const name = (text) => el("bdi", { title: text.slice(0, 300) }, text === "" ? "(empty name)" : visible(text.slice(0, 300)));
export const link = (page, text) => el("a", { href: href(page, { name: text }) }, name(text));
export const brokerLink = (id) => (id < 0 ? DASH : el("a", { href: href("broker", { id }) }, `Broker ${id}`));
export const badge = (tone, text) => el(`span.badge.${tone}`, text);
export const empty = (title, ...advice) => el("div.empty", el("strong", title), advice.length > 0 && el("p", advice));

export function meter(share) {
  const fill = el("span");
  fill.style.width = `${Math.min(share || 0, 1) * 100}%`;
  return el("span.meter", { "aria-hidden": "true" }, fill);
}

export const groupState = (state) => badge({ Stable: "good", Empty: "muted", Dead: "muted" }[state] ?? "warn", state.replace(/(?<=.)[A-Z]/g, (c) => ` ${c.toLowerCase()}`));
export const lag = ({ lag: records, unknownLags }) =>
  unknownLags > 0 ? el("span", { title: `No commit or no leader in ${count(unknownLags)} partitions` }, records > 0 ? `≥ ${count(records)}` : DASH) : count(records);

/** A row of figures. update takes [label, text, tone] for each. */
export function tiles() {
  const node = el("dl.tiles");
  const update = (items) => redraw(node, items, () => items.map(([label, text, tone]) => el("div.card.tile", el("dt", label), el("dd", { class: tone }, text))));
  return { node, update };
}

export function settingsTable(title) {
  const changedOnly = el("input", { type: "checkbox", onchange: () => view.update() });
  const view = table({
    title, noun: "setting", key: (s) => s.name, search: (s) => `${s.name} ${s.value}`, keep: (s) => !changedOnly.checked || !s.default,
    tools: el("label.check", changedOnly, "Changed only"), sortBy: "Source",
    empty: () => empty("No settings to show", "Reading them takes the DescribeConfigs permission."),
    columns: [
      { title: "Name", value: (s) => s.name, cell: (s) => el("span.mono", s.name) },
      { title: "Value", wrap: true, cell: (s) => (s.sensitive ? el("span.muted", "hidden") : el("span.mono", visible(s.value || DASH))) },
      { title: "Source", value: (s) => Number(s.default), cell: (s) => (s.default ? el("span.muted", "default") : badge("good", s.source)) },
    ],
  });
  return view;
}

/** One visit to a page: its heading, its live data and its failures. */
export class Page {
  #problems = new Map();
  #banner = el("div.banner.bad", { role: "alert", hidden: true });
  #absence = el("div.card", { hidden: true });
  #content = [];
  status = el("span");

  constructor(main, params, signal) {
    Object.assign(this, { main, params, signal });
  }

  /** trail is the [page, label] of the list that this page belongs to. */
  show({ title, trail, aside }, ...content) {
    document.title = `${visible(title.slice(0, 100))} · weir`;
    this.#content = content;
    const back = trail && el("a.trail", { href: href(trail[0]) }, `← ${trail[1]}`);
    put(this.main, el("header.heading", back, el("h1", name(title)), this.status, el("span.spacer"), aside), this.#banner, this.#absence, content);
  }

  /** Keeps use supplied with an answer. If optional, a failure only leaves the figures as they are, and a refusal is final. */
  watch(path, params, use, { optional = false, everyMs } = {}) {
    const refused = new AbortController(), signal = AbortSignal.any([this.signal, refused.signal]);
    const step = async () => use(await api(path, { params, signal }));
    repeat(signal, step, (error) => (optional ? error?.status === 403 && refused.abort() : this.#report(path, error)), everyMs);
  }

  #report(source, error) {
    this.#problems.set(source, error);
    const errors = [...this.#problems.values()].filter(Boolean);
    const final = errors.find(({ status }) => status === 403 || status === 404);
    const messages = [...new Set(errors.map(({ message }) => visible(message)))];
    if (this.#absence.hidden === Boolean(final)) for (const node of this.#content) node.classList.toggle("absent", Boolean(final));
    this.#absence.hidden = !final;
    this.status.hidden = errors.length > 0; // An old "Healthy" would mislead.
    this.#banner.hidden = Boolean(final) || errors.length === 0;
    if (final) redraw(this.#absence, final.message, () => empty(final.status === 403 ? "You do not have access to this" : "Not found", visible(final.message.split("; `")[0])));
    redraw(this.#banner, messages, () => [messages.map((message) => el("div", `${message.replace(/\.$/, "")}.`)), el("div.muted", "Figures may be out of date. Still trying.")]);
  }
}
