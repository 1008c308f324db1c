// The message boxes. Each has a key, so that it can be replaced or removed, and none hides another.

import { cloneTemplate, getElement, keepFocus, setText } from "./dom.js";

const boxes = new Map();

// An empty `text` removes the box. `button` is a label and a callback.
export function setNotice(key, text, button) {
  if (!text) {
    keepFocus(getElement("notices"), () => boxes.get(key)?.remove());
    return boxes.delete(key);
  }
  if (!boxes.has(key)) boxes.set(key, getElement("notices").appendChild(cloneTemplate("notice")));
  const [textElement, buttonElement] = boxes.get(key).children;
  setText(textElement, text);
  setText(buttonElement, button?.label ?? "");
  Object.assign(buttonElement, { hidden: !button, onclick: button?.onClick });
}

// Shows one box for each of `texts`, and removes the other boxes of `group`. `onDismiss` receives a text.
export function setNoticeGroup(group, texts, onDismiss) {
  const keys = texts.map((text) => `${group}:${text}`);
  for (const key of boxes.keys()) if (key.startsWith(`${group}:`) && !keys.includes(key)) setNotice(key, "");
  texts.forEach((text, index) => setNotice(keys[index], text, onDismiss && { label: "OK", onClick: () => onDismiss(text) }));
}

// It stays until it is dismissed, or until the next command or upload.
export function showError(text) {
  setNotice("error", text, { label: "OK", onClick: () => setNotice("error", "") });
}

// `segmenter` is null unless a setting waits for the person segmentation model.
export function showSegmenter(segmenter) {
  keepFocus(getElement("notices"), () => (getElement("segmenter").hidden = !segmenter));
  if (!segmenter) return;
  const text = segmenter.error
    ? `The person segmentation model could not be downloaded (${segmenter.error}).`
    : "Downloading the person segmentation model (249 KB)…";
  setText(getElement("segmenter-text"), text);
  getElement("segmenter-link").href = segmenter.url;
  setText(getElement("segmenter-link"), segmenter.url);
}
