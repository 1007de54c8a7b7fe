const table = document.getElementById("leads");
const headings = [...table.tHead.rows[0].cells];
const words = new Intl.Collator(undefined, { numeric: true });
headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const way = heading.ariaSort === "ascending" ? -1 : 1;
  headings.forEach(other => other.removeAttribute("aria-sort"));
  heading.ariaSort = way > 0 ? "ascending" : "descending";
  const compare = (a, b) => {
    if (a.dataset.value === undefined) return way * words.compare(a.textContent, b.textContent);
    const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
    // A figure that is missing comes last either way.
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : way * (x - y);
  };
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
}));
