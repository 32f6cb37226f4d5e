// The URL's fragment holds the whole view: `filter`, `search`, `page`, `image` and `region`.
"use strict";

const PAGE_SIZE = 24;
const LIST_BLOCK_SIZE = 200; // browsers skip the layout of off-screen blocks
const SEARCH_DELAY_MS = 100;

const viewer = new Viewer(getElement("viewer"), (region) => navigate({ region }, { replace: true }));
const filters = new Map();
let rows = []; // by row index
let sortedRows = []; // those with an image first, and then by URI and page
let matches = [];
let renderedView = {};

/** Resolve to the content of data/NAME.js, which calls `receiveData`. */
function loadData(name) {
  return new Promise((resolve, reject) => {
    const onerror = () => {
      showNotice(`The report is incomplete: data/${name}.js is missing.`);
      reject();
    };
    document.head.append(Object.assign(createElement("script", { src: `data/${name}.js`, onerror }), { resolve }));
  });
}

function receiveData(json) {
  document.currentScript.resolve(JSON.parse(json));
  document.currentScript.remove();
}

function showNotice(...children) {
  getElement("notice").replaceChildren(...children);
  getElement("notice").hidden = false;
}

// The view in the URL

const readView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function buildHref(changes) {
  const entries = Object.entries({ ...readView(), ...changes });
  return `#${new URLSearchParams(entries.filter(([, value]) => value !== null && value !== ""))}`;
}

function navigate(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", buildHref(changes));
  renderView();
}

function renderView() {
  const { filter = "", search = "", page = "1", image, region } = readView();
  const previous = renderedView;
  renderedView = { filter, search, page, image };
  const hasNewMatches = filter !== previous.filter || search !== previous.search;
  if (hasNewMatches) findMatches(filters.has(filter) ? filter : "", search);
  if (hasNewMatches || page !== previous.page) renderGallery(Number.parseInt(page) || 1);
  if (image !== previous.image) renderDialog(rows[image], image && Number(region));
}

/** A link to an image. Its URL is rebuilt when it is used, since the view may have changed. */
function createImageLink(changes, ...children) {
  const update = ({ currentTarget }) => (currentTarget.href = buildHref(changes));
  return createElement("a", { class: "card", href: buildHref(changes), onclick: update, onpointerdown: update }, ...children);
}

// The gallery

/** Make equivalent spellings equal, such as the decomposed accents of macOS file names. */
const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

function findMatches(filter, search) {
  getElement("filter").value = filter;
  getElement("search").value = search;
  const { test } = filters.get(filter);
  const words = normalizeText(search).split(/\s+/).filter(Boolean);
  const getSearchText = (row) => (row.searchText ??= normalizeText(`${row.uri}\n${row.text}`));
  matches = sortedRows.filter((row) => test(row) && words.every((word) => getSearchText(row).includes(word)));
}

function renderGallery(requestedPage) {
  const pageCount = Math.ceil(matches.length / PAGE_SIZE);
  const page = Math.max(Math.min(requestedPage, pageCount), 1);
  const start = (page - 1) * PAGE_SIZE;
  const pageRows = matches.slice(start, start + PAGE_SIZE);
  getElement("cards").replaceChildren(...pageRows.map(createCard));
  setAction(getElement("previous-page"), page > 1 ? () => navigate({ page: page - 1 }) : null);
  setAction(getElement("next-page"), page < pageCount ? () => navigate({ page: page + 1 }) : null);
  setAction(getElement("download"), matches.length ? downloadMatches : null);

  const imageCount = matches.reduce((count, row) => count + row.hasImage, 0);
  const range = [start + 1, start + pageRows.length].map(formatNumber).join("–");
  const note = imageCount < matches.length ? `, ${formatNumber(imageCount)} with an image` : "";
  getElement("position").textContent = matches.length ? `${range} of ${formatNumber(matches.length)}${note}` : "No matches";
}

function createCard(row) {
  const thumbnail = createElement("div", { class: "thumbnail" });
  if (!row.hasImage) {
    if (row.error) thumbnail.append(`Failed: ${row.error}`);
    else if (row.unavailableReason) thumbnail.append(`Image unavailable: ${row.unavailableReason}`);
    else thumbnail.append(`Not in the image sample (${row.scripts.join(", ") || "no text"})`);
    return createElement("div", { class: "card" }, thumbnail, ...createCaption(row));
  }
  const { script } = filters.get(getElement("filter").value);
  loadData(`image-${row.index}`).then((image) => {
    const regions = image.regions.filter((region) => !script || region.script === script);
    thumbnail.append(createOverlay({ ...image, regions }));
  });
  return createImageLink({ image: row.index, region: null }, thumbnail, ...createCaption(row));
}

