import { chart, rateMeter } from "../chart.js";
import { el, redraw } from "../dom.js";
import { bytes, count, href, known, rate, sum } from "../format.js";
import { badge, brokerLink, empty, link, settingsTable, tiles } from "../parts.js";
import { table } from "../table.js";
import { watchStorage } from "./brokers.js";
import { groupsTable } from "./groups.js";
import { recordBrowser } from "./records.js";

export const noTopics = () => empty("No topics to show", "Create one with ", el("code", "weir topic create orders"));

function health({ offline, underReplicated }) {
  if (offline > 0) return badge("bad", `${count(offline)} offline`);
  return underReplicated > 0 ? badge("warn", `${count(underReplicated)} under-replicated`) : badge("good", "Healthy");
}

export function topics(page) {
  const internal = el("input", { type: "checkbox", onchange: () => list.update() });
  const list = table({
    title: "All topics", noun: "topic", key: (t) => t.name, search: (t) => t.name, open: (t) => href("topic", { name: t.name }),
    keep: (t) => internal.checked || !t.internal, tools: el("label.check", internal, "Internal topics"), empty: noTopics,
    columns: [
      { title: "Topic", value: (t) => t.name, cell: (t) => link("topic", t.name) },
      { title: "Status", value: (t) => -(t.offline * 1e9 + t.underReplicated), cell: health },
      { title: "Partitions", number: true, value: (t) => t.partitions, cell: (t) => count(t.partitions) },
      { title: "Replicas", number: true, value: (t) => t.replicationFactor },
      { title: "Records", number: true, value: (t) => t.kept, cell: (t) => count(t.kept) },
      { title: "Records/s", number: true, value: (t) => t.rate, cell: (t) => rate(t.rate) },
      { title: "On disk", number: true, value: (t) => t.stored, cell: (t) => bytes(t.stored) },
    ],
  });
  page.show({ title: "Topics" }, list.node);
  let all, kept = new Map(), rates = new Map(), stored = new Map();
  const measure = rateMeter();
  const show = () => list.update(all?.map((t) => ({ ...t, kept: kept.get(t.name), rate: rates.get(t.name), stored: stored.get(t.name) })));
  page.watch("topics", null, (answer) => show((all = answer)));
  page.watch("totals", null, (answer) => {
    kept = new Map(answer.topics.map((t) => [t.name, t.kept]));
    ({ rates } = measure(answer.time, answer.topics.map((t) => [t.name, t.written])));
    show();
  });
  watchStorage(page, (storage) => show((stored = new Map(Object.entries(storage.topics)))));
}

const held = (p) => (known(p.start) && known(p.end) ? p.end - p.start : undefined);

function partitionsTab(page, topicName) {
  const throughput = chart({ id: `throughput of ${topicName}`, title: "Throughput", unit: "records/s" }), measure = rateMeter();
  const replica = (p) => (id) => el("span.chip", p.isr.includes(id) ? { title: "In sync" } : { class: "chip bad", title: "Out of sync" }, id);
  const list = table({
    title: "Partitions", noun: "partition", key: (p) => p.partition, open: (p) => href("topic", { name: topicName, partition: p.partition }), empty: () => empty("None"),
    search: (p) => `${p.partition} ${p.leader < 0 ? "offline" : ""}`,
    columns: [
      { title: "Partition", value: (p) => p.partition, cell: (p) => el("a", { href: href("topic", { name: topicName, partition: p.partition }) }, p.partition) },
      { title: "Leader", value: (p) => p.leader, cell: (p) => (p.leader < 0 ? badge("bad", "Offline") : brokerLink(p.leader)) },
      { title: "Replicas", value: (p) => p.isr.length - p.replicas.length, cell: (p) => p.replicas.map(replica(p)) },
      { title: "Start", number: true, value: (p) => p.start, cell: (p) => count(p.start) },
      { title: "End", number: true, value: (p) => p.end, cell: (p) => count(p.end) },
      { title: "Records", number: true, value: held, cell: (p) => count(held(p)) },
      { title: "Records/s", number: true, value: (p) => p.rate, cell: (p) => rate(p.rate) },
    ],
  });
  function update({ time, partitions }) {
    const { rates, total } = measure(time, partitions.map((p) => [p.partition, p.end]));
    throughput.add(total);
    list.update(partitions.map((p) => ({ ...p, rate: rates.get(p.partition) })));
  }
  return { nodes: [throughput.node, list.node], update };
}

function settingsTab() {
  const list = settingsTable("Settings");
  return { nodes: [list.node], update: (t) => list.update(t.configs ?? []) };
}

function readersTab(page, topicName) {
  const list = groupsTable("Groups that read this topic", () => empty("No group reads this topic"));
  page.watch("groups", null, (all) => list.update(all.filter((g) => Object.hasOwn(g.topics, topicName)).map((g) => ({ ...g, lag: g.topics[topicName] }))));
  return { nodes: [list.node] };
}

const tabs = [["records", "Records", recordBrowser], ["partitions", "Partitions", partitionsTab], ["groups", "Groups", readersTab], ["settings", "Settings", settingsTab]];

function retention(setting) {
  const ms = Number(setting("retention.ms"));
  if (setting("cleanup.policy") === "compact") return "Compacted";
  if (!known(ms)) return ms < 0 ? "No time limit" : count();
  const [size, unit] = [[86_400_000, "day"], [3_600_000, "hour"], [60_000, "minute"], [1000, "second"]].find(([least]) => ms >= least) ?? [1, "millisecond"];
  return new Intl.NumberFormat("en", { style: "unit", unit, unitDisplay: "long", maximumFractionDigits: 1 }).format(ms / size);
}

export function topic(page) {
  const topicName = page.params.get("name") ?? "", figures = tiles();
  const [current, , openTab] = tabs.find(([id]) => id === page.params.get("tab")) ?? tabs[0], tab = openTab(page, topicName);
  const bar = el("nav.tabs", tabs.map(([id, label], i) =>
    el("a", { href: href("topic", { name: topicName, tab: id }), "aria-current": id === current && "page", "data-key": i + 1 }, label)));
  let latest, stored;
  function showFigures() {
    const partitions = latest?.partitions, setting = (wanted) => latest?.configs?.find((s) => s.name === wanted)?.value;
    figures.update([
      ["Records", count(partitions && sum(partitions, held))], ["On disk, all replicas", bytes(stored)], ["Partitions", count(partitions?.length)],
      ["Replicas", count(partitions?.[0].replicas.length)], ["Retention", retention(setting)],
    ]);
  }
  showFigures();
  page.show({ title: topicName, trail: ["topics", "Topics"] }, figures.node, bar, ...tab.nodes);
  page.watch("topic", { name: topicName }, (answer) => {
    latest = answer;
    const having = (condition) => answer.partitions.filter(condition).length;
    const state = { offline: having((p) => p.leader < 0), underReplicated: having((p) => p.isr.length < p.replicas.length) };
    redraw(page.status, state, () => health(state));
    showFigures();
    tab.update?.(answer);
  });
  watchStorage(page, (storage) => showFigures((stored = new Map(Object.entries(storage.topics)).get(topicName))));
}
