// The frame around the pages, and the choice of page.
import { api, keepToken } from "./api.js";
import { forgetHistories } from "./chart.js";
import { el, icon, put } from "./dom.js";
import { href } from "./format.js";
import { listenForKeys, openPalette, showKeys } from "./keys.js";
import { broker, brokers } from "./pages/brokers.js";
import { group, groups } from "./pages/groups.js";
import { overview } from "./pages/overview.js";
import { brand, gate, signIn } from "./pages/sign-in.js";
import { topic, topics } from "./pages/topics.js";
import { Page, empty } from "./parts.js";

const sections = [["overview", "Overview"], ["brokers", "Brokers"], ["topics", "Topics"], ["groups", "Groups"]];
const pages = new Map(Object.entries({ overview, brokers, broker, topics, topic, groups, group }));
const main = el("main", { tabindex: -1 });
const links = sections.map(([page, label]) => el("a", { href: href(page) }, icon(page), label));
let visit = new AbortController();

function leave() {
  visit.abort();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function route() {
  leave();
  if (!main.isConnected) return;
  visit = new AbortController();
  const [, named, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash), path = named || "overview";
  sections.forEach(([page], i) => (page.startsWith(path) ? links[i].setAttribute("aria-current", "page") : links[i].removeAttribute("aria-current")));
  const missing = (page) => page.show({ title: "Not found" }, el("div.card", empty("There is no such page")));
  (pages.get(path) ?? missing)(new Page(main, new URLSearchParams(query), visit.signal));
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
}

function themeButton() {
  const themes = ["system", "light", "dark"], label = el("span"), root = document.documentElement;
  const use = (theme) => put(label, `Theme: ${(root.dataset.theme = theme)}`);
  const onclick = () => {
    use(themes[(themes.indexOf(root.dataset.theme) + 1) % themes.length]);
    localStorage.setItem("weir-theme", root.dataset.theme);
  };
  use(localStorage.getItem("weir-theme") ?? themes[0]);
  return el("button", { onclick, "data-key": "T", title: "Change the theme" }, icon("theme"), label);
}

const theme = themeButton();

async function signOut() {
  try {
    await api("session", { method: "DELETE" });
  } finally {
    keepToken(null);
    start();
  }
}

function showFrame({ user }) {
  put(document.body, el("div.frame", el("nav.side", brand(),
    el("button.jump", { onclick: openPalette, title: "Go to a topic or group" }, icon("search"), el("span", "Go to…"), el("kbd", "Ctrl K")),
    links, el("span.spacer"),
    el("button", { onclick: showKeys, "data-key": "?", title: "Keyboard shortcuts" }, icon("keys"), el("span", "Shortcuts"), el("kbd", "?")), theme,
    user && el("button", { onclick: signOut, title: "Sign out" }, icon("leave"), el("span", `Sign out ${user}`))), main));
  route();
}

async function start() {
  leave();
  forgetHistories();
  put(main).remove();
  try {
    const session = await api("session");
    if (session.refusal) put(document.body, gate("The console is closed", el("p.muted", session.refusal)));
    else if (session.mechanisms && !session.user) signIn(session.mechanisms, start);
    else showFrame(session);
  } catch (error) {
    put(document.body, gate("No answer", el("div.banner.bad", el("div", error.message)), el("button", { onclick: start }, "Try again")));
  }
}

addEventListener("hashchange", route);
addEventListener("signedout", () => main.isConnected && start());
listenForKeys(sections);
start();
