// The control page. The server owns the state; this displays it and sends commands.

import { Camera } from "./camera.js";
import { getElement, setText, skipRepeats } from "./dom.js";
import { setNotice, setNoticeGroup, showError, showSegmenter } from "./notices.js";
import { PresetPanel } from "./preset-panel.js";
import { SettingsPanel } from "./settings-panel.js";
import { connectStream } from "./stream.js";
import { StyleDialog } from "./style-dialog.js";
import { StyleGrid } from "./style-grid.js";
import { Toolbar } from "./toolbar.js";
import { bindUploads } from "./uploads.js";

const THUMBNAIL_REFRESH_DELAY_MS = 700;
const canvas = getElement("preview");

let state = null;
let frameCount = 0;
let latencies = [];
let measurementStartTime = performance.now();
let thumbnailTimer;
const replyCallbacks = []; // of the commands that the server has not answered, in order

const sendMessage = connectStream(canvas, {
  onOpen() {
    setNotice("connection", "");
    updateDivider();
  },
  onClose() {
    getElement("controls").disabled = true;
    styleDialog.close();
    camera.stopCapture();
    setNoticeGroup("message", []);
    showSegmenter(null);
    setNotice("connection", "The studio has stopped. Run “brushcam studio” again, and this page will reconnect.");
    for (const callback of replyCallbacks.splice(0)) callback({ error: "The studio has stopped." });
    if (state) showControls();
  },
  onFrame() {
    frameCount++;
    document.documentElement.style.setProperty("--aspect-ratio", canvas.width / canvas.height);
  },
  onMessage(message) {
    if (message.received) camera.acknowledgeFrame();
    if (message.latency) latencies.push(message.latency);
    if (message.view) getElement("view").href = `/${message.view}/`;
    if (message.reply) replyCallbacks.shift()?.(message.reply);
    if (message.state) applyState(message.state);
  },
});
const camera = new Camera(sendMessage, (text) => setNotice("camera", text, { label: "Try again", onClick: restartCamera }));
const styleDialog = new StyleDialog(sendCommand, () => styleGrid.focusEditedCard());
const styleGrid = new StyleGrid((name) => styleDialog.open(state.styles.find((style) => style.name === name)));
const panels = [new SettingsPanel(sendCommand), new PresetPanel(sendCommand), new Toolbar(sendCommand)];

// Resolves to the server's reply, whose `error` is a message or null.
function sendCommand(command, parameters = {}, { showsError = true } = {}) {
  return new Promise((resolve) => {
    if (!sendMessage({ command, ...parameters })) return resolve({ error: "The studio has stopped." });
    setNotice("error", "");
    replyCallbacks.push((reply) => {
      if (reply.error && showsError) showError(reply.error);
      resolve(reply);
    });
  });
}

function applyState(newState) {
  state = newState;
  const { settings, file, hasFrame } = state;
  getElement("controls").disabled = false;
  if (settings.source === "browser") camera.startCapture(state.cameraSize);
  else camera.stopCapture();
  getElement("frame").classList.toggle("stale", !hasFrame);
  setNoticeGroup("notice", state.notices, (text) => sendCommand("dismiss-notice", { text }));
  setNoticeGroup("message", state.messages.filter((text) => !state.notices.includes(text)));
  showSegmenter(state.segmenter);
  const stillFrameKey = file && !file.isPlaying ? `${file.id} ${file.positionSeconds} ${settings.mirror}` : null;
  scheduleThumbnails([settings.source, hasFrame, stillFrameKey]);
  // While a command is unanswered, this state is older than the controls, and would move a slider that is dragged.
  if (!replyCallbacks.length) showControls();
}

const scheduleThumbnails = skipRepeats(([, hasFrame, stillFrameKey]) => {
  clearTimeout(thumbnailTimer);
  if (!hasFrame) return;
  thumbnailTimer = setTimeout(() => {
    styleGrid.setFrameKey(stillFrameKey);
    styleGrid.refreshThumbnails();
  }, THUMBNAIL_REFRESH_DELAY_MS);
});

function showControls() {
  styleGrid.showStyles(state.styles);
  for (const panel of panels) panel.showState(state);
  styleGrid.revealSelection(state.settings.style);
  setText(getElement("command"), state.command);
}

function restartCamera() {
  camera.stopCapture();
  camera.startCapture(state.cameraSize);
}

function updateDivider() {
  const isComparing = getElement("compare").checked;
  const fraction = isComparing ? Number(getElement("divider").value) : 0;
  getElement("frame").style.setProperty("--divider", `${100 * fraction}%`);
  getElement("frame").classList.toggle("comparing", isComparing);
  sendMessage({ divider: fraction });
}

function showStatistics() {
  const frameRate = (1000 * frameCount) / (performance.now() - measurementStartTime);
  const medianLatency = latencies.sort((a, b) => a - b)[latencies.length >> 1] ?? 0;
  let fields = frameCount ? [`${Math.round(frameRate)} fps`, `${Math.round(medianLatency)} ms`] : ["no frames"];
  if (state?.file && !state.file.isPlaying) fields = [];
  if (state?.loweredShortEdge) fields.push(`size lowered to ${state.loweredShortEdge}`);
  getElement("statistics").textContent = fields.join(" · ");
  frameCount = 0;
  latencies = [];
  measurementStartTime = performance.now();
}

function bindCopyButton(id, getText) {
  const button = getElement(id);
  button.onclick = async () => {
    await navigator.clipboard.writeText(getText());
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}

getElement("compare").oninput = getElement("divider").oninput = updateDivider;
getElement("cancel-segmenter").onclick = () => sendCommand("cancel-segmenter");
bindUploads();
bindCopyButton("copy-command", () => state.command);
bindCopyButton("copy-view", () => getElement("view").href);
setInterval(showStatistics, 1000);
