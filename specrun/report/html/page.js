"use strict";
// Text reaches the page only through `make`, as text nodes.
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const text = (number) => report.texts[number ?? 0];

// Worst first. The signs tell verdicts apart without colour.
const SIGNS = { crashed: "!", timeout: "T", failed: "✗", error: "E", xfailed: "x", passed: "✓", compiled: "c", skipped: "–" };
const VERDICTS = Object.keys(SIGNS);
const isFailure = (test) => test.rank <= VERDICTS.indexOf("error");
const [ENTRIES_AT_ONCE, CELLS_AT_ONCE, CASES_AT_ONCE, MOST_ROWS, MOST_COLUMNS] = [100, 3000, 100, 100, 300];

const chosenVerdicts = new Set();
const cases = report.entries.flatMap((entry) =>
  entry.cases.map((test) =>
    Object.assign(test, { entry, id: `${entry.file}::${test.name}`, rank: VERDICTS.indexOf(test.verdict) })));

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== "" && child != null && child !== false));
  return element;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function tally(tests) {
  const groups = groupBy(tests, (test) => test.verdict);
  return VERDICTS.filter((verdict) => groups.has(verdict)).map((verdict) => [verdict, groups.get(verdict).length]);
}

const number = (count) => count.toLocaleString("en");
const summary = (tests) => tally(tests).map(([verdict, count]) => `${number(count)} ${verdict}`).join(", ");
const settings = (test) =>
  test.entry.axes.flatMap((axis, index) => (test.values[index] === null ? [] : [`${axis}=${test.values[index]}`]));

// Appends a batch of items, and a button for the next batch while there is one.
function inBatches(parent, items, size, draw, start = 0) {
  parent.append(...items.slice(start, start + size).map(draw));
  if (start + size >= items.length) return parent;
  const more = make("button", { className: "more" }, `show more (${number(items.length - start - size)} left)`);
  more.onclick = () => (more.remove(), inBatches(parent, items, size, draw, start + size));
  parent.append(more);
  return parent;
}

// Filters

function matches(test, words) {
  if (!words.length) return true;
  test.settings ??= settings(test).map((setting) => setting.toLowerCase().replaceAll(" ", ""));
  test.words ??= [test.id, text(test.reason), ...(test.findings ?? []).map((finding) => text(finding.message))]
    .join("\n").toLowerCase();
  return words.every((word) => test.settings.includes(word) || test.words.includes(word));
}

function applyFilters() {
  const [words, file] = [byId("search").value.toLowerCase().split(/\s+/).filter(Boolean), byId("file").value];
  const shown = cases.filter((test) =>
    (!chosenVerdicts.size || chosenVerdicts.has(test.verdict)) && (!file || test.entry.file === file) && matches(test, words));
  byId("count").textContent = `${number(shown.length)} of ${number(cases.length)} cases`;
  drawEntries(shown);
  const failures = shown.filter(isFailure);
  if (failures.length) showCases(failures, "Failures");
  else byId("panel").replaceChildren(make("h2", {}, make("span", {}, "Click a cell to see its cases.")));
}

// Grids

// Rows are ops and columns dtypes. An entry that lacks one of them gets other axes that vary.
function chooseAxes(entry) {
  const distinct = (axes) => new Set(entry.cases.map((test) => keyOf(test, axes))).size;
  const all = entry.axes.map((_, index) => index);
  const columns = all.filter((index) => /^dtype(_|$)/.test(entry.axes[index]));
  while (distinct(columns) > MOST_COLUMNS) columns.pop();
  const rows = all.filter((index) => entry.axes[index] === "op");
  const spare = all.filter((index) => ![...rows, ...columns].includes(index) && distinct([index]) > 1);
  if (!rows.length && columns.length > 1) rows.push(columns.shift());
  for (const side of [rows, columns].filter((axes) => !axes.length)) {
    const fitting = spare.findIndex((index) => distinct([index]) <= MOST_ROWS);
    if (fitting >= 0) side.push(...spare.splice(fitting, 1));
  }
  return { rows, columns };
}

const keyOf = (test, axes) => JSON.stringify(axes.map((index) => test.values[index] ?? "–"));
const natural = new Intl.Collator("en", { numeric: true }).compare;

