import { redraw } from "../dom.js";
import { DASH, bytes, count, href, sum } from "../format.js";
import { badge, brokerLink, empty, meter, name, settingsTable, tiles } from "../parts.js";
import { table } from "../table.js";

/** Sizes take a look at every replica, so they are asked for seldom. They need Describe on the cluster. */
export const watchStorage = (page, use) => page.watch("storage", null, use, { optional: true, everyMs: 10_000 });

const status = (b) => (b.up ? badge("good", "Up") : badge("bad", "Down"));
const address = (b) => (b.host ? `${b.host.includes(":") ? `[${b.host}]` : b.host}:${b.port}` : DASH);
const used = (d) => (d.capacity > 0 ? 1 - d.free / d.capacity : undefined);
const fullness = (share) => (share === undefined ? DASH : [`${Math.round(share * 100)}%`, meter(share)]);

export function brokers(page) {
  const list = table({
    title: "All brokers", noun: "broker", key: (b) => b.id, open: (b) => href("broker", { id: b.id }), empty: () => empty("No broker is registered"),
    columns: [
      { title: "Broker", value: (b) => b.id, cell: (b) => brokerLink(b.id) },
      { title: "Status", value: (b) => Number(b.up), cell: status },
      { title: "Address", value: address, cell: (b) => name(address(b)) },
      { title: "Rack", value: (b) => b.rack, cell: (b) => name(b.rack || DASH) },
      { title: "Leaders", number: true, value: (b) => b.leaders, cell: (b) => count(b.leaders) },
      { title: "Replicas", number: true, value: (b) => b.replicas, cell: (b) => count(b.replicas) },
      { title: "Stored", number: true, value: (b) => b.stored, cell: (b) => bytes(b.stored) },
      { title: "Fullest disk", number: true, value: (b) => b.used, cell: (b) => fullness(b.used) },
    ],
  });
  page.show({ title: "Brokers" }, list.node);
  let all, dirs = [];
  const show = () => list.update(all?.map((b) => {
    const own = dirs.filter((d) => d.broker === b.id && !d.failed);
    return own.length > 0 ? { ...b, stored: sum(own, (d) => d.stored), used: Math.max(...own.map(used)) } : b;
  }));
  page.watch("cluster", null, (cluster) => show((all = cluster.brokers)));
  watchStorage(page, (storage) => show((dirs = storage.dirs)));
}

export function broker(page) {
  const id = page.params.get("id") ?? "", figures = tiles(), settings = settingsTable("Settings");
  const disks = table({
    title: "Log directories", noun: "directory", key: (d) => d.path, empty: () => empty("None"),
    columns: [
      { title: "Path", value: (d) => d.path, cell: (d) => name(d.path) },
      { title: "Status", cell: (d) => (d.failed ? badge("bad", "Failed") : badge("good", "Online")) },
      { title: "Stored", number: true, cell: (d) => bytes(d.stored) },
      { title: "Free", number: true, cell: (d) => bytes(d.free) },
      { title: "Disk used", number: true, cell: (d) => fullness(used(d)) },
    ],
  });
  disks.node.hidden = settings.node.hidden = true;
  page.show({ title: `Broker ${id}`, trail: ["brokers", "Brokers"] }, figures.node, disks.node, settings.node);
  let asked = false;
  page.watch("cluster", null, (cluster) => {
    const b = cluster.brokers.find((candidate) => String(candidate.id) === id);
    if (!b) throw Object.assign(new Error(`the cluster has no broker ${id}`), { status: 404 });
    redraw(page.status, [b.up, address(b)], () => status(b));
    figures.update([["Address", address(b)], ["Rack", b.rack || DASH], ["Leaders", count(b.leaders)], ["Replicas", count(b.replicas)]]);
    if (asked || !b.up) return;
    asked = true;
    settings.node.hidden = false;
    page.watch("broker", { id }, settings.update, { everyMs: 10_000 });
  });
  watchStorage(page, ({ dirs }) => {
    const own = dirs.filter((d) => String(d.broker) === id);
    disks.update(own);
    disks.node.hidden = own.length === 0;
  });
}
