// The map. Text from the wiki reaches the page through textContent or fillText, never as markup.
const $ = (selector) => document.querySelector(selector);
const wiki = JSON.parse($("#data").textContent), { nodes, edges } = wiki;
const canvas = $("canvas"), pen = canvas.getContext("2d");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
// Red, amber and violet belong to the states, so folders have the blues and greens.
const FOLDER_COLOURS = ["#3b82d6", "#1fa89a", "#64748f", "#5bb450", "#22b0dc", "#2f56a8", "#2b7f62", "#93aac4", "#9ab83c"];
const DRAWN_EDGES = 3000, LABELS = 60, LABELS_IN_A_CROWD = 28;

for (const node of nodes) {
  Object.assign(node, { folder: node.id.replace(/[^/]*$/, "") || "/", links: [], backlinks: [], x: 0, y: 0, matches: true });
}
for (const [from, to] of edges) {
  nodes[from].links.push(nodes[to]);
  nodes[to].backlinks.push(nodes[from]);
}
const folders = new Map([...new Set(nodes.map((node) => node.folder))].map((name, number) => [name, number]));
const stateColours = Object.fromEntries(["sealed", "stale", "orphaned"].map((state) => [state, colour(state)]));
for (const node of nodes) {
  node.states = [node.state, !node.backlinks.length && "orphaned"].filter(Boolean);
  node.colour = stateColours[node.states[0]] ?? FOLDER_COLOURS[folders.get(node.folder) % FOLDER_COLOURS.length];
  node.radius = Math.min(4 + 1.3 * Math.sqrt(node.backlinks.length), 18);
}
const byWeight = [...nodes].sort((a, b) => b.backlinks.length - a.backlinks.length);
const view = { x: 0, y: 0, scale: 1, isUsers: false, selected: null, hovered: null, isPlaced: false };

let isDrawPending = false;
function redraw() {
  if (!isDrawPending) requestAnimationFrame(draw);
  isDrawPending = true;
}

function draw() {
  isDrawPending = false;
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  if (!view.isPlaced) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const focus = view.hovered ?? view.selected;
  const near = new Set(focus ? [focus, ...focus.links, ...focus.backlinks] : []);
  for (const node of nodes) {
    node.left = width / 2 + (node.x - view.x) * view.scale;
    node.top = height / 2 + (node.y - view.y) * view.scale;
    node.size = Math.max(node.radius * Math.min(view.scale, Math.sqrt(view.scale)), 1.2);
    node.isInView = node.left > -20 && node.left < width + 20 && node.top > -20 && node.top < height + 20;
    node.isLit = focus ? near.has(node) : node.matches;
  }
  drawEdges(focus);
  const shown = byWeight.filter((node) => node.isInView);
  for (const isLit of [false, true]) drawNodes(shown.filter((node) => node.isLit === isLit), isLit ? 1 : 0.3);
  if (view.selected) {
    Object.assign(pen, { globalAlpha: 1, strokeStyle: colour("ink"), lineWidth: 2 });
    pen.beginPath();
    pen.arc(view.selected.left, view.selected.top, view.selected.size + 3, 0, 2 * Math.PI);
    pen.stroke();
  }
  drawLabels(shown.filter((node) => node.isLit), focus, width);
}

// Past DRAWN_EDGES an even sample stands for the rest. A chosen page always shows all of its own.
function drawEdges(focus) {
  const line = (from, to) => {
    pen.beginPath();
    pen.moveTo(from.left, from.top);
    pen.lineTo(to.left, to.top);
    pen.stroke();
  };
  const seen = edges.filter(([a, b]) => nodes[a].matches && nodes[b].matches && nodes[a].isInView && nodes[b].isInView);
  const stride = Math.ceil(seen.length / DRAWN_EDGES);
  const strength = Math.min(0.5, Math.max(0.05, 4 / Math.sqrt(seen.length)));
  Object.assign(pen, { strokeStyle: colour("faint"), lineWidth: 1, globalAlpha: focus ? strength / 2 : strength });
  for (let at = 0; at < seen.length; at += stride) line(nodes[seen[at][0]], nodes[seen[at][1]]);
  if (!focus) return;
  Object.assign(pen, { strokeStyle: colour("accent"), globalAlpha: focus.backlinks.length > 100 ? 0.2 : 0.6 });
  for (const [from, to, cites] of edges) {
    if (nodes[from] !== focus && nodes[to] !== focus) continue;
    pen.setLineDash(cites ? [5, 4] : []);
    line(nodes[from], nodes[to]);
  }
  pen.setLineDash([]);
}

function drawNodes(some, opacity) {
  pen.globalAlpha = opacity;
  for (const node of some) {
    // A page that needs attention stays visible from afar.
    const size = node.state || (node.isLit && some.length < 300) ? Math.max(node.size, 3) : node.size;
    pen.fillStyle = node.colour;
    pen.beginPath();
    pen.arc(node.left, node.top, size, 0, 2 * Math.PI);
    pen.fill();
  }
}

