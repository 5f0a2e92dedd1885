// The address says what is shown: nothing for the overview, or #RUN/ATTEMPT/TAB.

const ROWS_AT_FIRST = 15;
const byId = (id) => document.getElementById(id);
const view = { run: null, texts: [], tab: "Analysis", overviewScroll: 0 };

function setUpTable() {
  const body = byId("runs").tBodies[0];
  const filter = byId("filter");
  const more = byId("more");
  let showsAll = false;

  function showRows() {
    const wanted = filter.value.toLowerCase().split(/\s+/);
    let matches = 0;
    for (const row of body.rows) {
      const text = row.textContent.toLowerCase();
      const isMatch = wanted.every((word) => text.includes(word));
      row.hidden = !isMatch || (++matches > ROWS_AT_FIRST && !showsAll);
    }
    more.hidden = matches > 0 && matches <= ROWS_AT_FIRST;
    more.disabled = !matches;
    more.textContent = !matches ? "No run matches" : showsAll ? "Show fewer" : `Show all ${matches}`;
  }

  function sortBy(button) {
    const header = button.parentElement;
    const isFigure = header.classList.contains("figure");
    const descending = header.ariaSort ? header.ariaSort === "ascending" : isFigure;
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = isFigure ? (a, b) => a - b : collator.compare;
    const key = (row) => row.dataset[button.dataset.sort];
    for (const each of header.parentElement.cells) each.ariaSort = null;
    header.ariaSort = descending ? "descending" : "ascending";
    body.append(...[...body.rows].sort((a, b) => compare(key(a), key(b)) * (descending ? -1 : 1)));
    showRows();
  }

  for (const button of document.querySelectorAll("[data-sort]")) {
    button.addEventListener("click", () => sortBy(button));
  }
  more.addEventListener("click", () => {
    showsAll = !showsAll;
    showRows();
    if (!showsAll) more.scrollIntoView({ block: "nearest" });
  });
  filter.addEventListener("input", showRows);
  filter.hidden = body.rows.length <= ROWS_AT_FIRST;
  showRows();
}

async function unpack(pack) {
  const bytes = Uint8Array.from(atob(pack.textContent), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return JSON.parse(await new Response(stream).text());
}

function showAttempt(wanted, tab) {
  const section = byId("run").querySelector(".attempts");
  const templates = [...section.querySelectorAll("template")];
  const find = (name) => templates.find((each) => each.dataset.attempt === name);
  const template = find(wanted) ?? find(section.dataset.first);
  const attempt = template.dataset.attempt;
  const content = template.content.cloneNode(true);
  const panes = [...content.querySelectorAll("[data-tab]")];
  view.tab = tab ?? view.tab;
  const pane = panes.find((each) => each.dataset.tab === view.tab) ?? panes[0];

  const tabs = element("div", "tabs");
  for (const each of panes) {
    const link = element("a", "", each.dataset.tab);
    link.href = `#${view.run}/${attempt}/${each.dataset.tab}`;
    link.ariaCurrent = each === pane ? "true" : null;
    tabs.append(link);
  }
  for (const node of pane.querySelectorAll("[data-text]")) fill(node, view.texts[node.dataset.text]);
  section.querySelector("article").replaceChildren(content.querySelector("h2"), tabs, pane);
  for (const link of byId("run").querySelectorAll("a[data-attempt]")) {
    link.ariaCurrent = link.dataset.attempt === attempt ? "true" : null;
  }
}

async function follow() {
  const address = location.hash;
  const [run, attempt, tab] = address.slice(1).split("/");
  const pack = byId(`pack-${run}`);
  const isAnother = view.run !== (pack && run);
  if (pack && isAnother) {
    const { html, texts } = await unpack(pack);
    if (address !== location.hash) return;
    if (!view.run) view.overviewScroll = scrollY;
    // The markup is the report's own, with all other text escaped when it was written.
    byId("run").innerHTML = html;
    view.texts = texts;
  }
  view.run = pack && run;
  byId("overview").hidden = Boolean(pack);
  byId("run").hidden = !pack;
  if (pack) showAttempt(attempt, tab);
  if (isAnother) scrollTo(0, pack ? 0 : view.overviewScroll);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", follow);
// The packs come after this script, so that the overview works while they load.
addEventListener("DOMContentLoaded", follow);
setUpTable();