function drawGrid(entry, tests) {
  const { rows, columns } = (entry.layout ??= chooseAxes(entry));
  const keys = [...new Set(tests.map((test) => keyOf(test, columns)))].sort(natural);
  const head = make("thead", {}, ...columns.map((axis, level) => headRow(entry.axes[axis], keys, level, columns.length)));
  const drawRow = ([key, inRow]) => {
    const cells = groupBy(inRow, (test) => keyOf(test, columns));
    const label = JSON.parse(key).map((value) => (entry.axes[rows[0]] === "op" ? value : `${entry.axes[rows[0]]}=${value}`));
    return make("tr", {}, heading(label.join(), { scope: "row" }), ...keys.map((column) => drawCell(cells.get(column))));
  };
  // Numbers and dtypes have an order of their own; ops keep the spec's.
  const inRows = [...groupBy(tests, (test) => keyOf(test, rows))];
  if (entry.axes[rows[0]] !== "op") inRows.sort(([a], [b]) => natural(a, b));
  const batch = Math.min(MOST_ROWS, Math.ceil((2 * CELLS_AT_ONCE) / keys.length));
  return make("table", {}, head, inBatches(make("tbody", {}), inRows, batch, drawRow));
}

const heading = (label, properties) => make("th", { title: label, ...properties }, make("span", {}, label));

function headRow(axis, keys, level, levels) {
  const spans = groupBy(keys, (key) => JSON.stringify(JSON.parse(key).slice(0, level + 1)));
  const className = level < levels - 1 ? "group" : keys.length > 10 ? "upright" : "";
  const cells = [...spans].map(([key, span]) => heading(JSON.parse(key)[level], { colSpan: span.length, className }));
  return make("tr", {}, heading(axis, { className: "faint" }), ...cells);
}

function drawCell(tests) {
  if (!tests) return make("td", {});
  const [[verdict, count]] = tally(tests);
  const label = tests.length === 1 ? SIGNS[verdict] : `${SIGNS[verdict]}${count}${count < tests.length ? `/${tests.length}` : ""}`;
  const button = make("button", { className: verdict, title: tests.length === 1 ? tests[0].name : summary(tests) }, label);
  button.onclick = () => (choose(byId("entries"), button), showCases(tests, tests[0].entry.name));
  return make("td", {}, button);
}

// A grid is drawn only when it comes near the screen.
const nearScreen = new IntersectionObserver(
  (changes) => changes.forEach((change) => change.isIntersecting && change.target.draw()),
  { root: document.querySelector("main"), rootMargin: "600px" },
);

function drawEntries(shown) {
  nearScreen.disconnect();
  const groups = [...groupBy(shown, (test) => test.entry)];
  groups.sort(([, a], [, b]) => b.some(isFailure) - a.some(isFailure));
  let drawn = 0;
  const drawEntry = ([entry, tests]) => {
    const grid = make("div", { className: "grid" });
    grid.draw = () => (nearScreen.unobserve(grid), grid.replaceChildren(drawGrid(entry, tests), drawPlots(entry, tests)));
    if (drawn < CELLS_AT_ONCE / 2) grid.draw();
    else nearScreen.observe(grid);
    drawn += tests.length;
    const about = make("span", {}, `${entry.file}:${entry.line} · ${summary(tests)}`);
    return make("section", {}, make("h2", {}, entry.name, about), grid);
  };
  byId("entries").replaceChildren(inBatches(make("div", {}), groups, ENTRIES_AT_ONCE, drawEntry));
}

// The panel

function choose(within, button) {
  within.querySelector(".chosen")?.classList.remove("chosen");
  button.classList.add("chosen");
}

function showCases(tests, title) {
  const [sorted, detail] = [[...tests].sort((a, b) => a.rank - b.rank), make("div", { id: "case" })];
  const list = make("div", { className: "list" });
  inBatches(list, sorted, CASES_AT_ONCE, (test) => {
    const button = make("button", {}, make("span", { className: `badge ${test.verdict}` }, SIGNS[test.verdict]), test.name);
    button.onclick = () => (choose(list, button), detail.replaceChildren(drawCase(test)));
    return button;
  });
  list.firstChild.click();
  const above = sorted.length > 1 ? [make("h2", {}, title, make("span", {}, summary(sorted))), list] : [];
  byId("panel").replaceChildren(...above, detail);
}

