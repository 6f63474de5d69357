// The record browser. Its controls are kept in the address, so that a view can be shared.
import { api, repeat } from "../api.js";
import { el, icon, put } from "../dom.js";
import { count, href, plural, time, visible } from "../format.js";
import { empty } from "../parts.js";
import { arrangeRows, openableRow } from "../table.js";
import { openRecord, preview } from "./record.js";

/** The most rows that the list holds. Going on drops the earliest. */
const MOST_ROWS = 1000;
const origins = [["newest", "Newest first"], ["oldest", "Oldest first"], ["offset", "From an offset"], ["time", "From a time"]];

function controls(params, changed) {
  const moment = new Date(params.get("from") === "time" ? Number(params.get("at")) : Date.now() - 3_600_000);
  const fields = {
    from: el("select", { name: "from", "aria-label": "Where to start" }, origins.map(([value, label]) => el("option", { value, selected: value === params.get("from") }, label))),
    offset: el("input.narrow", { name: "offset", type: "number", min: 0, required: true, "aria-label": "Offset", value: params.get("from") === "offset" ? params.get("at") : 0 }),
    time: el("input", { name: "time", type: "datetime-local", step: 1, required: true, "aria-label": "Local time", value: time(moment.getTime()).slice(0, 19).replace(" ", "T") }),
    partition: el("input.narrow", { name: "partition", type: "number", min: 0, max: 2 ** 31 - 1, placeholder: "Partition", "aria-label": "Partition", value: params.get("partition") ?? "" }),
    filter: el("input.grow", { name: "filter", type: "search", placeholder: "Search keys, values and headers", "aria-label": "Search", value: params.get("filter") ?? "" }),
    uncommitted: el("input", { name: "uncommitted", type: "checkbox", checked: params.has("uncommitted") }),
  };
  const fit = () => ["offset", "time"].forEach((kind) => (fields[kind].hidden = fields[kind].disabled = fields.from.value !== kind));
  let typing;
  const oninput = ({ target }) => {
    fit();
    clearTimeout(typing);
    typing = setTimeout(() => form.checkValidity() && changed(), target.matches("select, [type=checkbox]") ? 0 : 300);
  };
  const form = el("form.bar", { oninput, onsubmit: (event) => event.preventDefault() }, fields.from, fields.offset, fields.time, fields.partition, fields.filter,
    el("label.check", { title: "Also show the records of open and aborted transactions" }, fields.uncommitted, "Uncommitted"));
  fit();
  function read() {
    const from = fields.from.value, at = { offset: fields.offset.value, time: String(new Date(fields.time.value).getTime()) }[from];
    return { from, at, partition: fields.partition.value, filter: fields.filter.value, uncommitted: fields.uncommitted.checked };
  }
  function showNewest() {
    fields.from.value = "newest";
    fit();
  }
  return { form, read, showNewest };
}

const queryFor = (topic, { from, at, partition, filter, uncommitted }) => ({
  topic, filter, uncommitted, partitions: partition === "" ? [] : [Number(partition)], backward: from === "newest",
  from: { newest: "end", oldest: "start", offset: at, time: `@${Math.max(at, 0)}` }[from],
});

