/** Folds, searches and zooms a drawn tree. Its rows come in reading order, each with its depth. */
class TreeView {
  static FIRST_ROWS = 60;
  static ZOOM_STEP = 1.2;
  static MATCH_WIDTH = 200;
  static MATCH_LETTERS = 26;

  constructor(svg) {
    this.svg = svg;
    this.width = svg.viewBox.baseVal.width;
    this.zoom = 1;
    this.found = null;
    this.nodes = [];
    this.ends = new Map();
    const trail = [];
    for (const element of svg.querySelectorAll(".node")) {
      const depth = Number(element.dataset.depth);
      const parent = depth ? trail[depth - 1] : null;
      const node = { element, depth, parent, children: [], open: true, line: null };
      parent?.children.push(node);
      trail[depth] = node;
      this.nodes.push(node);
      if ("path" in element.dataset) this.ends.set(element.dataset.path, node);
    }
    this.nodeOf = new Map(this.nodes.map((node) => [node.element, node]));
    this.titles = svg.querySelector(".titles");
    this.rowHeight = Number(this.titles.dataset.rowHeight);
  }

  /** Make the tree answer to the pointer, the keyboard and the tools of its section. */
  enliven(section, openPath) {
    this.status = section.querySelector("output");
    this.input = section.querySelector("input");
    this.openPath = openPath;
    this.svg.setAttribute("role", "tree");
    this.titles.setAttribute("aria-hidden", "true");
    for (const { element, depth } of this.nodes) {
      element.setAttribute("role", "treeitem");
      element.setAttribute("aria-level", depth + 1);
      element.querySelector("a")?.setAttribute("tabindex", "-1");
    }
    const actions = {
      unfold: () => this.foldAll(false),
      fold: () => this.foldAll(true),
      "zoom-in": () => this.zoomTo(this.zoom * TreeView.ZOOM_STEP),
      "zoom-out": () => this.zoomTo(this.zoom / TreeView.ZOOM_STEP),
      fit: () => this.zoomTo(this.svg.parentElement.clientWidth / this.width),
    };
    for (const button of section.querySelectorAll("[data-do]")) {
      button.addEventListener("click", actions[button.dataset.do]);
    }
    this.input.addEventListener("input", () => this.find(this.input.value));
    this.svg.addEventListener("click", (event) => this.onClick(event));
    this.svg.addEventListener("keydown", (event) => this.onKey(event));
    this.unfoldWorst();
    this.zoomTo(Math.min(1, Math.max(0.85, this.svg.parentElement.clientWidth / this.width)));
  }

  /** In a large tree, open only the ways to the worst paths: as many as a screen or two holds. */
  unfoldWorst() {
    if (this.nodes.length <= TreeView.FIRST_ROWS) return;
    const weight = (node) => Number(node.element.dataset.weight ?? 0);
    const ends = [...this.ends.values()].sort((a, b) => weight(b) - weight(a) || a.depth - b.depth);
    for (const node of this.nodes) node.open = false;
    const ways = new Set(ends.flatMap(TreeView.lineage));
    const hardTreeFits = ways.size <= TreeView.FIRST_ROWS;
    let rows = hardTreeFits ? ways.size : 1;
    if (hardTreeFits) for (const node of ways) node.open = !("path" in node.element.dataset);
    for (const end of ends) {
      const closed = TreeView.lineage(end).filter((node) => !node.open);
      const added = closed.reduce((sum, node) => sum + node.children.length, 0);
      if (end !== ends[0] && rows + added > TreeView.FIRST_ROWS) break;
      for (const node of closed) node.open = true;
      rows += added;
    }
  }

  /** From the root down to `node` itself. */
  static lineage(node) {
    const nodes = [];
    for (; node; node = node.parent) nodes.unshift(node);
    return nodes;
  }

  /** The nodes that lead to a path, and those of its sub-tree. */
  nodesOf(path) {
    const below = (node) => node.children.flatMap((child) => [child, ...below(child)]);
    const end = this.ends.get(path);
    return [...TreeView.lineage(end), ...below(end)];
  }

  termsOf(path) {
    return this.nodesOf(path).flatMap(TreeView.terms);
  }

  static terms(node) {
    return node.element.dataset.find.split("|");
  }

  /** A match that the node's line does not show is written after it, at `x`. */
  static mark(node, term, x) {
    const { element } = node;
    element.querySelector(".match")?.remove();
    element.classList.toggle("found", Boolean(term));
    const answer = element.querySelector(".answer");
    if (!term || !answer || plain(element.textContent).includes(plain(term))) return;
    const match = answer.cloneNode(false);
    match.setAttribute("class", "match");
    match.setAttribute("x", x);
    match.removeAttribute("textLength");
    const isLong = term.length > TreeView.MATCH_LETTERS;
    match.textContent = `has ${isLong ? `${term.slice(0, TreeView.MATCH_LETTERS - 9)}…${term.slice(-8)}` : term}`;
    element.append(match);
  }

  foldAll(folded) {
    for (const node of this.nodes) node.open = !folded || !node.parent;
    this.draw();
  }

  zoomTo(zoom) {
    this.zoom = Math.min(3, Math.max(0.25, zoom));
    this.draw();
  }

