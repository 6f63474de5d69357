import { chart, rateMeter } from "../chart.js";
import { el, redraw } from "../dom.js";
import { count, href, rate, sum } from "../format.js";
import { badge, empty, groupState, lag, link, tiles } from "../parts.js";
import { table } from "../table.js";
import { noGroups } from "./groups.js";
import { noTopics } from "./topics.js";

const stateNames = { offline: "Offline", "below-min-isr": "Below min ISR", "under-replicated": "Under-replicated" };

function problemsTable() {
  return table({
    title: "Partitions that need attention", noun: "partition", pageSize: 5, key: (p) => `${p.topic}-${p.partition}`, empty: () => empty("None"),
    search: (p) => `${p.topic}-${p.partition} ${p.state}`,
    columns: [
      { title: "State", value: (p) => Object.keys(stateNames).indexOf(p.state), cell: (p) => badge(p.state === "under-replicated" ? "warn" : "bad", stateNames[p.state]) },
      { title: "Topic", value: (p) => p.topic, cell: (p) => link("topic", p.topic) },
      { title: "Partition", number: true, value: (p) => p.partition },
      { title: "Why", wrap: true, cell: (p) => `${p.reason[0].toUpperCase()}${p.reason.slice(1)}.` },
    ],
  });
}

export function overview(page) {
  const figures = tiles(), problems = problemsTable(), verdict = el("div", { hidden: true }), identity = el("span.muted");
  const throughput = chart({ id: "throughput", title: "Throughput", unit: "records/s" });
  const lagChart = chart({ id: "lag", title: "Consumer lag", unit: "records", tone: "second" });
  const busiest = table({
    title: "Busiest topics", top: 5, key: (t) => t.name, open: (t) => href("topic", { name: t.name }), sortBy: "Records/s", descending: true,
    tools: el("a", { href: href("topics") }, "All topics"), empty: noTopics,
    columns: [
      { title: "Topic", cell: (t) => link("topic", t.name) },
      { title: "Records", number: true, cell: (t) => count(t.kept) },
      { title: "Records/s", number: true, value: (t) => t.rate, cell: (t) => rate(t.rate) },
    ],
  });
  const behind = table({
    title: "Groups furthest behind", top: 5, key: (g) => g.name, open: (g) => href("group", { name: g.name }), sortBy: "Lag", descending: true,
    tools: el("a", { href: href("groups") }, "All groups"), empty: noGroups,
    columns: [
      { title: "Group", cell: (g) => link("group", g.name) },
      { title: "State", cell: (g) => groupState(g.state) },
      { title: "Lag", number: true, value: (g) => g.lag, cell: lag },
    ],
  });
  problems.node.hidden = true;
  page.show({ title: "Overview", aside: identity }, verdict, figures.node, problems.node, el("div.pair", throughput.node, lagChart.node), el("div.pair", busiest.node, behind.node));

  let cluster, topicCount, groupCount;
  function showFigures() {
    const up = cluster?.brokers.filter((b) => b.up).length, having = (...states) => cluster?.problems.filter((p) => states.includes(p.state)).length;
    const short = having("under-replicated", "below-min-isr");
    figures.update([
      ["Brokers up", cluster ? `${up} of ${cluster.brokers.length}` : count(), up < cluster?.brokers.length && "warn"],
      ["Topics", count(topicCount)], ["Partitions", count(cluster?.partitions)], ["Groups", count(groupCount)],
      ["Under-replicated", count(short), short > 0 && "warn"], ["Offline", count(having("offline")), having("offline") > 0 && "bad"],
    ]);
  }
  showFigures();

  page.watch("cluster", null, (answer) => {
    cluster = answer;
    showFigures();
    redraw(identity, cluster.id, () => ["Cluster ", el("span.mono", cluster.id)]);
    problems.update(cluster.problems);
    problems.node.hidden = cluster.problems.length === 0;
  });
  page.watch("health", null, ({ failures, warnings }) => {
    const lines = [...(failures ?? []), ...(warnings ?? [])];
    const [tone, word] = failures ? ["bad", "Failing"] : warnings ? ["warn", "Degraded"] : ["good", "Healthy"];
    redraw(page.status, word, () => badge(tone, word));
    redraw(verdict, lines, () => el(`div.banner.${tone}`, { role: "status" }, lines.map((line) => el("div", line))));
    verdict.hidden = lines.length === 0;
  });
  const measure = rateMeter();
  page.watch("totals", null, ({ time, topics }) => {
    const own = topics.filter((t) => !t.internal), { rates, total } = measure(time, own.map((t) => [t.name, t.written]));
    topicCount = own.length;
    showFigures();
    throughput.add(total);
    busiest.update(own.map((t) => ({ ...t, rate: rates.get(t.name) })).sort((a, b) => b.kept - a.kept));
  });
  page.watch("groups", null, (groups) => {
    groupCount = groups.length;
    showFigures();
    lagChart.add(sum(groups, (g) => g.lag));
    behind.update(groups);
  });
}
