// Without this script the page is whole, unfolded and still; a link shows a path through :target.
document.documentElement.classList.add("scripted");

document.addEventListener("DOMContentLoaded", () => {
  const section = document.getElementById("tree");
  const tree = section && new TreeView(section.querySelector(".drawing svg"));

  function addSubtree(dialog) {
    const { path } = dialog.dataset;
    if (dialog.querySelector(".alone")) return;
    const figure = document.createElement("figure");
    figure.className = "scroll alone";
    figure.append(tree.drawAlone(path));
    dialog.append(figure);
  }

  // A modal dialog would be printed over the first page, so a copy is printed at the end.
  function copyForPrint(dialog) {
    const copy = document.getElementById("open-path");
    copy.replaceChildren(...[...(dialog?.children ?? [])].map((part) => part.cloneNode(true)));
  }

  /** Show what an id names, and no other path. */
  function show(id) {
    const target = document.getElementById(id);
    for (const dialog of document.querySelectorAll("dialog[open]")) {
      if (dialog !== target) dialog.close();
    }
    if (target?.matches("dialog")) {
      addSubtree(target);
      copyForPrint(target);
      if (!target.open) target.showModal();
      return;
    }
    target?.setAttribute("tabindex", "-1");
    target?.focus({ preventScroll: true });
    target?.scrollIntoView();
  }

  // A notebook's frame has no address of its own, and may not change the notebook's.
  function setAddress(id) {
    if (location.protocol === "about:" || location.hash.slice(1) === id) return;
    history.pushState(null, "", id ? `#${id}` : location.href.split("#")[0]);
  }

  function go(id) {
    setAddress(id);
    show(id);
  }

  function onClose({ target: dialog }) {
    if (!dialog.open && location.hash === `#${dialog.id}`) setAddress("");
    if (!document.querySelector("dialog[open]")) copyForPrint(null);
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
  addEventListener("hashchange", () => show(location.hash.slice(1)));
  for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", onClose);

  tree?.enliven(section, (path) => go(`path-${path}`));
  document.querySelectorAll("dialog.printed").forEach(addSubtree);
  for (const container of document.querySelectorAll(".sortable")) new TableView(container, tree);
  document.querySelectorAll(":not(.sortable) > .scroll tbody tr").forEach(TableView.label);
  document.documentElement.classList.add("ready");
  if (location.hash) show(location.hash.slice(1));
});
