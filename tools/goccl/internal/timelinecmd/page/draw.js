// Draws the lanes. What a frame paints is bounded by its pixels, not by the number of events.

const canvas = $("lanes"), scroller = $("scroller");
const GUTTER = run.lanes.some((lane) => lane.label.length > 10) ? 150 : 104;
const WIDE = 3; // pixels; a narrower call only adds to its columns

const margin = Math.max((run.to - run.from) * 0.005, 0.5);
const whole = { from: run.from - margin, to: run.to + margin };

// pointed is the collective under the pointer, and selection a range that is being dragged.
const view = { ...whole, width: 1, pointed: null, selection: null };
const perPixel = () => (view.to - view.from) / view.width;
const xOf = (t) => GUTTER + (t - view.from) / perPixel();
const timeAt = (x) => view.from + (x - GUTTER) * perPixel();

let frameWanted = false;
function redraw() {
  if (frameWanted) return;
  frameWanted = true;
  requestAnimationFrame(() => {
    frameWanted = false;
    draw();
  });
}

function draw() {
  $("extent").style.height = fullHeight + "px";
  canvas.style.height = scroller.clientHeight + "px";
  const { g, width, height, theme } = prepare(canvas);
  view.width = Math.max(width - GUTTER, 1);
  const top = scroller.scrollTop;
  const lanes = run.lanes.filter((lane) => lane.bottom > top + AXIS && lane.top < top + height);
  g.save();
  g.translate(0, -top);
  for (const lane of lanes) drawLane(g, theme, lane);
  g.fillStyle = theme.card;
  g.fillRect(0, top, GUTTER, height);
  for (const lane of lanes) drawName(g, theme, lane, width);
  g.restore();
  drawAxis(g, theme, width, height);
  if (view.selection) {
    g.fillStyle = "#3b76d144";
    g.fillRect(view.selection[0], 0, view.selection[1] - view.selection[0], height);
  }
  const span = view.to - view.from;
  $("range").textContent = `${timeText(span)}, from ${momentText(view.from, span / 100)} to ${momentText(view.to, span / 100)}`;
}

function drawAxis(g, theme, width, height) {
  g.fillStyle = theme.card;
  g.fillRect(0, 0, width, AXIS);
  g.fillStyle = theme.dim;
  const step = roundStep(perPixel() * 110), first = Math.ceil(view.from / step);
  for (let i = 0; i < width / 100; i++) {
    const t = (first + i) * step, x = Math.round(xOf(t));
    g.globalAlpha = 0.2;
    g.fillRect(x, 8, 1, height);
    g.globalAlpha = 1;
    g.fillText(momentText(t, step), x + 4, 15);
  }
  const scale = view.width / (whole.to - whole.from);
  g.fillStyle = theme.track;
  g.fillRect(GUTTER, 0, view.width, 4);
  g.fillStyle = theme.dim;
  g.fillRect(Math.min(GUTTER + (view.from - whole.from) * scale, width - 3), 0, Math.max((view.to - view.from) * scale, 3), 4);
}

// fit shortens text to a width.
function fit(g, text, width) {
  text = text.slice(0, 80);
  if (g.measureText(text).width <= width) return text;
  while (text && g.measureText(text + "…").width > width) text = text.slice(0, -1);
  return text + "…";
}

function drawName(g, theme, lane, width) {
  g.fillStyle = lane.straggler ? theme.flag : theme.ink;
  g.font = "600 12px system-ui, sans-serif";
  g.fillText(fit(g, lane.label, GUTTER - 8), 0, lane.top + 12);
  g.font = "11px system-ui, sans-serif";
  g.fillStyle = theme.dim;
  g.fillText(fit(g, lane.host, GUTTER - 8), 0, lane.top + 26);
  g.fillStyle = theme.line;
  g.fillRect(0, lane.top, width, 1);
}

// box fills the visible part of a time range, and returns its left edge and width.
function box(g, from, to, y, height, least = 0) {
  const x = Math.max(xOf(from), GUTTER - 2), right = Math.min(xOf(to), GUTTER + view.width + 2);
  if (right < x) return [x, 0];
  g.fillRect(x, y, Math.max(right - x, least), height);
  return [x, right - x];
}

function caption(g, color, text, [x, width], y) {
  if (width < 40 || g.measureText(text).width > width - 8) return false;
  g.fillStyle = color;
  g.fillText(text, x + 5, y);
  return true;
}

function drawLane(g, theme, lane) {
  g.fillStyle = theme.track;
  box(g, lane.first, lane.last, lane.rowsTop, lane.rows.length * ROW - 2);
  if (lane.last < run.to - (run.to - run.from) / 20) {
    const x = Math.max(xOf(lane.last), GUTTER);
    caption(g, theme.dim, "its trace has ended", [x, GUTTER + view.width - x], lane.rowsTop + ROW / 2 - 1);
  }
  const late = new Float32Array(view.width + 1);
  lane.rows.forEach((row, i) => drawRow(g, theme, lane.calls, row, lane.rowsTop + i * ROW, late));
  g.fillStyle = theme.late;
  late.forEach((share, x) => {
    if (share < 0.05) return;
    g.globalAlpha = Math.min(share, 1);
    g.fillRect(GUTTER + x, lane.bottom - FOOT - 1, 1, 4);
  });
  g.globalAlpha = 1;
  for (const phase of lane.phases) {
    g.fillStyle = PHASE_COLORS.get(phase.name) ?? theme.dim;
    const place = box(g, phase.start, phase.start + phase.dur, lane.top + STRIP, PHASE - 2, 3);
    caption(g, "#fff", phase.name, place, lane.top + STRIP + PHASE / 2 - 1);
  }
  drawInstants(g, theme.dim, lane, false);
  drawInstants(g, FAILED, lane, true);
}

