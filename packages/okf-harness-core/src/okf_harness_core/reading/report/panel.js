// The panel beside the map: search, filters and the preview of a page.
const LISTED = 100;
const search = $("input"), panel = $("#panel"), chosenStates = new Set();
const byId = new Map(nodes.map((node) => [node.id, node]));
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
let found = byWeight;

function element(tag, textContent, className = "", dot = "") {
  const made = Object.assign(document.createElement(tag), { textContent, className });
  if (dot) made.style.setProperty("--dot", dot);
  return made;
}

function pageList(heading, pages) {
  const buttons = pages.slice(0, LISTED).map((node) => Object.assign(element("button", node.title, "dot", node.colour), {
    title: node.id, onclick: () => open(node), onpointerenter: () => hover(node), onpointerleave: () => hover(null),
  }));
  const more = pages.length > LISTED ? [element("p", `and ${(pages.length - LISTED).toLocaleString("en")} more`, "faint")] : [];
  return [element("h3", `${heading} (${pages.length.toLocaleString("en")})`), ...buttons, ...more];
}

function preview(node) {
  const notes = (node.notes ?? []).map((note) => [node.state === "sealed" ? `Sealed, so its text is withheld. ${note}` : note, node.state]);
  if (!node.backlinks.length) notes.push(["No other page links here.", "orphaned"]);
  return [
    Object.assign(element("button", "← Back to the list", "back"), { onclick: () => open(null) }),
    element("h2", node.title),
    element("p", [node.type, node.id, ...node.tags.map((tag) => `#${tag}`)].join(" · "), "faint"),
    ...notes.map(([text, state]) => element("p", text, "note", stateColours[state])),
    ...(node.description ? [element("p", node.description, "description")] : []),
    ...(node.preview ?? "").split("\n").map((block) => element("p", block)),
    ...pageList("Links to", node.links),
    ...pageList("Linked from", node.backlinks),
  ];
}

// The address names the open page, so the browser's Back button and bookmarks work.
function open(node) {
  location.hash = node ? new URLSearchParams({ page: node.id }) : "";
  show();
}

function show() {
  const node = view.selected = byId.get(new URLSearchParams(location.hash.slice(1)).get("page")) ?? null;
  panel.replaceChildren(...(node ? preview(node) : pageList("Pages", found)));
  panel.scrollTop = 0;
  if (node?.isInView === false) Object.assign(view, { x: node.x, y: node.y, isUsers: true });
  hover(null);
  redraw();
}

function filter() {
  const words = fold(search.value).split(/\s+/).filter(Boolean);
  const [type, folder, tag] = ["#type", "#folder", "#tag"].map((name) => $(name).value);
  const holdsWords = (text) => words.every((word) => text.includes(word));
  for (const node of nodes) {
    node.matches = (!type || node.type === type) && (!folder || node.folder === folder) && (!tag || node.tags.includes(tag))
      && (!chosenStates.size || node.states.some((state) => chosenStates.has(state)))
      && (!words.length || holdsWords(node.text ??= fold([node.title, node.id, ...node.tags, node.description, node.preview].join(" "))));
  }
  const rank = (node) => (words.length && holdsWords(fold(node.title)) ? "titled" : "others");
  const { titled = [], others = [] } = Object.groupBy(byWeight.filter((node) => node.matches), rank);
  found = [...titled, ...others];
  if (view.selected) open(null);
  else show();
}

for (const [name, valuesOf] of Object.entries({ type: (n) => n.type, folder: (n) => n.folder, tag: (n) => n.tags })) {
  const select = $(`#${name}`), values = [...new Set(nodes.flatMap(valuesOf))].sort();
  for (const value of values) select.append(new Option(value, value));
  Object.assign(select, { onchange: filter, hidden: !values.length });
}
for (const [state, dot] of Object.entries(stateColours)) {
  const total = nodes.filter((node) => node.states.includes(state)).length;
  const button = element("button", `${total.toLocaleString("en")} ${state}`, "dot", dot);
  Object.assign(button, { id: state, disabled: !total, ariaPressed: false });
  button.onclick = () => {
    if (!chosenStates.delete(state)) chosenStates.add(state);
    button.ariaPressed = chosenStates.has(state);
    filter();
  };
  $("#states").append(button);
}
search.oninput = filter;
search.onkeydown = ({ key }) => {
  if (key === "Enter" && found.length) open(found[0]);
};
onkeydown = (event) => {
  if (event.key === "Escape") open(null);
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.select();
  }
};
onhashchange = show;
document.title = $("h1").textContent = wiki.name;
$("#summary").textContent = `${counted(nodes.length, "page")}, ${counted(edges.length, "link")}, as of ${wiki.generatedAt.slice(0, 10)}`;
show();
