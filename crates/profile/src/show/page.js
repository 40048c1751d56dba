"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const count = (item, name) => item.metrics[name] ?? 0;
const spell = (number) => number.toLocaleString("en");

const INSTRUCTIONS = "smsp__inst_executed.sum";
const SECTORS = "memory_l2_theoretical_sectors_global";
const HEATS = {
  "Cost": (it) => [INSTRUCTIONS, SECTORS, "memory_l1_wavefronts_shared", "atomic_updates_contended"]
    .reduce((sum, name) => sum + count(it, name), 0),
  "Instructions": (it) => count(it, INSTRUCTIONS),
  "Wasted sectors": (it) => count(it, SECTORS) - count(it, SECTORS + "_ideal"),
  "Bank conflicts": (it) => count(it, "shared_bank_conflicts"),
  "Divergent branches": (it) => count(it, "divergent_branches"),
};

// Up to which device each stands for, then single-precision GFLOP/s and GB/s from its data sheet.
const GPUS = [
  [70, "V100", 15700, 900], [75, "T4", 8100, 320], [80, "A100", 19500, 1555],
  [87, "RTX 3090", 35600, 936], [89, "RTX 4090", 82600, 1008], [Infinity, "H100", 67000, 3350],
];

function add(parent, tag, text = "", attributes = {}) {
  const child = document.createElementNS(parent.namespaceURI, tag);
  child.textContent = text;
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  return parent.appendChild(child);
}

function cleared(id) {
  byId(id).replaceChildren();
  return byId(id);
}

// For each line of the profile, the rows that show it.
let rows = new Map();

function addRow(pane, number, text, heat, most, line) {
  const row = add(pane, "div", "", { class: line ? "row ran" : "row" });
  add(row, "span", number);
  add(row, "span", heat ? spell(heat) : "");
  row.append(text);
  if (heat) row.style.background = `rgb(240 110 30 / ${(0.6 * heat) / most})`;
  if (line) rows.get(line).push(row);
  return row;
}

function showCode(kernel, heatOf) {
  rows = new Map(kernel.lines.map((line) => [line, []]));
  const most = (items) => items.reduce((most, it) => Math.max(most, heatOf(it)), 0);
  const [source, assembly] = [cleared("source"), cleared("assembly")];
  const [hottestLine, hottest] = [most(kernel.lines), most(kernel.instructions)];
  const located = kernel.lines.filter((line) => kernel.instructions[line.instructions[0]].source);
  for (const file of new Set(located.map((line) => line.file))) {
    const own = new Map(located.filter((line) => line.file === file).map((line) => [line.line, line]));
    const texts = Object.hasOwn(data.sources, file) ? data.sources[file].split("\n") : null;
    add(source, "div", texts ? file : `${file} (not found)`, { class: "heading" });
    for (const number of texts ? texts.map((_, index) => index + 1) : [...own.keys()].sort((a, b) => a - b)) {
      const line = own.get(number);
      const row = addRow(source, number, texts?.[number - 1] ?? "", line && heatOf(line), hottestLine, line);
      if (line) row.onclick = () => choose(line, line.access);
    }
  }
  if (!located.length) add(source, "div", "The code has no line information; compile it with -lineinfo.", { class: "heading" });
  const lineOf = new Map(kernel.lines.flatMap((line) => line.instructions.map((index) => [index, line])));
  kernel.instructions.forEach((it, index) => {
    if (it.function !== kernel.instructions[index - 1]?.function) add(assembly, "div", it.function, { class: "heading" });
    const [line, number] = [lineOf.get(index), it.offset?.toString(16).padStart(4, "0") ?? it.line];
    const row = addRow(assembly, number, it.text, heatOf(it), hottest, line);
    if (line) row.onclick = () => choose(line, it.access ?? line.access);
  });
}