function drawCase(test) {
  const quoted = `'${test.id.replaceAll("'", "'\\''")}'`;
  const seed = report.seeds.length === 1 ? ` --spec-seed=${report.seeds[0]}` : "";
  const where = [...settings(test), report.targets[test.target], `${test.seconds} s`].filter(Boolean).join(" · ");
  return make("div", {},
    make("h2", {}, make("b", { className: `badge ${test.verdict}` }, test.verdict), ` ${test.id}`),
    make("p", { className: "faint" }, where),
    test.reason && make("p", {}, `reason: ${text(test.reason)}`),
    ...(test.findings ?? []).map(drawFinding),
    test.errors && figures(["output", "largest error", "share of the bound"], test.errors),
    test.timings && figures(report.timingHeadings, test.timings.map((timing) => timing.cells)),
    test.binaries && figures(["kernel", "registers", "spills", "shared"],
      test.binaries.map(([label, ...amounts]) => [text(label), ...amounts.map(number)])),
    ...(test.notes ?? []).map((note) => make("p", { className: "faint" }, text(note))),
    test.kernel && make("div", {}, make("h3", {}, "Kernel"), make("pre", { className: "kernel" }, text(test.kernel))),
    report.commands[0] && make("pre", {}, report.commands.map((command) => `${command} ${quoted}${seed}`).join("\n")));
}

function drawFinding(finding) {
  return make("div", {},
    make("h3", {}, text(finding.message)),
    finding.at ? make("p", { className: "faint" }, `at ${text(finding.at)}`) : "",
    finding.picture ? drawPicture(text(finding.picture).split(" "), finding.shape) : "",
    finding.samples.length ? figures(["index", "got", "want"], finding.samples) : "",
    finding.details ? make("pre", {}, text(finding.details)) : "",
    ...finding.hints.map((hint) => make("p", {}, `hint: ${text(hint)}`)));
}

function figures(titles, rows) {
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return make("table", { className: "figures" }, line("th", titles), ...rows.map((row) => line("td", row)));
}

function drawPicture(rows, shape) {
  const canvas = make("canvas", { width: rows[0].length, height: rows.length });
  const pen = canvas.getContext("2d");
  rows.forEach((row, y) => [...row].forEach((digit, x) => {
    pen.fillStyle = digit === "0" ? "#e8f3ea" : `hsl(0 70% ${78 - 4 * digit}%)`;
    pen.fillRect(x, y, 1, 1);
  }));
  const side = Math.min(24, Math.floor(448 / canvas.width));
  canvas.style.width = `${side * canvas.width}px`;
  canvas.style.height = `${Math.max(24, Math.min(224, side * canvas.height))}px`;
  const across = shape.length > 1 ? ", as rows of the last dimension" : "";
  const caption = `Where the errors lie in shape [${shape.join(", ")}]${across}. Darker red: more of them.`;
  return make("figure", {}, canvas, make("figcaption", { className: "faint" }, caption));
}

// The start

function warn(title, message) {
  byId("alerts").append(make("div", { className: "alert" }, make("b", {}, title), make("pre", {}, message)));
}

byId("about").textContent = [...report.targets, report.started].join(" · ");
if (report.gaps.length) warn("This report is incomplete", report.gaps.join("\n"));
if (report.unchecked.length) warn("Not checked", report.unchecked.join("\n"));
for (const problem of report.problems) warn(`${problem.file} is broken, and none of its cases ran`, problem.message);
for (const [verdict, count] of tally(cases)) {
  const button = make("button", { className: verdict }, `${SIGNS[verdict]} ${number(count)} ${verdict}`);
  button.setAttribute("aria-pressed", false);
  button.onclick = () => {
    if (!chosenVerdicts.delete(verdict)) chosenVerdicts.add(verdict);
    button.setAttribute("aria-pressed", chosenVerdicts.has(verdict));
    applyFilters();
  };
  byId("verdicts").append(button);
}
for (const file of new Set(report.entries.map((entry) => entry.file))) byId("file").append(make("option", { value: file }, file));
byId("search").oninput = byId("file").onchange = applyFilters;
applyFilters();
