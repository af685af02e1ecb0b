// Values reach the page through textContent alone, and the content policy refuses any other way.

const byId = (id) => document.getElementById(id);
const ROWS_A_PAGE = 15;

let state; // the round, as the server last told it
let place = 0; // of the sample on show; one past the last for the summary
let grid = []; // lines of the cells that can be pointed at
let busy = false;
const pointers = new WeakMap(); // cell -> [field, row]
const ownMarks = []; // the revisions that this tab made, for undo

function make(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body ? post : {}).catch(() => {
    throw new Error("That was not saved, because the review has stopped. Run it again and open the new link.");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { overtaken: response.status === 409 });
  return response.json();
}

// One action at a time: a key pressed too early would mark a sample that nobody has seen.
async function act(action) {
  if (busy) return;
  busy = document.body.ariaBusy = true;
  byId("problem").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign(byId("problem"), { textContent: error.message, hidden: false });
    byId("saved").textContent = "";
    if (error.overtaken) await show(() => place);
  } finally {
    busy = document.body.ariaBusy = false;
  }
}

function unmarkedFrom(start) {
  const open = state.samples.flatMap((sample, index) => (sample.mark ? [] : [index]));
  return open.find((index) => index >= start) ?? open[0] ?? state.samples.length;
}

async function show(choose) {
  state = await ask("state");
  const chosen = choose();
  const sample = state.samples[chosen];
  const rows = sample && (await ask(`samples/${sample.id}`));
  place = chosen;
  byId("sample").hidden = byId("accept").disabled = byId("reject").disabled = byId("next").disabled = !sample;
  byId("done").hidden = !!sample;
  byId("previous").disabled = place === 0;
  showProgress();
  if (sample) showSample(sample, rows);
  else showRounds();
}

const verdictOf = (mark) => (!mark ? "" : mark.authentic ? "accepted" : "rejected");
const percent = (part, whole) => `${Math.round((100 * part) / whole)}%`;

function showProgress() {
  const { accepted, rejected, samples } = state.rounds.find((round) => round.number === state.round);
  const marked = accepted + rejected;
  const share = marked ? ` · ${percent(accepted, marked)} authentic` : "";
  byId("question").textContent = `Could this be a real ${state.statements ? "statement" : "row"}?`;
  byId("tally").textContent = `Round ${state.round} · ${marked} of ${samples} marked${share}`;
  byId("undo").disabled = !marked;
  const ticks = state.samples.map((sample, index) => {
    const tick = make("button", "", verdictOf(sample.mark));
    Object.assign(tick, { title: `${index + 1} ${tick.className}`, tabIndex: -1, ariaCurrent: index === place || null });
    tick.onclick = () => act(() => show(() => index));
    return tick;
  });
  byId("strip").replaceChildren(...ticks);
}

function showSample({ mark }, rows) {
  const length = state.statements ? ` · ${rows.length} row${rows.length === 1 ? "" : "s"}` : "";
  byId("place").textContent = `${state.statements ? "Statement" : "Row"} ${place + 1}${length}`;
  byId("verdict").textContent = !mark ? "not marked" : mark.authentic ? "authentic" : "not authentic";
  byId("verdict").className = `badge ${verdictOf(mark)}`;
  const columns = state.columns.map((name, index) => ({ name, index }));
  const isField = ({ name }) => !state.statements || state.headings.includes(name);
  byId("fields").replaceChildren(...columns.filter(isField).map(({ name, index }) => field(name, rows[0][index])));
  byId("statement").replaceChildren(...(state.statements ? [statement(columns.filter((c) => !isField(c)), rows)] : []));
  byId("statement").scrollTo(0, 0);

  const wrong = new Set(mark?.wrong.map((pointer) => JSON.stringify(pointer)));
  for (const cell of document.querySelectorAll(".cell")) {
    cell.classList.toggle("wrong", wrong.has(JSON.stringify(pointers.get(cell))));
  }
  document.querySelector(".wrong")?.scrollIntoView({ block: "center" });
  showHint();
}

function pointable(cell, name, row) {
  cell.classList.add("cell");
  cell.classList.toggle("number", cell.tagName !== "DIV" && state.numbers.includes(name));
  pointers.set(cell, [name, row]);
  return cell;
}

function field(name, value) {
  const cell = pointable(make("div"), name, null);
  cell.append(make("dt", name), make("dd", value));
  return cell;
}

function statement(columns, rows) {
  const table = make("table");
  const titles = columns.map(({ name }) => pointable(make("th", name), name, null));
  table.createTHead().insertRow().append(pointable(make("th"), null, null), ...titles);
  const body = table.createTBody();
  rows.forEach((values, above) => {
    const line = body.appendChild(make("tr"));
    line.append(pointable(make("th", above + 1), null, above + 1));
    line.append(...columns.map(({ name, index }) => pointable(make("td", values[index]), name, above + 1)));
  });
  return table;
}

