// Prints the seconds from starting to load a page until its first frame, for a few loads.
import { launchBrowser, openPage } from "./browser.js";

const LOADS = 5;
const browser = await launchBrowser();
for (let i = 0; i < LOADS; i++) {
  const { page, problems } = await openPage(browser, process.argv[2]);
  const ms = await page.evaluate(
    () =>
      new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))),
  );
  if (problems.length) throw new Error(problems.join("\n"));
  console.log(Number(ms) / 1000);
  await page.close();
}
await browser.close();
