// Opens pages in the Chromium that is on the PATH.
import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export function launchBrowser() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" });
  return chromium.launch({ executablePath: executablePath.trim(), args: ["--disable-gpu"] });
}

/**
 * Opens the file in a window of a laptop's size. `problems` grows as long as the page lives.
 * @param {import("playwright-core").Browser} browser
 * @param {string} path
 */
export async function openPage(browser, path) {
  const url = pathToFileURL(path).href;
  const page = await browser.newPage({ viewport: { width: 1440, height: 800 } });
  /** @type {string[]} */
  const problems = [];
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(String(error.stack)));
  page.on("request", (request) => request.url() !== url && problems.push(request.url()));
  page.on("dialog", (dialog) => {
    problems.push(`dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  await page.goto(url);
  return { page, problems };
}
