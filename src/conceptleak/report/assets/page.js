// Without this script the page is whole, unfolded and still; a link shows a path through :target.
document.documentElement.classList.add("scripted");

document.addEventListener("DOMContentLoaded", () => {
  const section = document.getElementById("tree");
  const tree = section && new TreeView(section.querySelector(".drawing svg"));

  function addSubtree(dialog) {
    const { path } = dialog.dataset;
    const addsToView = tree.hasSubtree(path) || dialog.matches(".brief");
    if (!addsToView || dialog.querySelector(".alone")) return;
    const figure = document.createElement("figure");
    figure.className = "scroll alone";
    figure.append(tree.drawAlone(path));
    dialog.append(figure);
  }

  function openPath(path) {
    const dialog = document.getElementById(`path-${path}`);
    addSubtree(dialog);
    if (!dialog.open) dialog.showModal();
  }

  function go(id) {
    const target = document.getElementById(id);
    if (target?.matches("dialog")) return openPath(target.dataset.path);
    target?.setAttribute("tabindex", "-1");
    target?.focus({ preventScroll: true });
    target?.scrollIntoView();
  }

  function isOnBackdrop({ target, clientX: x, clientY: y }) {
    if (!target.matches("dialog")) return false;
    const box = target.getBoundingClientRect();
    return x < box.left || x > box.right || y < box.top || y > box.bottom;
  }

  // Links are followed by hand: in a notebook's frame, "#tree" would load the notebook's address.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const row = event.target.closest("tr[data-path]");
    if (link) event.preventDefault();
    if (link?.matches(".close") || isOnBackdrop(event)) event.target.closest("dialog").close();
    else if (link) go(link.getAttribute("href").slice(1));
    else if (row && getSelection().isCollapsed) row.querySelector("a").click();
  });
  addEventListener("hashchange", () => go(location.hash.slice(1)));

  tree?.enliven(section, openPath);
  document.querySelectorAll("dialog.printed").forEach(addSubtree);
  for (const container of document.querySelectorAll(".sortable")) new TableView(container, tree);
  document.documentElement.classList.add("ready");
  if (location.hash) go(location.hash.slice(1));
});