// spread adds a density to the columns that a time range covers, and names them after a colour.
function spread(columns, from, to, density, colors, color) {
  const left = Math.max(xOf(from) - GUTTER, 0), right = Math.min(xOf(to) - GUTTER, view.width);
  for (let x = Math.floor(left); x <= right; x++) {
    const share = density * (Math.min(right, x + 1) - Math.max(left, x));
    if (colors && colors[x] !== FAILED && (share * 2 >= columns[x] || color === FAILED)) colors[x] = color;
    columns[x] += share;
  }
}

function drawRow(g, theme, calls, row, y, late) {
  const busy = new Float32Array(view.width + 1), colors = [], least = WIDE * perPixel();
  for (let i = firstAtLeast(row.reach, view.from); i < row.at.length; i++) {
    const c = row.at[i], start = calls[c + START], dur = calls[c + DUR], lateBy = calls[c + LATE];
    if (lateBy && calls[c + COUNT] > 1) spread(late, start, start + dur, lateBy / (dur || 1));
    else if (lateBy) spread(late, start - lateBy, start, 1);
    if (start > view.to) break;
    if (dur >= least) drawCall(g, theme, calls, c, y);
    else spread(busy, start, start + dur, dur ? inside(calls, c) / dur : 1, colors, run.kinds[calls[c + KIND]].color);
  }
  // A lone call gets the full height, since it would be missed otherwise.
  colors.forEach((color, x) => {
    const crowded = colors[x - 2] || colors[x + 2];
    const height = crowded && color !== FAILED ? clamp(busy[x] * (ROW - 2), 2, ROW - 2) : ROW - 2;
    g.fillStyle = color;
    g.fillRect(GUTTER + x, y + ROW - 2 - height, 1, height);
  });
}

function drawCall(g, theme, calls, c, y) {
  const kind = run.kinds[calls[c + KIND]], start = calls[c + START], count = calls[c + COUNT];
  const end = start + calls[c + DUR] - perPixel() / 2;
  const shareOf = (time) => time / (calls[c + BACKGROUND] + calls[c + WAIT] + calls[c + MOVING] || 1);
  const awaited = start + (end - start) * shareOf(calls[c + BACKGROUND]), split = awaited + (end - start) * shareOf(calls[c + WAIT]);
  const height = Math.max((ROW - 2) * inside(calls, c) / calls[c + DUR], 2), top = y + ROW - 2 - height;
  g.fillStyle = kind.color;
  g.globalAlpha = 0.12;
  const place = box(g, start, end, top, height);
  g.globalAlpha = 0.32;
  box(g, awaited, end, top, height);
  g.globalAlpha = 1;
  box(g, split, end, top, height);
  const pointed = view.pointed;
  if (pointed && !kind.transfer && kind.comm === pointed.comm && pointed.seq >= calls[c + SEQ] && pointed.seq < calls[c + SEQ] + count) {
    g.strokeStyle = theme.ink;
    g.strokeRect(place[0], y + 0.5, place[1], ROW - 3);
  }
  if (place[1] < 40) return;
  const name = (count > 1 ? count + " × " : "") + kind.name;
  const color = xOf(split) < place[0] + 20 && height > ROW * 0.7 ? "#fff" : theme.ink;
  const detail = [calls[c + BYTES] && bytesText(calls[c + BYTES]), kind.state].filter(Boolean).join(" ");
  if (!caption(g, color, name + " " + detail, place, y + ROW / 2 - 1)) caption(g, color, name, place, y + ROW / 2 - 1);
}

function drawInstants(g, color, lane, warnings) {
  g.fillStyle = color;
  let free = GUTTER - 4;
  for (const instant of lane.instants) {
    const x = xOf(instant.at);
    if (instant.warning !== warnings || x < free || instant.at > view.to) continue;
    g.beginPath();
    g.moveTo(x - 4, lane.top + 2);
    g.lineTo(x + 4, lane.top + 2);
    g.lineTo(x, lane.top + STRIP);
    g.fill();
    free = x + 4;
  }
}

function fillLegend() {
  const legend = $("legend"), some = (test) => run.lanes.some(test);
  for (const name of names) addKey(legend, colorOf(name), name);
  if (run.kinds.some((kind) => kind.color === FAILED)) addKey(legend, FAILED, "failed or unfinished");
  addKey(legend, "var(--late)", "others wait for this rank");
  for (const [name, color] of PHASE_COLORS) {
    if (some((lane) => lane.phases.some((phase) => phase.name === name))) addKey(legend, color, name);
  }
  if (some((lane) => lane.instants.length)) legend.append(element("span", "▾ mark, or in red a warning"));
}
