export const DASH = "–";

const exact = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** The API gives -1 for what it does not know. */
export const known = (value) => typeof value === "number" && value >= 0;

export const count = (value) => (known(value) ? exact.format(value) : DASH);
export const compact = (value) => (known(value) ? short.format(value) : DASH);
export const rate = (value) => count(known(value) && value < 10 ? Math.round(value * 10) / 10 : Math.round(value));
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (items, of) => items.reduce((total, item) => total + (known(of(item)) ? of(item) : 0), 0);

export function bytes(value) {
  if (!known(value)) return DASH;
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 5);
  return `${(value / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** Local time, in ISO order. A record's timestamp can be any number. */
export function time(ms) {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  if (ms < 0) return DASH;
  return Number.isNaN(local.getTime()) ? `${ms} ms` : local.toISOString().replace("T", " ").replace("Z", "");
}

/** Spells out the characters that would hide, or reorder the text around them. Line ends and tabs stay. */
export const visible = (text) =>
  text.replace(/(?![\t\n\u200c\u200d])[\p{Cc}\p{Cf}]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

/** The address of a page, as in href("topic", {name}). */
export const href = (page, params) => `#/${page}${params ? `?${new URLSearchParams(params)}` : ""}`;
