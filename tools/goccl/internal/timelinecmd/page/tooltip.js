// Finds what is under the pointer, and describes it as {title, facts, from, to}.

const SLACK = 4; // pixels by which the pointer may miss

// nearest returns the item whose range of time is closest to t, within SLACK.
function nearest(items, t, rangeOf) {
  let best, least = SLACK * perPixel();
  for (const item of items) {
    const [from, to] = rangeOf(item), distance = Math.max(from - t, t - to, 0);
    if (distance <= least) [best, least] = [item, distance];
  }
  return best;
}

function find(x, y) {
  if (x < GUTTER || y < AXIS) return null;
  y += scroller.scrollTop;
  const lane = run.lanes.find((lane) => y < lane.bottom), t = timeAt(x);
  if (!lane) return null;
  if (y < lane.top + STRIP) {
    const instant = nearest(lane.instants, t, (instant) => [instant.at, instant.at]);
    return instant && describeInstant(lane, instant);
  }
  if (y < lane.rowsTop) {
    const phase = nearest(lane.phases, t, (phase) => [phase.start, phase.start + phase.dur]);
    return phase && describePhase(lane, phase);
  }
  const row = lane.rows[Math.min(Math.floor((y - lane.rowsTop) / ROW), lane.rows.length - 1)];
  const calls = lane.calls, slack = SLACK * perPixel(), near = [];
  for (let i = firstAtLeast(row.reach, t - slack); i < row.at.length && calls[row.at[i] + START] <= t + slack; i++) near.push(row.at[i]);
  const c = nearest(near, t, (c) => [calls[c + START], calls[c + START] + calls[c + DUR]]);
  return c === undefined ? null : describeCall(lane, c);
}

const whereAndWhen = (lane, t) => [["on", `${lane.label}, ${lane.host}`], ["at", momentText(t, 1)]];

function describeInstant(lane, { at, text, warning }) {
  return { title: (warning ? "warning: " : "mark: ") + text, facts: whereAndWhen(lane, at), from: at, to: at };
}

function describePhase(lane, { name, start, dur, comm, lost, cause }) {
  const facts = [...whereAndWhen(lane, start), ["took", dur && timeText(dur)], ["communicator", comm], ["lost", lost], ["cause", cause]];
  return { title: "recovery: " + name, facts, from: start, to: start + dur };
}

function describeCall(lane, c) {
  const call = lane.calls.slice(c, c + FIELDS), kind = run.kinds[call[KIND]], merged = call[COUNT] > 1;
  const time = (field) => call[field] && timeText(call[field]), size = (field) => call[field] && bytesText(call[field]);
  const words = (...all) => all.filter(Boolean).join(", ");
  const number = kind.transfer ? "" : ` #${call[SEQ]}` + (merged ? ` to #${call[SEQ] + call[COUNT] - 1}` : "");
  return {
    title: kind.name + number + (kind.state && ` (${kind.state})`),
    facts: [
      ...whereAndWhen(lane, call[START]),
      ["communicator", kind.commName],
      ["peer", kind.peer >= 0 && "rank " + kind.peer],
      ["merged", merged && `${call[COUNT]} calls; times and paths are sums`],
      ["data", words(size(BYTES), kind.type, kind.op)],
      ["method", words(kind.algorithm, kind.protocol)],
      ["took", timeText(inside(call, 0))],
      ["in the background", time(BACKGROUND)],
      ["waiting", time(WAIT)],
      ["waited last for", call[WAIT] && kind.awaited >= 0 && "rank " + kind.awaited],
      ["moving", time(MOVING)],
      ["between hosts", time(BETWEEN)],
      ["came late by", time(LATE)],
      ["shared memory", size(SHM)],
      ["TCP in host", size(TCP)],
      ["network", size(NET)],
    ],
    from: call[START],
    to: call[START] + call[DUR],
    collective: kind.transfer ? null : { comm: kind.comm, seq: call[SEQ] },
  };
}

// showTooltip puts a description beside the pointer, or hides it if there is none.
function showTooltip(found, event) {
  const tooltip = $("tooltip");
  tooltip.hidden = !found;
  if (!found) return;
  const list = element("dl");
  for (const [name, value] of found.facts) if (value) list.append(element("dt", name), element("dd", value));
  tooltip.replaceChildren(element("b", found.title), list);
  tooltip.style.left = tooltip.style.top = 0;
  const beside = (at, size, room) => Math.max(at + 14 + size > room ? at - 14 - size : at + 14, 0) + "px";
  const { offsetWidth, offsetHeight } = tooltip, page = document.documentElement;
  tooltip.style.left = beside(event.clientX, offsetWidth, page.clientWidth);
  tooltip.style.top = beside(event.clientY, offsetHeight, page.clientHeight);
}