function choose(line, access) {
  document.querySelectorAll(".chosen").forEach((row) => row.classList.remove("chosen"));
  for (const row of rows.get(line)) row.classList.add("chosen");
  for (const pane of [byId("source"), byId("assembly")]) {
    const tops = [...pane.querySelectorAll(".chosen")].map((row) => row.offsetTop - pane.scrollTop);
    if (tops.length && !tops.some((top) => top >= 0 && top < pane.clientHeight)) pane.scrollTop += tops[0] - pane.clientHeight / 3;
  }
  byId("place").textContent = line.line ? `${line.file ?? "The module"}, line ${line.line}` : `Offset 0x${line.offset.toString(16)}`;
  const hints = cleared("hints");
  line.hints.forEach((hint) => add(hints, "li", hint));
  showAccess(access);
}

function showAccess(access) {
  const svg = cleared("pattern");
  byId("caption").textContent = access ? "" : "It touches neither global nor shared memory.";
  if (!access) return;
  const unit = access.space === "global" ? "32-byte sector" : "wavefront";
  byId("caption").textContent = `One warp's worst request to ${access.space} memory: `
    + `${access.taken} ${unit}${access.taken === 1 ? "" : "s"}, of an ideal ${access.ideal}.`;
  const lanes = access.offsets.flatMap((offset, lane) => (offset === null ? [] : [{ offset, lane }]));
  (access.space === "global" ? drawSectors : drawBanks)(svg, lanes, access.size);
}

const colour = (lane) => `hsl(${215 + lane * 4} 70% 55%)`;
const distinct = (numbers) => [...new Set(numbers)].sort((a, b) => a - b);

// A box for each sector that is fetched, filled where a lane uses it.
function drawSectors(svg, lanes, size) {
  const sectors = distinct(lanes.map(({ offset }) => Math.floor(offset / 32)));
  const corner = (index) => [(index % 8) * 82 + 2, Math.floor(index / 8) * 46 + 14];
  sectors.forEach((sector, index) => {
    const [x, y] = corner(index);
    add(svg, "text", `+${sector * 32}`, { x, y: y - 3, fill: "#5b6577" });
    add(svg, "rect", "", { x, y, width: 76, height: 24, fill: "#f6e3d7", stroke: "#9aa3b2", class: "sector" });
  });
  for (const { offset, lane } of lanes) {
    const [x, y] = corner(sectors.indexOf(Math.floor(offset / 32)));
    const used = { x: x + ((offset % 32) * 76) / 32, y, width: (size * 76) / 32, height: 24, fill: colour(lane), stroke: "#fff" };
    add(add(svg, "rect", "", used), "title", `lane ${lane}: +${offset}`);
  }
}

// A column for each bank, with the different words that are wanted from it piled up.
function drawBanks(svg, lanes, size) {
  const wanted = new Map();
  for (const { offset, lane } of lanes) {
    for (let word = offset >> 2; word * 4 < offset + size; word++) wanted.set(word, [...(wanted.get(word) ?? []), lane]);
  }
  const piles = Array.from({ length: 32 }, (_, bank) => distinct(wanted.keys()).filter((word) => word % 32 === bank));
  const height = Math.min(24, 170 / Math.max(...piles.map((pile) => pile.length)));
  piles.forEach((pile, bank) => {
    const x = 36 + bank * 19.4;
    add(svg, "text", bank, { x: x + 9, y: 186, "text-anchor": "middle", fill: "#5b6577" });
    pile.forEach((word, level) => {
      const box = { x, y: 172 - (level + 1) * height, width: 18, height, fill: colour(wanted.get(word)[0]), stroke: "#fff", class: "word" };
      add(add(svg, "rect", "", box), "title", `word ${word}: lanes ${wanted.get(word).join(", ")}`);
    });
  });
  add(svg, "text", "bank", { x: 0, y: 186, fill: "#5b6577" });
}

