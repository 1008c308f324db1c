// Sending files that are chosen, dropped or pasted: to `styles` to add a style, to `source` to open one, and to
// `segmenter` to supply the person segmentation model.

import { getElement } from "./dom.js";
import { setNotice, showError } from "./notices.js";

const SUFFIX_ROUTES = new Map([["brush", "styles"], ["tflite", "segmenter"]]);

export function bindUploads() {
  for (const [id, route] of [["add", "styles"], ["open", "source"], ["segmenter-file", "segmenter"]]) {
    const input = getElement(id);
    input.onchange = () => {
      uploadFiles(input.files, () => route);
      input.value = "";
    };
  }
  addEventListener("paste", ({ clipboardData }) => uploadFiles(clipboardData.files, chooseRouteByType));
  addEventListener("dragover", (event) => {
    event.preventDefault();
    if (event.dataTransfer.types.includes("Files")) document.body.dataset.dropZone = findDropZone(event)?.id ?? "";
  });
  addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || delete document.body.dataset.dropZone);
  addEventListener("drop", (event) => {
    event.preventDefault();
    delete document.body.dataset.dropZone;
    const { files } = event.dataTransfer;
    if (!files.length) return showError("That is a link. Save or copy the file itself, then add it.");
    const zoneRoute = { stage: "source", library: "styles" }[findDropZone(event)?.id];
    uploadFiles(files, (file) => findRouteBySuffix(file) ?? zoneRoute ?? chooseRouteByType(file));
  });
}

const findDropZone = ({ target }) => target.closest?.("[data-drop-hint]");
const findRouteBySuffix = ({ name }) => SUFFIX_ROUTES.get(name.toLowerCase().split(".").at(-1));
const chooseRouteByType = (file) => findRouteBySuffix(file) ?? (file.type.startsWith("image/") ? "styles" : "source");

async function uploadFiles(fileList, chooseRoute) {
  if (getElement("controls").disabled) return;
  const files = [...fileList];
  if (files.filter((file) => chooseRoute(file) === "source").length > 1) {
    return showError("The studio opens one file at a time. For several, use “brushcam video” or “brushcam image”.");
  }
  setNotice("error", "");
  for (const file of files) {
    setNotice("upload", `Opening ${file.name}…`);
    try {
      const url = `${chooseRoute(file)}?${new URLSearchParams({ name: file.name })}`;
      const response = await fetch(url, { method: "POST", body: file });
      if (!response.ok) showError(await response.text());
    } catch {
      showError(`${file.name} could not be uploaded.`);
    }
  }
  setNotice("upload", "");
}
