"use strict";

const FINAL_STATUSES = new Set([400, 413, 422]); // sending the same request again cannot help

const viewer = new Viewer(getElement("viewer"));
let files = [];
let abortController;

function openFiles(fileList) {
  if (!fileList.length) return;
  files = [...fileList];
  const select = getElement("file-select");
  select.replaceChildren(...files.map((file) => new Option(file.name)));
  select.labels[0].textContent = `${files.length} files. Show`;
  getElement("file-controls").hidden = files.length === 1;
  openSelectedFile();
}

function openSelectedFile() {
  getElement("page-controls").hidden = true;
  labelPage(1);
}

async function labelPage(page) {
  const file = files[getElement("file-select").selectedIndex];
  abortController?.abort();
  const { signal } = (abortController = new AbortController());
  const retry = () => labelPage(page);
  updatePageControls(page);
  showStatus(`Labeling ${file.name}…`);
  try {
    const response = await fetch(`v1/label?preview=true&page=${page}`, {
      method: "POST",
      body: file,
      headers: getAuthorizationHeaders(),
      signal,
    });
    if (response.status === 401) return askForToken(retry);
    getElement("token-form").hidden = true;
    if (response.ok) return showResult(file, await response.json());
    // A proxy's error response is not JSON.
    const { error = `the server is unavailable (HTTP ${response.status})` } = await response.json().catch(() => ({}));
    if (!signal.aborted) showError(`${file.name}: ${error}`, FINAL_STATUSES.has(response.status) ? null : retry);
  } catch {
    if (!signal.aborted) showError(`${file.name} could not be sent: the server is unreachable, or the file is unreadable`, retry);
  }
}

/** Send the token as UTF-8, as curl does. `fetch` takes one character for each header byte. */
function getAuthorizationHeaders() {
  const bytes = new TextEncoder().encode(getElement("token").value.trim());
  return bytes.length ? { Authorization: `Bearer ${String.fromCharCode(...bytes)}` } : {};
}

function askForToken(retry) {
  const input = getElement("token");
  showError(input.value ? "The server did not accept that token." : "");
  input.form.hidden = false;
  input.form.onsubmit = (event) => {
    event.preventDefault();
    retry();
  };
  input.focus();
  input.select();
}

/** Show `text` in place of the previous result or error. */
function showStatus(text) {
  getElement("status").textContent = text;
  getElement("status").className = "";
  for (const id of ["retry", "downloads", "viewer"]) getElement(id).hidden = true;
}

function showError(text, retry = null) {
  showStatus(text);
  getElement("status").className = "error";
  Object.assign(getElement("retry"), { hidden: !retry, onclick: retry }).focus();
}

function showResult(file, { preview, page_count: pageCount, ...result }) {
  showStatus(`${file.name}: ${formatCount(result.regions.length, "region")}`);
  for (const id of ["downloads", "viewer"]) getElement(id).hidden = false;
  viewer.showImage({ ...result, url: preview });
  if (!document.activeElement.closest("#page-controls, #file-controls")) viewer.focus();

  getElement("page-controls").hidden = pageCount === 1;
  getElement("page-number").max = pageCount;
  getElement("page-count").textContent = `of ${formatNumber(pageCount)}`;
  updatePageControls(result.page);

  const stem = file.name.replace(/\.[^.]*$/, "") + (pageCount > 1 ? `-page${result.page}` : "");
  getElement("save-json").onclick = () => saveFile(`${stem}.json`, new Blob([JSON.stringify(result)], { type: "application/json" }));
  getElement("save-image").onclick = async () => saveFile(`${stem}-regions.png`, await viewer.renderOverlay());
}

function updatePageControls(page) {
  const input = getElement("page-number");
  input.value = page;
  setAction(getElement("previous-page"), page > 1 ? () => labelPage(page - 1) : null);
  setAction(getElement("next-page"), page < Number(input.max) ? () => labelPage(page + 1) : null);
}

getElement("file-input").onchange = ({ target }) => {
  openFiles(target.files);
  target.value = ""; // or choosing the same file again would fire no event
};
getElement("file-select").onchange = openSelectedFile;
getElement("page-number").onchange = ({ target }) => target.reportValidity() && labelPage(target.valueAsNumber);
document.onpaste = (event) => openFiles(event.clipboardData.files);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  openFiles(event.dataTransfer.files);
};
