import { chart, rateMeter } from "../chart.js";
import { el, redraw } from "../dom.js";
import { DASH, count, href, known, plural, sum } from "../format.js";
import { brokerLink, empty, groupState, lag, link, meter, name, tiles } from "../parts.js";
import { table } from "../table.js";

export const noGroups = () => empty("No consumer groups", "A group appears when a consumer joins it or commits an offset.");

export function groupsTable(title, whenEmpty) {
  return table({
    title, noun: "group", key: (g) => g.name, search: (g) => `${g.name} ${g.state}`, open: (g) => href("group", { name: g.name }), empty: whenEmpty,
    columns: [
      { title: "Group", value: (g) => g.name, cell: (g) => link("group", g.name) },
      { title: "State", value: (g) => g.state, cell: (g) => groupState(g.state) },
      { title: "Type", value: (g) => g.type },
      { title: "Members", number: true, value: (g) => g.members, cell: (g) => count(g.members) },
      { title: "Topics", number: true, value: (g) => Object.keys(g.topics).length },
      { title: "Lag", number: true, value: (g) => g.lag, cell: lag },
    ],
  });
}

export function groups(page) {
  const list = groupsTable("All groups", noGroups);
  page.show({ title: "Groups" }, list.node);
  page.watch("groups", null, list.update);
}

const assignedCount = (m) => sum(Object.values(m.assigned), (partitions) => partitions.length);

export function group(page) {
  const id = page.params.get("name") ?? "", figures = tiles(), coordinator = el("span.muted"), measure = rateMeter();
  const lagChart = chart({ id: `lag of ${id}`, title: "Lag", unit: "records", tone: "second" });
  const progress = chart({ id: `progress of ${id}`, title: "Committed", unit: "records/s" });
  const nextRecord = (o) => href("topic", { name: o.topic, partition: o.partition, from: "offset", at: o.committed });
  const offsets = table({
    title: "Partitions", noun: "partition", pageSize: 25, key: (o) => `${o.topic}-${o.partition}`, search: (o) => `${o.topic}-${o.partition} ${o.client}`,
    empty: () => empty("Nothing is assigned or committed"),
    columns: [
      { title: "Topic", value: (o) => o.topic, cell: (o) => link("topic", o.topic) },
      { title: "Partition", number: true, value: (o) => o.partition },
      { title: "Read by", value: (o) => o.client, cell: (o) => name(o.client || DASH) },
      {
        title: "Committed", number: true, value: (o) => o.committed,
        cell: (o) => (known(o.committed) ? el("a", { href: nextRecord(o), title: "Show the records from here on" }, count(o.committed)) : DASH),
      },
      { title: "End", number: true, value: (o) => o.end, cell: (o) => count(o.end) },
      { title: "Lag", number: true, value: (o) => o.lag, cell: (o) => [count(o.lag), meter(o.share)] },
    ],
  });
  const members = table({
    title: "Members", noun: "member", pageSize: 25, key: (m) => m.id, empty: () => empty("No members", "No consumer of this group is running."),
    columns: [
      { title: "Client", value: (m) => m.clientId, cell: (m) => name(m.clientId || DASH) },
      { title: "Host", value: (m) => m.host },
      { title: "Member ID", value: (m) => m.id, cell: (m) => el("span.mono", name(m.instanceId ? `${m.instanceId} (static)` : m.id)) },
      { title: "Assigned", number: true, value: assignedCount, cell: (m) => plural(assignedCount(m), "partition") },
    ],
  });
  page.show({ title: id, trail: ["groups", "Groups"], aside: coordinator }, figures.node, el("div.pair", lagChart.node, progress.node), offsets.node, members.node);
  page.watch("group", { name: id }, (g) => {
    const clients = new Map(g.members.map((m) => [m.id, m.clientId])), worst = g.offsets.reduce((most, o) => Math.max(most, o.lag), 1);
    const { total } = measure(performance.now(), g.offsets.map((o) => [`${o.topic}-${o.partition}`, o.committed]));
    redraw(page.status, g.state, () => groupState(g.state));
    redraw(coordinator, g.coordinator, () => ["Coordinated by ", brokerLink(g.coordinator)]);
    figures.update([["Type", g.type], ["Members", count(g.members.length)], ["Topics", count(new Set(g.offsets.map((o) => o.topic)).size)], ["Partitions", count(g.offsets.length)]]);
    lagChart.add(g.lag);
    progress.add(total);
    offsets.update(g.offsets.map((o) => ({ ...o, client: clients.get(o.member) ?? "", share: Math.max(o.lag, 0) / worst })));
    members.update(g.members);
  });
}
