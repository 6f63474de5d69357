// One record, as JSON, text or hex. Whatever it holds is shown as text.
import { api } from "../api.js";
import { el, icon, openDialog, put } from "../dom.js";
import { bytes, count, time, visible } from "../format.js";

/** Beyond these sizes, colours and hex would make the page slow. */
const MOST_COLOURED = 100_000, MOST_HEX = 64 * 1024;

const dataOf = (field) => Uint8Array.from(atob(field.bytes), (c) => c.charCodeAt(0));
const hex = (byte) => byte.toString(16).padStart(2, "0");

/** Returns a field as UTF-8. It is binary if it is not that, or holds control characters. */
function decode(field) {
  const data = dataOf(field), cut = data.length < field.size;
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(data, { stream: cut });
  return { data, cut, text, binary: /(?![\t\n\r])[\p{Cc}\ufffd]/u.test(text) };
}

/** One line that stands for a field. */
export function preview(field, most = 300) {
  if (!field?.size) return el("span.muted", field ? "empty" : "null");
  const { data, text, binary } = decode(field);
  if (binary) return el("span.muted", `${bytes(field.size)} binary  `, Array.from(data.slice(0, most / 6), hex).join(" "));
  return el("bdi", visible(text.slice(0, most).replace(/\s+/g, " ")), text.length > most || data.length < field.size ? "…" : "");
}

function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Indents JSON token by token. Parsing and printing it would round large numbers and drop repeated names. */
function indented(text) {
  const tokens = text.match(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g), MOST_DEPTH = 40;
  const coloured = (kind, token) => (text.length > MOST_COLOURED ? visible(token) : el(`span.json-${kind}`, visible(token)));
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, MOST_DEPTH))}`;
  const parts = tokens.map((token, i) => {
    if (token === "{" || token === "[") return (depth++, token + newline());
    if (token === "}" || token === "]") return (depth--, newline() + token);
    if (token === ",") return token + newline();
    if (token === ":") return ": ";
    if (token[0] === '"') return coloured(tokens[i + 1] === ":" ? "name" : "string", token);
    return coloured("literal", token.replace(/\s/g, ""));
  });
  return text.length > MOST_COLOURED ? parts.join("") : parts;
}

function dump(data) {
  const lines = [];
  for (let at = 0; at < Math.min(data.length, MOST_HEX); at += 16) {
    const row = Array.from(data.subarray(at, at + 16));
    lines.push(`${at.toString(16).padStart(6, "0")}  ${row.map(hex).join(" ").padEnd(47)}  ${row.map((b) => (b >= 32 && b < 127 ? String.fromCharCode(b) : ".")).join("")}`);
  }
  if (data.length > MOST_HEX) lines.push(`… hex shows the first ${bytes(MOST_HEX)}`);
  return lines.join("\n");
}

function fieldView(title, field) {
  if (!field?.size) return el("section", { "aria-label": title }, el("div.bar", el("h3", title), preview(field)));
  const { data, cut, text, binary } = decode(field), output = el("pre", { tabindex: 0 });
  const forms = { JSON: () => indented(text), Text: () => visible(text), Hex: () => dump(data) }, json = !cut && isJSON(text);
  const buttons = Object.keys(forms).map((form) => el("button", { onclick: () => use(form), disabled: form === "JSON" && !json }, form));
  function use(form) {
    for (const button of buttons) button.ariaPressed = button.textContent === form;
    put(output, forms[form]()).className = form.toLowerCase();
  }
  const copy = el("button", { disabled: cut || binary || !navigator.clipboard }, "Copy");
  copy.addEventListener("click", () => navigator.clipboard.writeText(text).then(() => put(copy, "Copied"), () => put(copy, "Not allowed")));
  use(json ? "JSON" : binary ? "Hex" : "Text");
  const size = cut ? `first ${bytes(data.length)} of ${bytes(field.size)}` : bytes(field.size);
  return el("section", { "aria-label": title },
    el("div.bar", el("h3", title), el("span.muted", size), el("span.spacer"), el("span.segments", buttons), el("span.segments", copy)), output);
}

function headersView({ headers, headerCount }) {
  const note = headerCount > headers.length ? `first ${count(headers.length)} of ${count(headerCount)}` : headerCount === 0 && "none";
  return el("section", { "aria-label": "Headers" }, el("div.bar", el("h3", "Headers"), el("span.muted", note)),
    el("table", el("tbody", headers.map(({ key, value }) => el("tr", el("td.mono.wrap", preview(key, 1000)), el("td.mono.wrap", preview(value, 10_000)))))));
}

const isCut = (r) => r.headerCount > r.headers.length || [r.key, r.value, ...r.headers.flatMap(Object.values)].some((field) => field && dataOf(field).length < field.size);

/** Shows a record of the list at once, and the rest of it when that arrives. */
export async function openRecord(topic, record, signal) {
  const content = el("div.record"), { partition, offset } = record;
  const show = (r) => put(content, fieldView("Key", r.key), fieldView("Value", r.value), headersView(r));
  const dialog = openDialog("dialog.drawer", "Record", el("div.record.top", el("div.bar",
    el("h2", `Partition ${partition}, offset ${offset}`), el("span.muted", time(record.time)), el("span.spacer"),
    el("button", { onclick: () => dialog.close(), "aria-label": "Close" }, icon("close")))), content);
  show(record);
  if (!isCut(record)) return;
  try {
    const { records: [whole] } = await api("records", { body: { topic, partitions: [partition], from: String(offset), uncommitted: true, whole: true }, signal });
    if (whole?.offset !== offset) throw new Error("it has been deleted");
    show(whole);
  } catch (error) {
    content.prepend(el("div.banner.warn", `The rest of this record cannot be read: ${visible(error.message)}`));
  }
}