function showRounds() {
  const lines = state.rounds.map(({ number, accepted, rejected }) => {
    const [line, bar, marked] = [make("tr"), make("td"), accepted + rejected];
    bar.append(Object.assign(make("meter"), { value: marked ? accepted / marked : 0 }));
    line.append(make("td", number), make("td", marked, "number"));
    line.append(make("td", marked ? percent(accepted, marked) : "", "number"), bar);
    return line;
  });
  byId("rounds").replaceChildren(...lines);
  const file = /^[\w.-]+$/.test(state.file) ? state.file : "FILE";
  byId("command").textContent = `counterfoil fit DATA --review ${file} -o MODEL`;
}

// The cells as they lie on the screen, so that the arrows go where they point.
function layOut() {
  const lines = Map.groupBy(byId("fields").children, (cell) => cell.offsetTop);
  grid = [...lines.values(), ...Array.from(byId("statement").querySelectorAll("tr"), (line) => [...line.children])];
}

function moveTo(line, column) {
  document.querySelector(".cursor")?.classList.remove("cursor");
  line = Math.max(0, Math.min(line, grid.length - 1));
  const cell = grid[line][Math.max(0, Math.min(column, grid[line].length - 1))];
  cell.classList.add("cursor");
  cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  showHint();
}

function move(down, right) {
  if (!state.samples[place]) return;
  const current = document.querySelector(".cursor");
  const edge = byId("statement").getBoundingClientRect().top + 24;
  layOut();
  // The first press goes to the first value in sight.
  const inSight = (cells) => cells[1]?.tagName === "TD" && cells[1].getBoundingClientRect().top >= edge;
  if (!current) return state.statements ? moveTo(grid.findIndex(inSight), 1) : moveTo(0, 0);
  const line = grid.findIndex((cells) => cells.includes(current));
  moveTo(line + down, grid[line].indexOf(current) + right);
}

function pick(cell) {
  cell?.classList.toggle("wrong");
  showHint();
}

function pointedAt() {
  const picked = [...document.querySelectorAll(".wrong")];
  const cells = picked.length ? picked : [...document.querySelectorAll(".cursor")];
  return cells.map((cell) => pointers.get(cell)).filter(([name, row]) => name !== null || row !== null);
}

function showHint() {
  const names = pointedAt().map(([name, row]) => [name, row && `row ${row}`].filter(Boolean).join(" in "));
  const list = names.length > 3 ? `${names.length} places` : names.join(", ");
  byId("hint").textContent = list ? `Wrong: ${list}` : "";
}

function clear() {
  for (const cell of document.querySelectorAll(".wrong, .cursor")) cell.classList.remove("wrong", "cursor");
  showHint();
}

async function mark(authentic) {
  const sample = state.samples[place];
  const said = { authentic, wrong: authentic ? [] : pointedAt(), replaces: sample.mark?.revision ?? 0 };
  ownMarks.push((await ask(`samples/${sample.id}`, said)).revision);
  byId("saved").textContent = `Saved ${place + 1} as ${authentic ? "authentic" : "not authentic"}`;
  await show(() => unmarkedFrom(place + 1));
}

async function undo() {
  const { sample } = await ask("undo", { revision: ownMarks.pop() ?? null });
  await show(() => (sample === null ? place : state.samples.findIndex(({ id }) => id === sample)));
  byId("saved").textContent = sample === null ? "Nothing to undo" : `Took back the last mark of ${place + 1}`;
}

const BUTTONS = {
  accept: () => mark(true),
  reject: () => mark(false),
  undo,
  previous: () => show(() => place - 1),
  next: () => show(() => (place + 1 < state.samples.length ? place + 1 : unmarkedFrom(0))),
  more: () => ask("more", {}).then(() => show(() => unmarkedFrom(0))),
};
const BUTTON_KEYS = { a: "accept", r: "reject", u: "undo", p: "previous", n: "next", m: "more" };
const KEYS = {
  ArrowUp: () => move(-1, 0),
  ArrowDown: () => move(1, 0),
  ArrowLeft: () => move(0, -1),
  ArrowRight: () => move(0, 1),
  PageUp: () => move(-ROWS_A_PAGE, 0),
  PageDown: () => move(ROWS_A_PAGE, 0),
  Home: () => move(-Infinity, 0),
  End: () => move(Infinity, 0),
  Escape: clear,
  " ": () => pick(document.querySelector(".cursor")),
};

for (const [id, action] of Object.entries(BUTTONS)) {
  byId(id).onclick = (event) => {
    if (event.detail) byId(id).blur(); // or Space would press it again
    act(action);
  };
}
byId("sample").onclick = (event) => pick(event.target.closest(".cell"));
document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  const withControl = event.ctrlKey || event.metaKey;
  const button = byId(withControl ? key === "z" && "undo" : BUTTON_KEYS[key]);
  if (event.altKey || (key === " " && event.target.tagName === "BUTTON")) return;
  if (button) {
    if (!event.repeat && button.checkVisibility()) button.click();
  } else if (KEYS[event.key] && !withControl) {
    if (!busy) KEYS[event.key]();
  } else return;
  event.preventDefault();
};

act(() => show(() => unmarkedFrom(0)));