// The best linked pages are named first, and a name that would cover another, or a page that
// needs attention, is left out.
function drawLabels(lit, focus, width) {
  const boxes = lit.filter((node) => node.state && lit.length < 500).map(({ left, top }) => ({ left, top: top + 4, half: 0 }));
  const reserved = boxes.length;
  Object.assign(pen, { globalAlpha: 1, textAlign: "center", lineJoin: "round", lineWidth: 3.5 });
  Object.assign(pen, { strokeStyle: colour("paper"), fillStyle: colour("ink") });
  const label = (text, left, top, font) => {
    pen.font = `${font} system-ui, sans-serif`;
    const short = text.length > 34 ? `${[...text].slice(0, 32).join("")}…` : text;
    const half = pen.measureText(short).width / 2 + 5;
    left = Math.min(Math.max(left, half), width - half);
    if (boxes.some((box) => Math.abs(box.left - left) < box.half + half && Math.abs(box.top - top) < (box.half ? 19 : 11))) return false;
    boxes.push({ left, top, half });
    pen.strokeText(short, left, top);
    pen.fillText(short, left, top);
    return true;
  };
  const name = (node, font) =>
    [node.size + 13, -node.size - 5].some((below) => label(node.title, node.left, node.top + below, font));
  if (focus?.isInView) name(focus, "600 13px");
  if (lit.length > 1500 && !focus) {
    const largest = [...Map.groupBy(lit, (node) => node.folder)].sort((a, b) => b[1].length - a[1].length);
    for (const [folder, pages] of largest.slice(0, LABELS)) {
      const mean = (key) => pages.reduce((sum, node) => sum + node[key], 0) / pages.length;
      label(folder, mean("left"), mean("top"), "600 17px");
    }
    return;
  }
  const most = lit.length > LABELS ? LABELS_IN_A_CROWD : LABELS;
  for (const node of lit.slice(0, 4 * most)) if (boxes.length - reserved < most && node !== focus) name(node, "12px");
}

function fit() {
  const some = nodes.some((node) => node.matches) ? nodes.filter((node) => node.matches) : nodes;
  const [[left, right], [top, bottom]] = ["x", "y"].map((axis) =>
    some.reduce(([low, high], node) => [Math.min(low, node[axis]), Math.max(high, node[axis])], [Infinity, -Infinity]));
  const scale = Math.min(0.86 * canvas.clientWidth / (right - left), 0.82 * canvas.clientHeight / (bottom - top), 2.6);
  Object.assign(view, { x: (left + right) / 2, y: (top + bottom) / 2, scale, isUsers: false });
  redraw();
}

// The point under the pointer, given from the canvas's centre, stays where it is.
function zoom(factor, right = 0, down = 0) {
  const scale = Math.min(Math.max(view.scale * factor, 0.01), 12), shift = 1 / view.scale - 1 / scale;
  Object.assign(view, { x: view.x + right * shift, y: view.y + down * shift, scale, isUsers: true });
  redraw();
}

function nodeAt({ offsetX, offsetY }) {
  let best = null, least = 6;
  for (const node of nodes) {
    const gap = Math.hypot(node.left - offsetX, node.top - offsetY) - node.size;
    if (gap < least && (node.matches || node.isLit)) [best, least] = [node, gap];
  }
  return best;
}

function hover(node) {
  if (node === view.hovered) return;
  view.hovered = node;
  canvas.style.cursor = node ? "pointer" : "";
  redraw();
}

let drag = null;
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  drag = { left: event.clientX, top: event.clientY, x: view.x, y: view.y, hasMoved: false };
};
canvas.onpointermove = (event) => {
  if (!drag) return hover(nodeAt(event));
  const right = event.clientX - drag.left, down = event.clientY - drag.top;
  if (!(drag.hasMoved ||= Math.hypot(right, down) > 4)) return;
  Object.assign(view, { x: drag.x - right / view.scale, y: drag.y - down / view.scale, isUsers: true });
  redraw();
};
canvas.onpointerup = (event) => {
  if (drag && !drag.hasMoved) open(nodeAt(event));
  drag = null;
};
canvas.onpointerleave = () => hover(null);
canvas.onwheel = (event) => {
  event.preventDefault();
  const factor = Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002));
  zoom(factor, event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2);
};
$("#closer").onclick = () => zoom(1.5);
$("#further").onclick = () => zoom(1 / 1.5);
$("#fit").onclick = fit;
onresize = () => (view.isUsers ? redraw() : fit());
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;

const layout = new Worker(URL.createObjectURL(new Blob([$("#layout").textContent], { type: "text/javascript" })));
layout.onmessage = ({ data: { done, places } }) => {
  nodes.forEach((node, at) => ([node.x, node.y] = [places[2 * at], places[2 * at + 1]]));
  view.isPlaced = true;
  document.body.dataset.layout = done < 1 ? "settling" : "settled";
  $("#activity").textContent = done < 1 ? `Arranging the pages: ${Math.round(100 * done)}%` : "";
  onresize();
};
layout.postMessage({ folders: nodes.map((node) => folders.get(node.folder)), radii: nodes.map((node) => node.radius), edges });
