// Zooming and panning, by pointer, keys and buttons.

// Doubles must still tell neighbouring pixels apart at the run's end.
const MIN_SPAN = Math.max(0.5, Math.abs(run.to) * 1e-11);

function show(from, to) {
  const span = clamp(to - from, MIN_SPAN, whole.to - whole.from);
  view.from = clamp((from + to - span) / 2, whole.from, whole.to - span);
  view.to = view.from + span;
  point(null);
  redraw();
}

function zoom(factor, around = (view.from + view.to) / 2) {
  factor = Math.max(factor, MIN_SPAN / (view.to - view.from));
  show(around - (around - view.from) * factor, around + (view.to - around) * factor);
}

const pan = (pixels) => show(view.from + pixels * perPixel(), view.to + pixels * perPixel());
const showAll = () => show(whole.from, whole.to);

function showAround(from, to) {
  const room = (to - from) / 4 || (whole.to - whole.from) / 100;
  show(from - room, to + room);
}

function point(found, event) {
  showTooltip(found, event);
  const collective = found?.collective ?? null;
  if (collective?.seq !== view.pointed?.seq || collective?.comm !== view.pointed?.comm) redraw();
  view.pointed = collective;
}

function placeOf(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

// Over the ranks' names the wheel scrolls as usual.
canvas.addEventListener("wheel", (event) => {
  const [x] = placeOf(event), unit = event.deltaMode ? 30 : 1;
  if (x < GUTTER) return;
  event.preventDefault();
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan((event.deltaX || event.deltaY) * unit);
  else zoom(Math.exp(event.deltaY * unit * (event.ctrlKey ? 0.01 : 0.003)), timeAt(x));
}, { passive: false });

let dragged = null; // where the pointer last was
canvas.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  dragged = placeOf(event);
  view.selection = event.shiftKey ? [dragged[0], dragged[0]] : null;
  point(find(...dragged), event);
});

addEventListener("pointermove", (event) => {
  const [x, y] = placeOf(event);
  if (view.selection) {
    view.selection[1] = x;
    redraw();
  } else if (dragged) {
    pan(dragged[0] - x);
    scroller.scrollTop += dragged[1] - y;
    dragged = [x, y];
  } else if (event.target === canvas) {
    point(find(x, y), event);
  }
});

function release() {
  const [left, right] = view.selection?.sort((a, b) => a - b) ?? [0, 0];
  if (right - left > 3) show(timeAt(left), timeAt(right));
  dragged = view.selection = null;
  redraw();
}
addEventListener("pointerup", release);
addEventListener("pointercancel", release);
canvas.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && point(null));

canvas.addEventListener("dblclick", (event) => {
  const found = find(...placeOf(event));
  if (found) showAround(found.from, found.to);
});

const KEYS = new Map();
for (const [keys, action] of [
  [["w", "+", "="], () => zoom(1 / 1.5)],
  [["s", "-"], () => zoom(1.5)],
  [["a", "arrowleft"], () => pan(-view.width / 8)],
  [["d", "arrowright"], () => pan(view.width / 8)],
  [["0"], showAll],
]) for (const key of keys) KEYS.set(key, action);

addEventListener("keydown", (event) => {
  const action = KEYS.get(event.key.toLowerCase());
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});

$("zoom-in").onclick = () => zoom(1 / 2);
$("zoom-out").onclick = () => zoom(2);
$("zoom-all").onclick = showAll;
for (const link of document.querySelectorAll("[data-at]")) {
  link.onclick = () => {
    showAround(Number(link.dataset.at), Number(link.dataset.at) + Number(link.dataset.dur));
    scroller.scrollIntoView({ block: "nearest" });
  };
}

const dark = matchMedia("(prefers-color-scheme: dark)");
scroller.addEventListener("scroll", redraw);
addEventListener("resize", redraw);
dark.addEventListener("change", redraw);
fillLegend();
draw();
