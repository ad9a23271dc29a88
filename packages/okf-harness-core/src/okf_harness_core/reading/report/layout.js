// Runs in a worker, so that the page answers while the layout settles. The same wiki always gets
// the same picture: d3-force has a seeded generator, and the number of steps is fixed.
onmessage = ({ data: { folders, radii, edges } }) => {
  const count = folders.length, isLarge = count > 1500;
  const steps = isLarge ? 60 : 300, ROOM = 17, GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

  // Each folder gets a disc, and its pages start as a sunflower with the best linked in the middle.
  const discs = [];
  const nodes = folders.map((folder, index) => ({ index, disc: (discs[folder] ??= { pages: [] }) }));
  for (const node of nodes) node.disc.pages.push(node);
  for (const disc of discs) disc.radius = ROOM * Math.sqrt(disc.pages.length) * 1.12 + ROOM;
  d3.forceSimulation([...discs].sort((a, b) => b.radius - a.radius)).stop()
    .force("apart", d3.forceCollide((disc) => disc.radius).iterations(discs.length > 500 ? 1 : 4))
    .force("x", d3.forceX().strength(0.015)).force("y", d3.forceY().strength(0.025))
    .tick(discs.length > 500 ? 30 : 300);
  for (const disc of discs) {
    disc.pages.sort((a, b) => radii[b.index] - radii[a.index]).forEach((node, rank) => {
      node.x = disc.x + ROOM * Math.sqrt(rank + 0.5) * Math.cos(rank * GOLDEN_ANGLE);
      node.y = disc.y + ROOM * Math.sqrt(rank + 0.5) * Math.sin(rank * GOLDEN_ANGLE);
    });
  }
  const send = (done) =>
    postMessage({ done, places: Float32Array.from(nodes.flatMap((node) => [node.x, node.y])) });
  send(0);

  // Links between folders pull less, the more so the more there are to drown the folders.
  const degrees = new Uint32Array(count);
  const links = edges.map(([source, target]) => (degrees[source]++, degrees[target]++, { source, target }));
  const across = isLarge ? 0.004 : Math.min(0.7, Math.max(count, 30) / (1.4 * edges.length));
  const pull = ({ source, target }) =>
    (source.disc === target.disc ? (isLarge ? 0.05 : 0.7) : across) / Math.min(degrees[source.index], degrees[target.index]);
  const simulation = d3.forceSimulation(nodes).stop().alphaDecay(1 - 0.01 ** (1 / steps))
    .force("links", d3.forceLink(links).distance(count > 30 ? 55 : 110).strength(pull))
    .force("charge", d3.forceManyBody().strength(isLarge ? -22 : -130).distanceMax(isLarge ? 260 : 420))
    .force("x", d3.forceX((node) => node.disc.x).strength(isLarge ? 0.012 : 0.09))
    .force("y", d3.forceY((node) => node.disc.y).strength(isLarge ? 0.012 : 0.11))
    .force("apart", d3.forceCollide((node) => radii[node.index] + 3));
  for (let step = 1, sent = performance.now(); step < steps; step++) {
    simulation.tick();
    if (performance.now() - sent > (isLarge ? 700 : 100)) {
      send(step / steps);
      sent = performance.now();
    }
  }
  send(1);
};