  /** Show only the nodes that match, the way to them, and what the reader unfolds below them. */
  find(query) {
    const wasSearching = this.found !== null;
    this.found = query.trim() ? search(this.nodes, TreeView.terms, query) : null;
    this.status.parentElement.classList.toggle("filtering", Boolean(this.found));
    for (const node of this.nodes) {
      if (!wasSearching) node.openBeforeSearch = node.open;
      node.open = this.found ? false : node.openBeforeSearch;
      TreeView.mark(node, this.found?.get(node), this.width + 6);
      node.wanted = false;
    }
    for (const match of this.found?.keys() ?? []) {
      for (let node = match; node && !node.wanted; node = node.parent) node.wanted = true;
    }
    for (const node of this.nodes) if (node.wanted && node.parent) node.parent.open = true;
    this.draw();
  }

  isShown(node) {
    const { parent } = node;
    if (!parent) return true;
    if (parent.line === null || !parent.open) return false;
    return !this.found || node.wanted || !parent.children.some((child) => child.wanted);
  }

  draw() {
    this.shown = [];
    // Hidden rows leave the document, as browsers lay out SVG even where it is not displayed.
    let previous = this.titles;
    for (const node of this.nodes) {
      node.line = this.isShown(node) ? this.shown.push(node) : null;
      if (node.line === null) node.element.remove();
      else if (!node.element.parentNode) previous.after(node.element);
      if (node.line !== null) previous = node.element;
    }
    for (const node of this.shown) this.place(node);
    const height = this.rowHeight * (this.shown.length + 1) + 4;
    const width = this.width + (this.svg.querySelector(".match") ? TreeView.MATCH_WIDTH : 0);
    this.svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.svg.setAttribute("width", this.width * this.zoom);
    this.svg.setAttribute("height", (height * this.zoom * this.width) / width);
    if (!this.status) return;
    if (!this.current || this.current.line === null) this.makeCurrent(this.nodes[0]);
    this.status.textContent = this.found
      ? `${spell(this.found.size)} ${this.found.size === 1 ? "match" : "matches"} for “${this.input.value.trim()}”`
      : `${spell(this.shown.length)} of ${spell(this.nodes.length)} nodes`;
  }

  place(node) {
    const { element, parent, line } = node;
    element.setAttribute("transform", `translate(0 ${this.rowHeight * line})`);
    if (node.children.length) element.setAttribute("aria-expanded", node.open);
    if (parent) {
      // An edge starts under its parent's box; only that start moves.
      const edge = element.querySelector(".edge");
      const top = this.rowHeight * (parent.line - line + 1) - 3;
      edge.setAttribute("d", edge.getAttribute("d").replace(/,\S+/, `,${top}`));
    }
  }

  makeCurrent(node) {
    this.current?.element.removeAttribute("tabindex");
    this.current = node;
    node.element.setAttribute("tabindex", "0");
  }

  moveTo(node) {
    if (!node) return;
    this.makeCurrent(node);
    node.element.focus();
  }

  setOpen(node, open) {
    node.open = open;
    this.draw();
  }

  onClick(event) {
    const node = this.nodeOf.get(event.target.closest(".node"));
    if (!node) return;
    this.makeCurrent(node);
    node.element.focus({ preventScroll: true });
    if (event.target.closest("a")) return;
    if (node.children.length) this.setOpen(node, !node.open);
    else this.openPathOf(node);
  }

  openPathOf(node) {
    while (node && !("path" in node.element.dataset)) node = node.parent;
    if (node) this.openPath(node.element.dataset.path);
    return Boolean(node);
  }

  onKey(event) {
    const node = this.current;
    const isOpen = node.open && node.children.length > 0;
    const actions = {
      ArrowDown: () => this.moveTo(this.shown[node.line]),
      ArrowUp: () => this.moveTo(this.shown[node.line - 2]),
      ArrowRight: () => (isOpen ? this.moveTo(this.shown[node.line]) : this.setOpen(node, true)),
      ArrowLeft: () => (isOpen ? this.setOpen(node, false) : this.moveTo(node.parent)),
      Home: () => this.moveTo(this.shown[0]),
      End: () => this.moveTo(this.shown.at(-1)),
      Enter: () => this.openPathOf(node) || this.setOpen(node, !node.open),
      " ": () => this.setOpen(node, !node.open),
    };
    if (!actions[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** A still drawing of one path: the way to it, and its sub-tree. */
  drawAlone(path) {
    const svg = this.svg.cloneNode(false);
    svg.setAttribute("role", "img");
    svg.setAttribute("aria-label", `Path ${path} alone.`);
    svg.append(this.titles.cloneNode(true));
    for (const { element } of this.nodesOf(path)) {
      const copy = svg.appendChild(element.cloneNode(true));
      TreeView.mark({ element: copy });
      copy.querySelector("a")?.removeAttribute("href");
      for (const name of ["tabindex", "role", "aria-level"]) copy.removeAttribute(name);
    }
    const still = new TreeView(svg);
    still.draw();
    for (const { element } of still.nodes) element.removeAttribute("aria-expanded");
    return svg;
  }
}