function showRoofline(kernel) {
  const svg = cleared("roofline");
  const [, gpu, peak, bandwidth] = GPUS.find(([last]) => Number(kernel.device.slice(3)) <= last);
  const flops = ["hp", "sp", "dp", "tensor"].reduce((sum, kind) => sum + count(kernel, `flop_count_${kind}`), 0);
  const within = (value, least, most) => Math.min(Math.max(value, least), most);
  const x = (intensity) => 50 + (within(Math.log10(intensity), -2, 3) + 2) * 118;
  const y = (intensity) => 180 - within(Math.log10(Math.min(peak, intensity * bandwidth)), 0, 5) * 34;
  for (let power = 0; power <= 5; power++) {
    add(svg, "path", "", { d: `M${50 + power * 118} 10V180M50 ${180 - power * 34}H640`, stroke: "#e3e7ee" });
    add(svg, "text", `${10 ** power / 100}`, { x: 50 + power * 118, y: 193, "text-anchor": "middle" });
    add(svg, "text", spell(10 ** power), { x: 45, y: 184 - power * 34, "text-anchor": "end" });
  }
  add(svg, "text", "operations for each byte of sectors, against the most GFLOP/s", { x: 345, y: 208, "text-anchor": "middle" });
  const roof = [0.01, peak / bandwidth, 1000].map((intensity) => `${x(intensity)},${y(intensity)}`);
  add(svg, "polyline", "", { points: roof.join(" "), fill: "none", stroke: "#1c2330", "stroke-width": 2 });
  const [now, ideal] = [SECTORS, SECTORS + "_ideal"].map((name) => flops / (32 * count(kernel, name)));
  byId("bound").textContent = "It has no floating-point operations.";
  if (!flops) return;
  if (ideal > 1.1 * now) add(svg, "circle", "", { cx: x(ideal), cy: y(ideal), r: 5, fill: "#fff", stroke: "#2f6fde" });
  add(svg, "circle", "", { cx: x(now), cy: y(now), r: 5, fill: "#f06e1e" });
  byId("bound").textContent = `${now.toPrecision(3)} operations a byte${ideal > 1.1 * now ? `, and ${ideal.toPrecision(3)} with ideal sectors` : ""}. `
    + `Under the single-precision roof of the ${gpu}, with no cache, ${now * bandwidth < peak ? "memory" : "arithmetic"} is the limit.`;
}

function show() {
  const kernel = data.kernels[byId("kernel").selectedIndex];
  if (!kernel) return add(byId("summary"), "div", "No kernel was launched.");
  const [summary, { warps, max_warps, limited_by }] = [cleared("summary"), kernel.occupancy];
  const figures = {
    "Launches": `${spell(kernel.launches)} of ${kernel.grid.join("×")} blocks of ${kernel.block.join("×")}`,
    "Instructions": spell(count(kernel, INSTRUCTIONS)),
    "Active lanes": (count(kernel, "smsp__thread_inst_executed.sum") / count(kernel, INSTRUCTIONS)).toFixed(1),
    "Sectors": `${spell(count(kernel, SECTORS))}, of an ideal ${spell(count(kernel, SECTORS + "_ideal"))}`,
    "Bank conflicts": spell(count(kernel, "shared_bank_conflicts")),
    "Divergent branches": spell(count(kernel, "divergent_branches")),
    [`Occupancy on ${kernel.device}`]: `${warps} of ${max_warps} warps, limited by ${limited_by.join(" and ")}`,
  };
  for (const [name, value] of Object.entries(figures)) {
    const figure = add(summary, "div");
    add(figure, "dt", name);
    add(figure, "dd", value);
  }
  showCode(kernel, HEATS[byId("heat").value]);
  showRoofline(kernel);
  if (kernel.lines.length) choose(kernel.lines[0], kernel.lines[0].access);
}

data.kernels.forEach((kernel) => add(byId("kernel"), "option", kernel.kernel));
Object.keys(HEATS).forEach((name) => add(byId("heat"), "option", name));
byId("kernel").onchange = byId("heat").onchange = show;
show();
