// Drives the web console in Chromium. compat-tests/console prepares a cluster and names a scenario:
//   node console_test.js SCENARIO URL
// With SCREENSHOTS=folder, each page is saved there.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const http = require("node:http");
const { chromium } = require("playwright-core");

const [scenario, url] = process.argv.slice(2);
const MARKUP = `<img src=x onerror="document.title='injected'"><script>document.title='injected'</script>`;
const flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync",
  "--host-resolver-rules=MAP *.test 127.0.0.1"];

let page;
const visit = (path) => page.goto(`${url}/#/${path}`);
const see = (text, scope = page) => scope.getByText(text).filter({ visible: true }).first().waitFor();
const card = (title) => page.getByRole("region", { name: title, exact: true });
const tile = (label, text) => page.locator(".tile", { has: page.getByText(label, { exact: true }) }).getByText(text, { exact: true }).waitFor();
const press = async (...keys) => { for (const key of keys) await page.keyboard.press(key); };

/** Waits until a column of a card, counted from 1, reads as wanted. wanted is a list, or a test of one. */
async function column(title, number, wanted) {
  const check = Array.isArray(wanted) ? (texts) => assert.deepEqual(texts, wanted) : (texts) => assert(wanted(texts), `got ${texts}`);
  for (const deadline = Date.now() + 90_000; ; await page.waitForTimeout(100)) {
    try {
      return check(await card(title).locator(`tbody td:nth-child(${number})`).allTextContents());
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

async function screenshot(name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
}

async function openRow(text) {
  await card("Records").getByRole("row").filter({ hasText: text }).first().click();
  await page.getByRole("dialog").waitFor();
}

async function signIn(user, password) {
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(password);
  await press("Enter");
}

const scenarios = {
  async pages() {
    await visit("");
    await see("Healthy");
    await tile("Brokers up", "3 of 3");
    await column("Busiest topics", 1, (names) => names[0] === "clicks");
    await card("Groups furthest behind").getByRole("link", { name: "billing" }).waitFor();
    await page.locator(".chart .reading").first().getByText(/^[1-9]/).waitFor();
    if (process.env.SCREENSHOTS) await page.waitForFunction(() => performance.now() > 56_000); // to fill the charts
    await screenshot("overview");
    await press("T", "T");
    assert.equal(await page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor), "rgb(14, 19, 24)");
    await screenshot("overview-dark");
    await press("T", "g", "b");
    await column("All brokers", 2, ["Up", "Up", "Up"]);
    await column("All brokers", 7, (sizes) => sizes.every((size) => size.endsWith("B")));
    await screenshot("brokers");
    await press("j", "j", "Enter");
    await page.getByRole("heading", { name: "Broker 2" }).waitFor();
    await see("Online", card("Log directories"));
    await see("node.id", card("Settings"));
    await screenshot("broker");
    await page.getByLabel("Filter settings").fill("metrics.token");
    await column("Settings", 2, ["hidden"]);

    await press("Escape", "g", "t");
    await column("All topics", 1, ["audit-log", "clicks", "inventory", "orders", "payments"]);
    await column("All topics", 6, (rates) => rates[0] === "0");
    await screenshot("topics");
    await press("/", "O", "r", "d");
    await column("All topics", 5, ["250"]);
    await press("ArrowDown", "Enter");
    await tile("Records", "250");
    await column("Records", 3, (offsets) => offsets.length === 100);
    await screenshot("records");
    await press("j", "Enter");
    await see('"customer"', page.getByRole("dialog"));
    await screenshot("record");
    await press("Escape", "2");
    await column("Partitions", 5, ["84", "83", "83"]);
    await screenshot("partitions");
    await press("4");
    await column("Settings", 1, (names) => names.includes("retention.ms"));
    await screenshot("settings");
    await press("3");
    await column("Groups that read this topic", 6, ["220"]);

    await press("g", "g");
    await column("All groups", 1, ["analytics", "billing"]);
    await screenshot("groups");
    await press("Control+k");
    await page.getByRole("combobox").fill("bill");
    await page.getByRole("option", { name: "billing" }).waitFor();
    await screenshot("palette");
    await press("Enter");
    await column("Partitions", 6, ["74", "73", "73"]);
    await see("No members");
    await card("Partitions").getByRole("link", { name: "10", exact: true }).first().click();
    await column("Records", 3, (offsets) => offsets[0] === "10" && offsets.length === 74);
    await visit("group?name=analytics");
    await column("Members", 4, ["6 partitions"]);
    await page.locator(".chart .reading").last().getByText(/^\d/).waitFor();
    await screenshot("group");
    await press("?");
    await screenshot("keys");

    await visit("topic?name=audit-log");
    await see("This topic has no records");
    await screenshot("empty");
    await visit("topic?name=absent");
    await see('topic "absent" does not exist');
    await screenshot("not-found");
    await page.setViewportSize({ width: 420, height: 800 });
    await visit("overview");
    await see("Healthy");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 420);
    await screenshot("narrow");
  },

  async records() {
    const keys = (from, to) => Array.from({ length: Math.abs(to - from) + 1 }, (_, i) => `order-${from + i * Math.sign(to - from)}`);
    await visit("topic?name=orders");
    await column("Records", 4, keys(249, 150));
    await press("]");
    await column("Records", 4, keys(249, 50));
    await page.getByLabel("Where to start").selectOption("oldest");
    await column("Records", 4, keys(0, 99));
    await page.getByLabel("Where to start").selectOption("time");
    await page.getByLabel("Local time").fill("2026-05-01T12:04");
    await column("Records", 4, keys(240, 249));
    await page.reload();
    await column("Records", 4, keys(240, 249));
    await page.getByLabel("Where to start").selectOption("offset");
    await page.getByLabel("Offset").fill("82");
    await column("Records", 4, keys(246, 249));
    await page.getByLabel("Partition").fill("7");
    await see("the last is 2");
    await visit("topic?name=orders&filter=ORDER-24");
    await column("Records", 4, [...keys(249, 240), "order-24"]);

    await visit("topic?name=clicks");
    await column("Records", 4, (texts) => texts.length > 0);
    await press("l");
    await see("· live");
    const newest = () => card("Records").locator("tbody td").first().textContent(), before = await newest();
    await column("Records", 1, (times) => times[0] > before);
    await screenshot("live");
    await press("l");
    await see("· paused");
  },

  async markup() {
    await visit("topic?name=payments&from=oldest");
    await column("Records", 4, [MARKUP, "number", "binary", "reordered", "large", "tombstone"]);
    await screenshot("markup");
    await openRow("onerror");
    const dialog = page.getByRole("dialog"), value = dialog.getByRole("region", { name: "Value" });
    assert.equal(await value.locator("pre").textContent(), MARKUP);
    assert.deepEqual(await dialog.locator("td").allTextContents(), [MARKUP, MARKUP]);
    assert.equal(await page.locator("main img, dialog img, body script").count(), 0);
    await value.getByRole("button", { name: "Hex" }).click();
    await see("3c 69 6d 67", value);
    await screenshot("hex");
    for (const [key, shown] of [
      ["number", '{\n  "amount": 12345678901234567890.10,\n  "note": "<b>bold</b>",\n  "tags": []\n}'],
      ["binary", `000000  ${"00 ff 10 80".padEnd(47)}  ....`], ["reordered", "pay \\u202eecila"], ["large", `${"x".repeat(100_000)}end`],
    ]) {
      await press("Escape");
      await openRow(key);
      await value.locator("pre", { hasText: shown.slice(-3) }).waitFor();
      assert.equal(await value.locator("pre").textContent(), shown);
    }
    await visit("groups");
    await card("All groups").getByRole("link", { name: MARKUP }).click();
    await column("Partitions", 1, ["payments"]);
    assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), MARKUP);
    assert.equal(await page.title(), `${MARKUP} · weir`);
    assert.equal(await page.locator("main img").count(), 0);
    await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML/, "the browser itself refuses markup");
  },

  async otherSites() {
    const { port } = new URL(url), other = http.createServer((_, response) => response.end("another site")).listen(0, "127.0.0.1");
    await new Promise((ready) => other.once("listening", ready));
    try {
      await page.goto(`http://127.0.0.1:${other.address().port}/`);
      const read = (headers) => page.evaluate(([target, headers]) => fetch(target, { headers }).then((r) => r.text()), [`${url}/api/topics`, headers]);
      await assert.rejects(read({}), /Failed to fetch/);
      await assert.rejects(read({ "X-Weir-Console": "1" }), /Failed to fetch/);
    } finally {
      other.close();
    }
    assert.equal((await page.goto(`http://rebound.test:${port}/`)).status(), 421);
    await page.goto(`http://console.test:${port}/#/topics`);
    await see("orders");
  },

  async degraded() {
    await visit("overview");
    await see("Degraded");
    await tile("Brokers up", "2 of 3");
    await see("broker 3 is down", card("Partitions that need attention"));
    await screenshot("degraded");
    await page.route("**/api/**", (route) => route.abort());
    await see("does not answer");
    assert.equal(await page.getByText("Degraded").isVisible(), false, "a verdict that may be stale is withdrawn");
    await screenshot("no-answer");
    await page.unrouteAll();
    await page.getByRole("alert").waitFor({ state: "hidden" });
    await visit("topic?name=orders&tab=partitions");
    await see("3 under-replicated");
    assert.deepEqual(await page.getByTitle("Out of sync").allTextContents(), ["3", "3", "3"]);
  },

  async manyPartitions() {
    const timed = async (what, work) => {
      const began = Date.now();
      await work();
      console.log(`${what}: ${Date.now() - began} ms`);
      assert((await page.locator("*").count()) < 2000, "the document holds only a page of rows");
    };
    await timed("overview", () => visit("overview").then(() => tile("Partitions", "10,000")));
    await timed("records", () => visit("topic?name=wide").then(() => column("Records", 4, (keys) => keys[0] === "9999" && keys.length === 100)));
    await timed("partitions", () => visit("topic?name=wide&tab=partitions").then(() => see("1–50 of 10,000 partitions")));
    await timed("next page", () => press("]").then(() => see("51–100 of")));
    await screenshot("many-partitions");
    await timed("sort", () => page.getByRole("button", { name: "End" }).click().then(() => column("Partitions", 5, (ends) => ends[0] === "1")));
    await timed("filter", () => page.getByLabel("Filter partitions").fill("9999").then(() => column("Partitions", 1, ["9999"])));
  },

  async signIn() {
    await visit("topic?name=shared");
    await page.getByLabel("Mechanism").selectOption("SCRAM-SHA-512");
    await signIn("alice", "a guess");
    await see("did not accept these credentials");
    await screenshot("sign-in");
    await signIn("alice", "alice-password");
    await column("Records", 5, ["for alice"]);
    await visit("topics");
    await column("All topics", 1, ["listed", "shared"]);
    await visit("topic?name=listed");
    await see("You may not read this topic's records");
    await screenshot("no-read");
    await visit("topic?name=secret");
    await see("You do not have access to this");
    await visit("overview");
    await see("Healthy");
    await tile("Topics", "2");
    await page.reload();
    await page.getByRole("button", { name: "Sign out alice" }).click();
    await signIn("admin", "admin-password");
    await page.getByRole("button", { name: "Sign out admin" }).waitFor();
    await visit("topic?name=secret");
    await column("Records", 5, ["for nobody"]);
    await page.evaluate(() => localStorage.setItem("weir-session", "expired"));
    await page.getByLabel("Password").waitFor();
    await page.goto(`http://console.test:${new URL(url).port}/`);
    await see("This connection is not private");
    assert.equal(await page.getByLabel("Password").count(), 0);
  },
};

async function main() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: flags });
  try {
    for (const name of scenario.split(",")) {
      const faults = [];
      page = await browser.newPage({ viewport: { width: 1280, height: 800 }, timezoneId: "UTC" });
      page.setDefaultTimeout(90_000);
      page.on("pageerror", (error) => faults.push(error.stack));
      page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
      page.on("request", (request) => /^(127\.0\.0\.1|\w+\.test)$/.test(new URL(request.url()).hostname) || faults.push(request.url()));
      try {
        await scenarios[name]();
      } catch (error) {
        console.error(`${name} failed. The page reads:\n${await page.locator("body").innerText()}`.slice(0, 3000), faults);
        throw error;
      }
      assert.deepEqual(faults, []);
      await page.close();
    }
  } finally {
    await browser.close();
  }
}

main().catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
