// The run's data, its layout in lanes, and the words for its numbers. Times are microseconds.

const $ = (id) => document.getElementById(id);
const run = JSON.parse($("data").textContent);

// A call is FIELDS numbers in its lane's array, and is known by the index of the first.
const START = 0, DUR = 1, KIND = 2, SEQ = 3, COUNT = 4, BYTES = 5, WAIT = 6, MOVING = 7, BETWEEN = 8;
const SHM = 9, TCP = 10, NET = 11, LATE = 12, BACKGROUND = 13, FIELDS = 14;

// Heights, in pixels. A lane has a strip for marks, one for recovery if it had any, and rows of calls.
const AXIS = 24, STRIP = 9, PHASE = 16, ROW = 22, FOOT = 5, MAX_ROWS = 6;

const PALETTE = ["#3b76d1", "#1a9677", "#8b4fc9", "#bd4f9c", "#6f8f1f", "#64748b", "#0e8fa8", "#94704a", "#5560c4"];
const FAILED = "#dc2626";
const PHASE_COLORS = new Map([
  ["detection", "#e11d48"], ["isolation", "#ea580c"], ["reconstruction", "#a16207"], ["resuming", "#16a34a"],
  ["normal", "#166534"], ["abandoned", "#7f1d1d"],
]);

const names = [...new Set(run.kinds.map((kind) => kind.name))].sort();
const colorOf = (name) => PALETTE[names.indexOf(name) % PALETTE.length];
for (const kind of run.kinds) kind.color = kind.state && kind.state !== "cancelled" ? FAILED : colorOf(kind.name);

// pack puts calls that overlap in separate rows, as far as MAX_ROWS allows.
// A row's reach[i] is the latest end among its first i+1 calls.
function pack(calls) {
  const rows = [{ at: [], reach: [] }];
  for (let c = 0; c < calls.length; c += FIELDS) {
    const start = calls[c + START];
    let row = rows.find((row) => !(row.reach.at(-1) > start + 0.002));
    if (!row && rows.length < MAX_ROWS) rows.push({ at: [], reach: [] });
    row ??= rows.at(-1);
    row.at.push(c);
    row.reach.push(Math.max(row.reach.at(-1) ?? start, start + calls[c + DUR]));
  }
  return rows;
}

let fullHeight = AXIS;
for (const lane of run.lanes) {
  lane.rows = pack(lane.calls);
  lane.top = fullHeight;
  lane.rowsTop = lane.top + STRIP + (lane.phases.length ? PHASE : 0);
  lane.bottom = fullHeight = lane.rowsTop + lane.rows.length * ROW + FOOT;
}

// firstAtLeast returns the first index at which a sorted array reaches value, or its length.
function firstAtLeast(sorted, value) {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// inside is the time in a call, without the gaps between merged ones.
const inside = (calls, c) => (calls[c + COUNT] > 1 ? Math.min(calls[c + WAIT] + calls[c + MOVING], calls[c + DUR]) : calls[c + DUR]);

const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const figures = (x) => String(Math.abs(x) >= 100 ? Math.round(x) : Number(x.toPrecision(3)));

function timeText(us) {
  const abs = Math.abs(us);
  return abs < 999.5 ? figures(us) + " µs" : abs < 999.5e3 ? figures(us / 1e3) + " ms" : figures(us / 1e6) + " s";
}

// momentText has enough decimals to tell apart moments that differ by step.
function momentText(us, step) {
  const [scale, unit] = run.to < 1e6 ? [1e3, " ms"] : [1e6, " s"];
  return (us / scale).toFixed(clamp(Math.ceil(-Math.log10(step / scale) - 1e-9), 0, 9)).replace(/^-(?=[0.]+$)/, "") + unit;
}

function bytesText(n) {
  const power = clamp(Math.floor(Math.log2(n) / 10), 0, 5);
  return figures(n / 1024 ** power) + " " + ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power];
}

// roundStep returns the least of 1, 2, 5, 10... that is at least x.
function roundStep(x) {
  const power = 10 ** Math.floor(Math.log10(x));
  return power * [1, 2, 5, 10].find((m) => m * power >= x * 0.999);
}

// element is the only way by which labels enter the document, always as text.
function element(tag, text = "") {
  const e = document.createElement(tag);
  e.textContent = text;
  return e;
}

function addKey(parent, color, text) {
  const key = element("span", text), swatch = element("i");
  swatch.style.background = color;
  key.prepend(swatch);
  parent.append(key);
}

// prepare clears a canvas, fits it to the screen's pixels, and returns it with the theme's colours.
function prepare(canvas) {
  const width = canvas.clientWidth, height = canvas.clientHeight, style = getComputedStyle(canvas);
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const g = canvas.getContext("2d");
  g.scale(devicePixelRatio, devicePixelRatio);
  g.font = "12px system-ui, sans-serif";
  g.textBaseline = "middle";
  const theme = {};
  for (const name of ["card", "ink", "dim", "line", "track", "flag", "late"]) theme[name] = style.getPropertyValue("--" + name);
  return { g, width, height, theme };
}
