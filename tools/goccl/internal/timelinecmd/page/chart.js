// Draws bandwidth by size, with both axes logarithmic.

const DASHES = [[], [6, 4], [2, 3]];

// A series is one call on one number of ranks.
const series = new Map();
for (const row of run.bandwidth.filter((row) => row.algbw_gb_per_s > 0)) {
  const label = `${row.collective}, ${row.ranks} ranks`;
  if (!series.has(label)) {
    const earlier = [...series.values()].filter((other) => other.collective === row.collective).length % DASHES.length;
    series.set(label, { collective: row.collective, dash: DASHES[earlier], points: [] });
    addKey($("series"), colorOf(row.collective), label + ["", " (dashed)", " (dotted)"][earlier]);
  }
  series.get(label).points.push({ label, row, size: Math.log2(row.max_bytes), rate: Math.log10(row.algbw_gb_per_s) });
}
const points = [...series.values()].flatMap((one) => one.points);

function drawChart() {
  const { g, width, height, theme } = prepare($("chart"));
  const left = 84, right = width - 28, top = 10, bottom = height - 24;
  const bounds = (values) => [Math.floor(Math.min(...values) - 0.01), Math.ceil(Math.max(...values) + 0.01)];
  const [small, large] = bounds(points.map((p) => p.size)), [slow, fast] = bounds(points.map((p) => p.rate));
  const x = (size) => left + (right - left) * (size - small) / (large - small);
  const y = (rate) => bottom - (bottom - top) * (rate - slow) / (fast - slow);
  const rule = (text, textX, textY, ...line) => {
    g.fillStyle = theme.line;
    g.fillRect(...line.map(Math.round));
    g.fillStyle = theme.dim;
    g.fillText(text, textX, textY);
  };
  g.textAlign = "right";
  for (let rate = slow; rate <= fast; rate++) {
    const text = rate >= 0 ? figures(10 ** rate) + " GB/s" : figures(10 ** (rate + 3)) + " MB/s";
    rule(text, left - 8, y(rate), left, y(rate), right - left, 1);
  }
  g.textAlign = "center";
  const stride = Math.max(Math.ceil((large - small) * 64 / (right - left)), 1);
  for (let size = small; size <= large; size += stride) rule(bytesText(2 ** size), x(size), bottom + 14, x(size), top, 1, bottom - top);
  g.lineWidth = 2;
  for (const one of series.values()) {
    g.strokeStyle = g.fillStyle = colorOf(one.collective);
    g.setLineDash(one.dash);
    g.beginPath();
    for (const p of one.points) g.lineTo((p.x = x(p.size)), (p.y = y(p.rate)));
    g.stroke();
    for (const p of one.points) {
      g.beginPath();
      g.arc(p.x, p.y, 4, 0, 2 * Math.PI);
      g.fill();
    }
  }
}

function describePoint({ label, row }) {
  const facts = [["size", bytesText(row.max_bytes)], ["method", row.method], ["calls", row.calls], ["median", timeText(row.median_us)]];
  return { title: label, facts: [...facts, ["bandwidth", figures(row.algbw_gb_per_s) + " GB/s"]] };
}

if (points.length) {
  $("chart").addEventListener("pointermove", (event) => {
    const near = points.find((p) => Math.hypot(p.x - event.offsetX, p.y - event.offsetY) < 8);
    showTooltip(near && describePoint(near), event);
  });
  $("chart").addEventListener("pointerleave", () => showTooltip(null));
  addEventListener("resize", drawChart);
  dark.addEventListener("change", drawChart);
  drawChart();
} else {
  $("chart")?.parentNode.remove();
}