export function recordBrowser(page, topic) {
  let rows = [], cursors = {}, scanned = 0, live = false, query, work = new AbortController();
  const { form, read, showNewest } = controls(page.params, restart);
  const tail = el("button", { type: "button", onclick: toggleTail, "data-key": "l" });
  const more = el("button", { onclick: loadMore, "data-key": "]" }), refresh = el("button", { type: "button", onclick: restart }, "Refresh");
  const body = el("tbody"), notice = el("div"), warning = el("div", { role: "alert" }), summary = el("span", { role: "status" });
  const heads = [el("th", "Time"), el("th.number", "Partition"), el("th.number", "Offset"), el("th", "Key"), el("th", "Value")];
  form.append(refresh, tail);
  const node = el("section.card.records", { "aria-label": "Records" }, form, warning,
    el("div.scroll", el("table", el("thead", el("tr", heads)), body)), notice, el("div.bar.foot", summary, el("span.spacer"), more));

  const rowFor = (r) => put(openableRow(() => openRecord(topic, r, page.signal)),
    el("td.mono", time(r.time)), el("td.number", r.partition), el("td.number", count(r.offset)), el("td.mono", preview(r.key)), el("td.mono", preview(r.value)));
  const warn = (tone, text) => put(warning, text && el(`div.banner.${tone}`, el("div", visible(text))));

  function whenEmpty(unfinished) {
    if (live) return empty("Waiting for records", "New ones appear here as they are written.");
    if (unfinished) return empty("Nothing yet", "The search has more to look through.");
    if (query.filter) return empty("No record matches");
    if (!["start", "end"].includes(query.from) || query.partitions.length > 0) return empty("No records from here on");
    return empty("This topic has no records", "Write one with ", el("code", `echo hello | weir produce ${topic}`));
  }

  function show(answer, remark) {
    const unfinished = Object.keys(cursors).length > 0;
    scanned += answer.scanned;
    arrangeRows(body, rows);
    put(notice, rows.length === 0 && whenEmpty(unfinished));
    put(summary, [plural(rows.length, "record"), query.filter && `${count(scanned)} searched`, remark].filter(Boolean).join(" · "));
    put(more, query.filter ? "Keep searching" : query.backward ? "Older records" : "Newer records").hidden = live || !unfinished;
    const missing = answer.unavailable;
    warn("warn", missing.length > 0 && `Left out for want of a leader: ${plural(missing.length, "partition")}, such as ${missing[0]}.`);
  }

  /** Adds a page to the end of the list, or makes it the list. It returns nothing if that failed. */
  async function load(position) {
    const { signal } = work;
    node.ariaBusy = more.disabled = true;
    try {
      const answer = await api("records", { body: { ...query, ...position }, signal });
      const all = [...(position ? rows : []), ...answer.records.map(rowFor)];
      rows = all.slice(-MOST_ROWS);
      ({ cursors } = answer);
      show(answer, answer.outOfTime ? "the search paused, so more may belong among these" : all.length > MOST_ROWS && "earlier pages are no longer listed");
      return answer;
    } catch (error) {
      if (signal.aborted) return;
      if (!position) for (const stale of [body, notice, summary]) put(stale);
      more.hidden ||= !position;
      warn("bad", error.status === 403 ? "You may not read this topic's records. That takes the Read permission." : error.message);
    } finally {
      if (!signal.aborted) node.ariaBusy = more.disabled = false;
    }
  }

  async function loadMore() {
    const focused = document.activeElement === more;
    await load({ cursors });
    if (focused) more.focus({ preventScroll: true });
  }

  function follow(after, signal) {
    let gaps = false;
    const step = async () => {
      if (document.querySelector("dialog[open]")) return;
      const answer = await api("records", { body: { ...query, after }, signal });
      after = answer.ends;
      gaps ||= Object.keys(answer.cursors).length > 0;
      rows = [...answer.records.map(rowFor), ...rows].slice(0, MOST_ROWS);
      show(answer, "live");
      if (gaps && answer.unavailable.length === 0) warn("muted", "Records arrive too fast to show them all. A search or a partition narrows them.");
    };
    repeat(signal, step, (error) => error && warn("bad", error.message), 1000);
  }

  async function restart() {
    if (page.signal.aborted) return;
    const view = read();
    work.abort();
    const { signal } = (work = new AbortController());
    live &&= view.from === "newest";
    tail.ariaPressed = live;
    put(tail, icon(live ? "pause" : "play"), "Live tail");
    history.replaceState(null, "", href("topic", { name: topic, ...Object.fromEntries(Object.entries(view).filter(([, value]) => value && value !== "newest")) }));
    [query, scanned] = [queryFor(topic, view), 0];
    const answer = await load();
    if (answer && live) follow(answer.ends, signal);
  }

  function toggleTail() {
    live = !live;
    if (live) {
      showNewest();
      restart();
      return;
    }
    // Pausing keeps the rows that are there.
    work.abort();
    tail.ariaPressed = node.ariaBusy = false;
    put(tail, icon("play"), "Live tail");
    put(summary, `${plural(rows.length, "record")} · paused`);
  }

  page.signal.addEventListener("abort", () => work.abort());
  more.hidden = true;
  put(notice, el("div.empty", "Loading…"));
  restart();
  return { nodes: [node] };
}
