"use strict";
// Time against size, both on logarithmic scales. Text reaches a plot only through `shape`, as text nodes.
const PLOT = { width: 520, height: 270, left: 62, right: 16, top: 12, bottom: 42, lines: 6 };

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// One plot for each pass, or more where the lines are too many to tell apart. Where no size varies, a table.
function drawPlots(entry, tests) {
  const points = tests.flatMap((test) => (test.timings ?? []).map((timing) => ({ test, ...timing })));
  if (points.length && !entry.sizeAxes) {
    return figures(["case", ...report.timingHeadings], points.map(({ test, cells }) => [test.name, ...cells]));
  }
  const plots = [...groupBy(points, (point) => point.cells[0])].flatMap(([pass, inPass]) => {
    const lines = [...groupBy(inPass, (point) => point.test.plotLine)];
    const count = Math.ceil(lines.length / PLOT.lines);
    return Array.from({ length: count }, (_, index) =>
      drawPlot(pass, entry.sizeAxes, lines.slice(index * PLOT.lines, (index + 1) * PLOT.lines)));
  });
  return make("div", { className: "plots" }, ...plots);
}

function logScale(values, from, to, margin) {
  const [low, high] = [Math.min(...values) / margin, Math.max(...values) * margin];
  const place = (value) => from + ((to - from) * Math.log(value / low)) / Math.log(high / low);
  return Object.assign(place, { low, high });
}

// The finest steps that give few enough ticks.
function timeTicks({ low, high }) {
  const decades = Array.from({ length: 13 }, (_, index) => 10 ** (index - 9));
  const ticksOf = (steps) => decades.flatMap((decade) => steps.map((step) => step * decade))
    .filter((value) => low <= value && value <= high);
  return [[1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8], [1, 2, 5], [1, 3]].map(ticksOf).find((ticks) => ticks.length <= 8) ?? ticksOf([1]);
}

function timeText(seconds) {
  const [factor, unit] = seconds >= 0.9995 ? [1, "s"] : seconds >= 0.9995e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * factor).toPrecision(3))} ${unit}`;
}

function sizeText(size) {
  const [unit, suffix] = [[2 ** 40, "Ti"], [2 ** 30, "Gi"], [2 ** 20, "Mi"], [2 ** 10, "Ki"]].find(([unit]) => size % unit === 0) ?? [];
  if (size < 1e4) return String(size);
  return unit && size / unit < 1024 ? `${size / unit}${suffix}` : size.toLocaleString("en", { notation: "compact" }).replace("B", "G");
}

function drawAxes(x, y, sizes, sizeAxes) {
  const [floor, end] = [PLOT.height - PLOT.bottom, PLOT.width - PLOT.right];
  const parts = timeTicks(y).flatMap((seconds) => [
    shape("line", { class: "rule", x1: PLOT.left, x2: end, y1: y(seconds), y2: y(seconds) }),
    shape("text", { x: PLOT.left - 6, y: y(seconds) + 4, "text-anchor": "end" }, timeText(seconds)),
  ]);
  let taken = -Infinity;
  for (const size of [...new Set(sizes)].sort((a, b) => a - b)) {
    if (x(size) - taken < 44) continue;
    taken = x(size);
    parts.push(shape("line", { class: "rule", x1: taken, x2: taken, y1: PLOT.top, y2: floor }));
    parts.push(shape("text", { x: taken, y: floor + 16, "text-anchor": "middle" }, sizeText(size)));
  }
  return [...parts, shape("text", { x: (PLOT.left + end) / 2, y: floor + 35, "text-anchor": "middle" }, sizeAxes)];
}

function drawLine(points, colour, x, y) {
  const sorted = [...points].sort((a, b) => a.test.size - b.test.size);
  const withBaseline = sorted.filter((point) => point.baseline);
  const path = (some, key) => some.map((point) => `${x(point.test.size)},${y(point[key])}`).join(" ");
  const marks = sorted.flatMap(({ test, median, low, high, cells }) => {
    const dot = shape("circle", { class: "dot", cx: x(test.size), cy: y(median), r: 4 },
      shape("title", {}, `${test.name}: ${cells[1]} ${cells[2]}`));
    dot.onclick = () => showCases([test], test.entry.name);
    return [shape("line", { x1: x(test.size), x2: x(test.size), y1: y(low), y2: y(high) }), dot];
  });
  return shape("g", { class: `colour${colour}` },
    shape("polyline", { class: "baseline", points: path(withBaseline, "baseline") }),
    ...withBaseline.map(({ test, baseline, cells }) =>
      shape("circle", { cx: x(test.size), cy: y(baseline), r: 3 }, shape("title", {}, `baseline of ${test.name}: ${cells[3]}`))),
    shape("polyline", { points: path(sorted, "median") }),
    ...marks);
}

function drawPlot(pass, sizeAxes, lines) {
  const points = lines.flatMap(([, inLine]) => inLine);
  const sizes = points.map((point) => point.test.size);
  const times = points.flatMap((point) => [point.low, point.high, point.baseline ?? point.median]);
  const x = logScale(sizes, PLOT.left + 14, PLOT.width - PLOT.right - 14, 1.001);
  const y = logScale(times, PLOT.height - PLOT.bottom, PLOT.top, 1.2);
  const picture = shape("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": `${pass}: time against size` },
    ...drawAxes(x, y, sizes, sizeAxes), ...lines.map(([, inLine], colour) => drawLine(inLine, colour, x, y)));
  const legend = lines.map(([label], colour) => make("span", { className: `colour${colour}` }, `● ${label || "kernel"}`));
  const baseline = points.some((point) => point.baseline) && make("span", { className: "faint" }, "○ dashed: baseline");
  return make("figure", {}, make("figcaption", {}, make("b", {}, pass), ...legend, baseline), picture);
}
