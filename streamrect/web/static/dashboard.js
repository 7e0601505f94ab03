// Names come from users, so they only ever go into textContent.
const STATE_MS = 500;
const PICTURE_MS = 100;
const RATE_OVER_S = 4;
const LIMITS_DEG = [10, 20, 30, 45, 60, 90, 180];
const CHARTS = { Pose: ["yaw", "pitch", "roll"], Light: ["azimuth", "elevation"] };

const $ = (selector, root = document) => root.querySelector(selector);
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
// A login in the page's own address must not go into those that it fetches.
const get = (path) => fetch(new URL(path, location.origin + location.pathname));

// Make a parent's children match some items, keeping the elements that are there already.
function show(parent, template, items, keyOf, fill) {
  const known = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const children = items.map((item) => {
    const key = String(keyOf(item));
    const child = known.get(key) ?? $(template).content.firstElementChild.cloneNode(true);
    child.dataset.key = key;
    fill(child, item, !known.has(key));
    return child;
  });
  const same = children.length === known.size && children.every((c, n) => c === parent.children[n]);
  if (!same) parent.replaceChildren(...children);
}

async function watch(image, panel) {
  for (;;) {
    const pause = sleep(PICTURE_MS);
    const box = image.parentElement.getBoundingClientRect();
    const wanted = !document.hidden && image.isConnected && box.bottom > 0 && box.top < innerHeight;
    const reply = wanted && (await get(`picture/${panel}`).catch(() => null));
    if (reply?.status === 200) {
      const before = image.src;
      image.src = URL.createObjectURL(await reply.blob());
      await image.decode().catch(() => {});
      image.hidden = false;
      URL.revokeObjectURL(before);
    }
    await pause;
  }
}

function line(className, times, values, limit) {
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  const span = times.at(-1) - times[0];
  const steps = values.map((value, n) => {
    if (value === null) return "";
    const broken = !n || values[n - 1] === null || times[n] - times[n - 1] > 1.5;
    return `${broken ? "M" : "L"}${(1000 * (times[n] - times[0])) / span} ${200 - (200 * value) / limit}`;
  });
  path.setAttribute("class", className);
  path.setAttribute("d", steps.join(""));
  return path;
}

function fillChart(chart, title, series, fresh) {
  const angles = CHARTS[title];
  const peak = Math.max(...angles.flatMap((angle) => series[angle].map(Math.abs)));
  const limit = LIMITS_DEG.find((each) => each >= peak) ?? 180;
  $("b", chart).textContent = title;
  $("svg", chart).ariaLabel = `${title} over time: smoothed, over faint raw lines`;
  $(".y :first-child", chart).textContent = `${limit}°`;
  $(".y :last-child", chart).textContent = `−${limit}°`;
  for (const angle of fresh ? angles : []) {
    const key = Object.assign(document.createElement("span"), { className: `key ${angle}` });
    key.textContent = angle;
    $("figcaption", chart).append(key);
  }
  $("svg", chart).replaceChildren(
    line("zero", [0, 1], [0, 0], limit),
    ...angles.map((angle) => line(`raw ${angle}`, series.time_s, series[`raw_${angle}`], limit)),
    ...angles.map((angle) => line(angle, series.time_s, series[angle], limit)),
  );
}

function fillTrack(section, track, panel) {
  $(".tag", section).textContent = `Track ${track.track}`;
  $(".tag", section).style.background = `rgb(${track.color})`;
  $(".phase", section).textContent = track.ended ? "ended" : "";
  show($(".strip", section), "#shot", track.shots, (shot) => shot.key, (figure, shot, fresh) => {
    if (fresh) $("img", figure).src = `picture/${panel}/${shot.key}`;
    $("figcaption", figure).textContent = `${shot.final ? "final " : ""}${number(shot.quality, 2)}`;
  });
  const titles = track.series.time_s ? Object.keys(CHARTS) : [];
  show($(".charts", section), "#chart", titles, String, (chart, title, fresh) =>
    fillChart(chart, title, track.series, fresh),
  );
}

function fillPanel(article, panel, fresh) {
  if (fresh) watch($(".live", article), panel.number);
  const counts = Object.entries(panel.counts).filter(([, count]) => count);
  const facts = [panel.state, ...counts.map(([name, count]) => `${number(count)} ${name}`)];
  $(".source", article).textContent = panel.source;
  $(".state", article).textContent = facts.filter(Boolean).join(" · ");
  article.classList.toggle("down", Boolean(panel.state) && !panel.state.startsWith("connected"));
  show($(".tracks", article), "#track", panel.tracks, (track) => track.key, (section, track) =>
    fillTrack(section, track, panel.number),
  );
}

// A chain goes straight down, and only a fork is indented.
function* branches(stages, siblings, indent, seen = new Set()) {
  for (const [n, stage] of siblings.entries()) {
    if (seen.has(stage)) continue;
    seen.add(stage);
    const forked = siblings.length > 1 && stage.after.length;
    const last = n === siblings.length - 1;
    yield [stage, indent + (forked ? (last ? "└ " : "├ ") : stage.after.length ? "↓ " : "")];
    const children = stages.filter((other) => other.after.includes(stage.name));
    yield* branches(stages, children, indent + (forked ? (last ? "   " : "│ ") : ""), seen);
  }
}

function showGraph(state, earlier) {
  const heads = state.stages.filter((stage) => !stage.after.length);
  const rows = [...branches(state.stages, heads, "")].map(([stage, prefix]) => {
    const before = earlier.stages.find((other) => other.name === stage.name) ?? stage;
    const frames = stage.frames - before.frames;
    const each = (key) => (frames > 0 ? `${number((1000 * (stage[key] - before[key])) / frames, 1)} ms` : "–");
    const rate = frames > 0 ? number(frames / (state.at_s - earlier.at_s), 1) : "–";
    const lanes = stage.workers.length;
    const row = document.createElement("tr");
    const cells = [prefix + stage.name, lanes > 1 ? `${lanes} lanes` : stage.workers[0], rate];
    cells.push(each("busy_s"), each("queued_s"), stage.after.length ? "" : number(stage.dropped));
    for (const text of cells) row.insertCell().textContent = text;
    row.cells[1].className = "wide";
    return row;
  });
  $("#stages").replaceChildren(...rows);
}

const recent = [];
for (;;) {
  if (!document.hidden) {
    const state = await get("state").then((reply) => reply.json()).catch(() => null);
    $("#health").textContent = !state ? "Not running" : state.healthy ? "Running" : "Waiting for workers";
    $("#health").classList.toggle("good", Boolean(state?.healthy));
    if (state) {
      recent.push(state);
      while (recent.length > (1000 * RATE_OVER_S) / STATE_MS) recent.shift();
      const totals = [`${number(state.frames)} frames`];
      if (state.share) totals.push(`${number(100 * state.share)}% read`);
      if (state.restarts) totals.push(`workers restarted ${state.restarts}×`);
      $("#totals").textContent = totals.join(" · ");
      show($("#panels"), "#panel", state.panels, (panel) => panel.number, fillPanel);
      showGraph(state, recent[0]);
    }
  }
  await sleep(STATE_MS);
}
