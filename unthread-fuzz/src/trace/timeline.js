// Draws only the rows in view, so a run of any length costs the same. The program's words go in as text nodes only.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const timeline = byId("timeline");

const [PREEMPTS, DECIDES, FAILS, LOOP_STARTS] = [1, 2, 4, 8];
const MARKS = [
  [PREEMPTS, "preempts", "It preempts the thread that ran before."],
  [DECIDES, "decides", "It is one of the two operations whose order decides the failure."],
  [FAILS, "fails", ""],
  [LOOP_STARTS, "loop", "The steps from here on repeat for ever."],
];
const LOCK_COLOURS = ["#2f9e8f", "#9a62d6", "#d9822b", "#d4548c", "#6b9a1f", "#3d8fd1", "#a8763e", "#7a8699"];
const [ROW, HEAD, GUTTER, TRACK, NARROWEST_LANE] = [24, 28, 68, 6, 250];
// Browsers refuse much taller elements, so longer runs scroll faster than they move.
const TALLEST = 8e6;
const MOST_TRACKS = 5;

let process, selected, laneWidth, indent, colours, lives;
// How far down the run the view is, in pixels.
let offset = 0;
let knownScrollTop = 0;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Text in which names between backquotes are set as code. */
function prose(text) {
  return text.split(/`([^`]*)`/).map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));
}

function row(index) {
  const [thread, text, stack, marks] = process.rows[index];
  return { thread, text: data.texts[text], stack: data.stacks[stack], marks };
}

const laneLeft = (thread) => GUTTER + thread * laneWidth;
const lifeline = (thread) => laneLeft(thread) + 12;
const rowTop = (index) => HEAD + index * ROW - offset;
const middle = (index) => rowTop(index) + ROW / 2;
const fullHeight = () => HEAD + (process.rows.length + 1) * ROW;
const maxOffset = () => Math.max(0, fullHeight() - timeline.clientHeight);
const maxScroll = () => Math.max(1, timeline.scrollHeight - timeline.clientHeight);

function showProcess(index) {
  process = data.processes[index] ?? { threads: ["thread main"], groups: [], steps: 0, rows: [], holds: [], arrows: [] };
  colours = new Map();
  let tracks = 0;
  for (const [, , , track, lock] of process.holds) {
    if (!colours.has(lock)) colours.set(lock, LOCK_COLOURS[colours.size % LOCK_COLOURS.length]);
    tracks = Math.max(tracks, Math.min(track + 1, MOST_TRACKS));
  }
  indent = 20 + tracks * TRACK;
  lives = new Map();
  process.rows.forEach(([thread], at) => lives.set(thread, [lives.get(thread)?.[0] ?? at, at]));
  byId("process").value = index;
  byId("go").max = process.steps;
  byId("total").textContent = `of ${process.steps.toLocaleString("en")}`;
  offset = 0;
  selected = undefined;
  layOut();
}

function layOut() {
  const room = Math.floor((timeline.clientWidth - GUTTER) / process.threads.length);
  laneWidth = Math.max(NARROWEST_LANE, room);
  byId("extent").style.width = `${laneLeft(process.threads.length)}px`;
  byId("extent").style.height = `${Math.min(fullHeight(), TALLEST)}px`;
  byId("view").style.height = `${timeline.clientHeight}px`;
  byId("lanes").style.height = `${HEAD}px`;
  moveView(offset);
}

function moveView(wanted) {
  offset = Math.min(Math.max(wanted, 0), maxOffset());
  timeline.scrollTop = (offset / Math.max(1, maxOffset())) * maxScroll();
  knownScrollTop = timeline.scrollTop;
  draw();
}

function draw() {
  const first = Math.floor(offset / ROW);
  const end = Math.min(process.rows.length, first + Math.ceil(timeline.clientHeight / ROW) + 1);
  const rows = [];
  for (let index = first; index < end; index++) rows.push(drawRow(index));
  byId("rows").replaceChildren(...rows);

  const [titles, shapes] = [[], []];
  const firstLane = Math.max(0, Math.floor(timeline.scrollLeft / laneWidth) - 1);
  const endLane = Math.min(process.threads.length, firstLane + Math.ceil(timeline.clientWidth / laneWidth) + 2);
  // Far coordinates lose precision, so lines stop just outside the view.
  const clamp = (y) => Math.min(Math.max(y, -ROW), timeline.clientHeight + ROW);
  for (let thread = firstLane; thread < endLane; thread++) {
    const title = element("div", { title: process.threads[thread] }, process.threads[thread]);
    title.style.cssText = `left: ${laneLeft(thread)}px; width: ${laneWidth}px`;
    titles.push(title);
    const divider = process.groups.includes(thread) ? "divider group" : "divider";
    shapes.push(shape("path", { class: divider, d: `M${laneLeft(thread) + 0.5} 0V${timeline.clientHeight}` }));
    const [from, to] = (lives.get(thread) ?? [0, 0]).map((index) => clamp(middle(index)));
    shapes.push(shape("path", { class: "life", d: `M${lifeline(thread)} ${from}V${to}` }));
  }
  for (const [thread, from, to, track, lock] of process.holds) {
    if (from >= end) break;
    if (to < first) continue;
    const [x, y] = [laneLeft(thread) + 19 + Math.min(track, MOST_TRACKS - 1) * TRACK, clamp(rowTop(from) + 5)];
    const height = clamp(rowTop(to) + ROW - 5) - y;
    shapes.push(shape("rect", { class: "hold", x, y, width: TRACK - 1, height, rx: 2, fill: colours.get(lock) }));
  }
  for (let index = first; index < end; index++) {
    shapes.push(shape("circle", { class: "dot", cx: lifeline(row(index).thread), cy: middle(index), r: 3 }));
  }
  for (const [from, to, cause] of process.arrows) {
    if ((from >= first && from < end) || (to >= first && to < end)) shapes.push(...drawArrow(from, to, cause, clamp));
  }
  byId("lanes").replaceChildren(...titles);
  byId("drawing").replaceChildren(...shapes);
}

function drawRow(index) {
  const { thread, text, stack, marks } = row(index);
  const cell = element("span", { className: "cell", title: text }, ...prose(text));
  if (stack[0]?.file) cell.append(element("small", {}, `line ${stack[0].line}`));
  cell.style.cssText = `left: ${laneLeft(thread) + indent}px; max-width: ${laneWidth - indent - 4}px`;
  const number = marks & FAILS ? "\u2717" : `${index + 1}`;
  const classes = MARKS.filter(([bit]) => marks & bit).map(([, name]) => name);
  const node = element("div", { id: `row-${index}`, className: ["row", ...classes].join(" ") });
  node.append(element("span", { className: "number" }, number), cell);
  node.style.top = `${rowTop(index)}px`;
  node.setAttribute("role", "option");
  node.setAttribute("aria-selected", index === selected);
  node.setAttribute("aria-label", `${heading(index)}: ${text}`);
  node.addEventListener("click", () => select(index));
  return node;
}

/** Runs along the lower edge of its first row, where there is no text, and then down the other thread's lane. */
function drawArrow(from, to, cause, clamp) {
  const [x1, x2] = [from, to].map((index) => lifeline(row(index).thread));
  const [y1, edge, y2] = [middle(from), rowTop(from) + ROW - 1, middle(to) - 3].map(clamp);
  return [
    shape("path", { class: `arrow ${cause}`, d: `M${x1} ${y1}V${edge}H${x2}V${y2 - 4}` }),
    shape("path", { class: `tip ${cause}`, d: `M${x2} ${y2}l-4.5 -7h9z` }),
  ];
}

function heading(index) {
  const what = index < process.steps ? `Step ${(index + 1).toLocaleString("en")}` : "The failure";
  return `${what}, ${process.threads[row(index).thread]}`;
}

function select(index) {
  if (index === undefined || process.rows.length === 0) return;
  selected = Math.min(Math.max(index, 0), process.rows.length - 1);
  const { thread, text, stack, marks } = row(selected);
  const left = laneLeft(thread);
  if (left - GUTTER < timeline.scrollLeft) timeline.scrollLeft = left - GUTTER;
  else timeline.scrollLeft = Math.max(timeline.scrollLeft, left + laneWidth - timeline.clientWidth);
  const [highest, lowest] = [selected * ROW, HEAD + (selected + 1) * ROW - timeline.clientHeight];
  const near = offset <= highest + ROW && offset >= lowest - ROW;
  moveView(near ? Math.min(Math.max(offset, lowest), highest) : (highest + lowest) / 2);
  timeline.setAttribute("aria-activedescendant", `row-${selected}`);

  const facts = MARKS.filter(([bit, , words]) => marks & bit && words).map(([, , words]) => words);
  for (const [holder, from, to, , lock] of process.holds) {
    if (holder === thread && from <= selected && selected < to) facts.push(`Holds ${data.texts[lock]} since step ${from + 1}.`);
  }
  for (const [from, to, cause] of process.arrows) {
    if (to === selected) facts.push(`Follows the ${cause} in step ${from + 1}, by ${process.threads[row(from).thread]}.`);
  }
  byId("heading").textContent = heading(selected);
  byId("action").replaceChildren(...prose(text));
  byId("facts").replaceChildren(...facts.map((fact) => element("li", {}, ...prose(fact))));
  const button = (call, depth) => element("button", { type: "button", onclick: () => showSource(stack, depth) }, call.name);
  byId("stack").replaceChildren(...stack.map(button));
  showSource(stack, 0);
  byId("go").value = selected < process.steps ? selected + 1 : "";
  byId("status").textContent = "";
}

function showSource(stack, depth) {
  [...byId("stack").children].forEach((button, index) => button.setAttribute("aria-pressed", index === depth));
  const [call, source] = [stack[depth], byId("source")];
  if (!call?.file) {
    const why = call ? "No source is at hand here. Is the program built with -g?" : "This is not in the program's own code.";
    return source.replaceChildren(element("p", {}, why));
  }
  const near = Object.entries(data.sources[call.file]).filter(([number]) => Math.abs(number - call.line) <= 12);
  const line = ([number, text]) => element("div", { className: +number === call.line ? "here" : "" }, element("span", {}, number), text);
  source.replaceChildren(...near.map(line));
  source.scrollTop = (source.querySelector(".here")?.offsetTop ?? 0) - source.clientHeight / 2;
}

/** The nearest row that passes the test, in a direction from the selected one. */
function seek(direction, test, from = selected) {
  for (let index = from + direction; index >= 0 && index < process.rows.length; index += direction) {
    if (test(row(index))) return index;
  }
  return undefined;
}

const seekMark = (direction) => select(seek(direction, ({ marks }) => marks));
const seekInThread = (direction) => select(seek(direction, ({ thread }) => thread === row(selected).thread));

function showFailure() {
  const failing = data.processes.findIndex(({ rows, steps }) => rows.length > steps);
  if (failing < 0) return;
  if (process !== data.processes[failing]) showProcess(failing);
  select(process.steps);
}

function find(direction) {
  const wanted = byId("find").value.toLowerCase();
  const test = ({ text, stack }) => `${text} ${stack[0]?.name ?? ""}`.toLowerCase().includes(wanted);
  const found = seek(direction, test) ?? seek(direction, test, direction > 0 ? -1 : process.rows.length);
  select(found);
  if (found === undefined) byId("status").textContent = "No step matches.";
}

const page = () => Math.floor((timeline.clientHeight - HEAD) / ROW);
const showReport = () => data.report && byId("report").showModal();
const MOVES = {
  ArrowDown: () => select(selected + 1),
  ArrowUp: () => select(selected - 1),
  ArrowRight: () => seekInThread(1),
  ArrowLeft: () => seekInThread(-1),
  PageDown: () => select(selected + page()),
  PageUp: () => select(selected - page()),
  Home: () => select(0),
  End: () => select(Infinity),
};
const SHORTCUTS = {
  j: MOVES.ArrowDown,
  k: MOVES.ArrowUp,
  n: () => seekMark(1),
  p: () => seekMark(-1),
  f: showFailure,
  g: () => byId("go").select(),
  "/": () => byId("find").select(),
  r: showReport,
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || byId("report").open) return;
  const { key, target } = event;
  if (target.matches("input, select")) {
    if (key === "Enter" && target.id === "find") find(event.shiftKey ? -1 : 1);
    if (key === "Enter" && target.id === "go") select(Number.parseInt(target.value, 10) - 1 || 0);
    if (key === "Escape" || (key === "Enter" && target.id === "go")) timeline.focus();
    return;
  }
  const action = SHORTCUTS[key] ?? (target.id === "source" ? undefined : MOVES[key]);
  if (action) {
    event.preventDefault();
    action();
  }
});
timeline.addEventListener("scroll", () => {
  if (timeline.scrollTop !== knownScrollTop) offset = Math.round((timeline.scrollTop / maxScroll()) * maxOffset());
  knownScrollTop = timeline.scrollTop;
  draw();
});
byId("previous").onclick = SHORTCUTS.p;
byId("next").onclick = SHORTCUTS.n;
byId("failure").onclick = showFailure;
byId("show-report").onclick = showReport;
byId("process").onchange = (event) => {
  showProcess(Number(event.target.value));
  select(0);
};

document.title = `${data.verdict} - Unthread`;
byId("verdict").textContent = data.verdict;
byId("verdict").classList.toggle("failed", data.failed);
byId("command").textContent = data.command;
byId("report-text").textContent = data.report;
byId("show-report").hidden = !data.report;
byId("failure").hidden = !data.failed;
byId("processes").hidden = data.processes.length < 2;
byId("process").append(...data.processes.map(({ name }, index) => new Option(name, index)));
showProcess(0);
if (process.rows.length === 0) byId("heading").textContent = "The run had no second thread and made no choice.";
select(0);
const linked = /^#(\d+)$/.exec(location.hash);
if (linked) select(linked[1] - 1);
else showFailure();
new ResizeObserver(layOut).observe(timeline);
timeline.focus({ focusVisible: false });
