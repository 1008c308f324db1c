// The one message box. Each kind of message has a slot, and the first that is not empty is shown.

import { getElement, setText } from "./dom.js";

const ERROR_DURATION_MS = 8000;
const notices = { connection: "", error: "", upload: "", camera: "", fallback: "", controller: "" };
let errorTimer;

export function setNotice(kind, text) {
  notices[kind] = text ?? "";
  const [visibleKind, visibleText = ""] = Object.entries(notices).find(([, message]) => message) ?? [];
  setText(getElement("notice-text"), visibleText);
  getElement("notice").dataset.kind = visibleKind ?? "";
  getElement("retry").hidden = visibleKind !== "camera";
  getElement("dismiss").hidden = visibleKind !== "fallback";
}

export function showError(text) {
  setNotice("error", text);
  clearTimeout(errorTimer);
  errorTimer = setTimeout(setNotice, ERROR_DURATION_MS, "error", "");
}