/** The file name and page, above the rest of the URI. Nothing is truncated. */
function createCaption({ uri, page, isMultipage }) {
  const nameStart = uri.lastIndexOf("/") + 1;
  return [
    createElement("div", { class: "name" }, uri.slice(nameStart) + (isMultipage ? `, page ${page}` : "")),
    createElement("div", { class: "muted" }, uri.slice(0, nameStart)),
  ];
}

function downloadMatches() {
  // The apostrophe stops a spreadsheet from evaluating a cell as a formula.
  const quoteCell = (value) => `"${`${value}`.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const records = matches
    .toSorted(compareRows)
    .map(({ uri, page, scripts, text, error }) => [uri, page, scripts.join(" "), text, error ?? ""].map(quoteCell));
  const lines = ["\ufeffuri,page,scripts,text,error", ...records].map((record) => `${record}\r\n`);
  saveFile("matches.csv", new Blob(lines, { type: "text/csv" }));
}

// The viewer

async function renderDialog(row, regionIndex) {
  const dialog = getElement("dialog");
  if (!(row?.hasImage || row?.hasCrop)) return dialog.close();
  const image = await loadData(`image-${row.index}`);
  if (renderedView.image !== `${row.index}`) return; // the user has moved on
  getElement("uri").textContent = row.uri;
  getElement("page").textContent = row.page;
  getElement("copy").textContent = "Copy URI";
  const position = matches.indexOf(row);
  for (const [id, step] of [["previous-image", -1], ["next-image", 1]]) {
    const neighbor = row.hasImage && position >= 0 && matches[position + step];
    const page = Math.floor((position + step) / PAGE_SIZE) + 1;
    const open = () => navigate({ image: neighbor.index, region: null, page }, { replace: true });
    setAction(getElement(id), neighbor?.hasImage ? open : null);
  }
  if (!dialog.open) {
    dialog.showModal();
    viewer.focus();
  }
  viewer.showImage(image);
  viewer.selectRegion(regionIndex);
}

/** `execCommand` also works over plain HTTP, where `navigator.clipboard` is undefined. */
function copyUri({ target }) {
  getSelection().selectAllChildren(getElement("uri"));
  if (document.execCommand("copy")) target.textContent = "Copied";
}

// The sections that do not depend on the view

function createScriptRow({ name, regionCount, imageCount, histograms }) {
  const createCell = (content) => createElement("td", { "data-script": name }, content);
  const counts = [regionCount, imageCount].map((count) => createElement("td", {}, formatNumber(count)));
  return createElement("tr", {}, createCell(name), ...counts, ...histograms.map(createHistogram).map(createCell));
}

function createHistogram(counts) {
  const bars = counts.map((count, bin) =>
    createElement("span", {
      style: `height: ${count && Math.max(3, (100 * count) / Math.max(...counts))}%`,
      title: `${formatCount(count, "region")} from ${(bin / counts.length).toFixed(2)}`,
    }),
  );
  return createElement("div", { class: "histogram" }, ...bars);
}

function createCropCard({ url, rowIndex, regionIndex, region: { script, score, script_score: scriptScore } }) {
  return createImageLink(
    { image: rowIndex, region: regionIndex },
    createElement("img", { src: url, alt: "" }),
    createElement("div", { "data-script": script }, `${script} ${score.toFixed(2)} × ${scriptScore.toFixed(2)}`),
    createCaption(rows[rowIndex])[0],
  );
}

/** Return a collapsible list of rows for each cause, most frequent first. */
function createCauseGroups(failedRows, getMessage) {
  const groups = [...Map.groupBy(failedRows, (row) => row.cause)].sort(([, a], [, b]) => b.length - a.length);
  return groups.map(([cause, members]) => {
    const isUniform = members.every((row) => getMessage(row) === getMessage(members[0]));
    const createItem = (row) =>
      createElement("li", {}, `${row.uri}, page ${row.page}`, createElement("div", { class: "muted" }, isUniform ? "" : getMessage(row)));
    const summary = createElement("summary", {}, `${formatNumber(members.length)} × ${isUniform ? getMessage(members[0]) : cause}`);
    const details = createElement("details", {}, summary);
    details.ontoggle = () => {
      details.ontoggle = null;
      for (let start = 0; start < members.length; start += LIST_BLOCK_SIZE) {
        details.append(createElement("ul", {}, ...members.slice(start, start + LIST_BLOCK_SIZE).map(createItem)));
      }
    };
    details.open = failedRows.length <= 10;
    return details;
  });
}

function fillSection(id, children, emptyText) {
  for (const child of children.length ? children : [emptyText]) getElement(id).append(child);
}

function renderSections({ scripts, crops, unavailable }) {
  const unavailableRows = unavailable.map(([index]) => rows[index]);
  const failureGroups = createCauseGroups(sortedRows.filter((row) => row.error), (row) => row.error);
  fillSection("failure-groups", failureGroups, "Every file was labeled.");
  fillSection("crops", crops.map(createCropCard), scripts.length ? "Their images are unavailable." : "No text was found.");
  if (!unavailable.length) return;
  getElement("unavailable").append(...createCauseGroups(unavailableRows, (row) => row.unavailableReason));
  getElement("unavailable").hidden = false;
  showNotice(
    `${formatCount(unavailable.length, "image")} could not be shown: moved, unreadable or changed since labeling. `,
    "Restore the files, or label them again, and make a new report. ",
    createElement("a", { href: "#failures", onclick: focusSection }, "See which"),
  );
}

/** Following the link would replace the view in the URL. */
function focusSection(event) {
  event.preventDefault();
  const section = getElement(event.target.hash.slice(1));
  section.scrollIntoView();
  section.focus({ preventScroll: true });
}

// Start-up

const compareRows = (a, b) => (a.uri === b.uri ? a.page - b.page : a.uri < b.uri ? -1 : 1);

async function loadRows({ indexFileCount, galleryRows, crops, unavailable }) {
  const files = await Promise.all(Array.from({ length: indexFileCount }, (_, index) => loadData(`index-${index}`)));
  rows = files.flat().map(([uri, page, scripts, text, error, cause], index) => (
    { index, uri, page, scripts, text, error, cause, hasImage: false, isMultipage: false, searchText: null }
  ));
  const multipageUris = new Set(rows.filter((row) => row.page > 1).map((row) => row.uri));
  for (const row of rows) row.isMultipage = multipageUris.has(row.uri);
  for (const index of galleryRows) rows[index].hasImage = true;
  for (const { rowIndex } of crops) rows[rowIndex].hasCrop = true;
  for (const [index, unavailableReason, cause] of unavailable) Object.assign(rows[index], { hasImage: false, unavailableReason, cause });
  sortedRows = rows.toSorted((a, b) => b.hasImage - a.hasImage || compareRows(a, b));
}

function bindControls(scripts) {
  filters.set("", { label: "all images", test: () => true });
  for (const { name } of scripts) filters.set(`script-${name}`, { label: name, script: name, test: (row) => row.scripts.includes(name) });
  filters.set("no-text", { label: "images without text", test: (row) => !row.error && !row.scripts.length });
  filters.set("failed", { label: "failures", test: (row) => row.error });
  getElement("filter").append(...[...filters].map(([value, { label }]) => new Option(label, value)));
  getElement("filter").onchange = ({ target }) => navigate({ filter: target.value, page: null });

  let searchTimer;
  getElement("search").oninput = ({ target }) => {
    clearTimeout(searchTimer);
    const search = () => navigate({ search: target.value, page: null }, { replace: Boolean(renderedView.search) });
    searchTimer = setTimeout(search, SEARCH_DELAY_MS);
  };
  getElement("copy").onclick = copyUri;
  getElement("close").onclick = () => getElement("dialog").close();
  getElement("dialog").onclose = ({ target }) => !target.open && renderedView.image && navigate({ image: null, region: null });
  for (const link of document.querySelectorAll("nav a")) link.onclick = focusSection;
  window.onhashchange = renderView;
}

async function startReport() {
  const summary = await loadData("summary");
  const { labeledCount, withTextCount, failedCount, scripts } = summary;
  getElement("totals").textContent =
    `${formatCount(labeledCount, "image")} labeled, ${formatNumber(withTextCount)} with text; ${formatNumber(failedCount)} failed`;
  getElement("script-rows").append(...scripts.map(createScriptRow));
  await loadRows(summary);
  renderSections(summary);
  bindControls(scripts);
  renderView();
}

startReport();
