// Playback, snapshots, recordings and renders, and the list of the files that they save.

import { cloneTemplate, formatTime, getElement, keepFocus, setText, skipRepeats } from "./dom.js";

const SEEK_STEPS_SECONDS = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10 };

export class Toolbar {
  #state;

  constructor(sendCommand) {
    const slider = getElement("position");
    slider.oninput = () => sendCommand("seek", { seconds: Math.min(slider.valueAsNumber, Number(slider.max)) });
    slider.onkeydown = (event) => {
      if (!(event.key in SEEK_STEPS_SECONDS)) return;
      event.preventDefault();
      slider.valueAsNumber += SEEK_STEPS_SECONDS[event.key];
      slider.oninput();
    };
    getElement("play").onclick = () => sendCommand(this.#state.file.isPlaying ? "pause" : "play");
    getElement("record").onclick = () =>
      sendCommand(this.#state.recordingSeconds === null ? "start-recording" : "stop-recording");
    for (const command of ["snapshot", "render", "cancel-render", "dismiss-render"]) {
      getElement(command).onclick = ({ target }) => target.ariaDisabled === "true" || sendCommand(command);
    }
    // The second click of a double-click would undo the first, or land on a control that has just appeared.
    const ignoreRepeatedClick = (event) => {
      if (event.detail < 2 || event.target.id === "snapshot") return;
      event.preventDefault();
      event.stopPropagation();
    };
    getElement("toolbar").addEventListener("click", ignoreRepeatedClick, { capture: true });
  }

  showState(state) {
    this.#state = state;
    const { file, render, hasFrame, recordingSeconds } = state;
    const isRecording = recordingSeconds !== null;
    getElement("snapshot").disabled = !hasFrame;
    getElement("record").disabled = !hasFrame && !isRecording;
    getElement("record").classList.toggle("recording", isRecording);
    setText(getElement("record"), isRecording ? `Stop ${formatTime(recordingSeconds)}` : "Record");
    getElement("render").hidden = !file;
    const isRendering = ["running", "cancelling"].includes(render?.phase);
    getElement("render").ariaDisabled = isRendering; // a disabled button would lose the focus
    getElement("transport").hidden = !file?.durationSeconds;
    if (file?.durationSeconds) showPlayback(file);
    const updateRender = () => {
      getElement("render-status").hidden = !render || !(file || isRendering || render.phase === "failed");
      if (render) showRender(render);
    };
    keepFocus(getElement("render-status"), updateRender, () => getElement(file ? "render" : "source"));
    this.#showOutputs(state.outputs);
    setText(getElement("output-directory"), `In ${state.outputDirectory}`);
  }

  #showOutputs = skipRepeats((names) => {
    getElement("output-section").hidden = !names.length;
    getElement("outputs").replaceChildren(...names.map(createOutputItem));
  });
}

function showPlayback({ durationSeconds, positionSeconds, isPlaying }) {
  setText(getElement("play"), isPlaying ? "Pause" : "Play");
  const time = `${formatTime(positionSeconds)} / ${formatTime(durationSeconds)}`;
  Object.assign(getElement("position"), { max: durationSeconds, value: positionSeconds, ariaValueText: time });
  setText(getElement("time"), time);
}

function showRender(render) {
  const { phase, fraction, remaining_seconds: remainingSeconds, output_name: outputName, error_message: errorMessage } = render;
  getElement("dismiss-render").hidden = phase !== "failed";
  const progressBar = getElement("render-progress");
  progressBar.hidden = getElement("cancel-render").hidden = phase !== "running";
  if (fraction === null) progressBar.removeAttribute("value");
  else progressBar.value = fraction;
  const texts = {
    running: fraction ? `${Math.floor(100 * fraction)}% · ${formatTime(remainingSeconds)} left` : "Rendering…",
    cancelling: "Cancelling…",
    finished: `Rendered ${outputName}`,
    cancelled: "The render was cancelled.",
    failed: `The render failed: ${errorMessage}.${outputName ? ` The finished part is ${outputName}.` : ""}`,
  };
  setText(getElement("render-text"), texts[phase]);
  getElement("render-download").hidden = !outputName;
  if (outputName) Object.assign(getElement("render-download"), { href: getOutputUrl(outputName), download: outputName });
}

function createOutputItem(name) {
  const item = cloneTemplate("output-item");
  const [openLink, downloadLink] = item.children;
  const href = getOutputUrl(name);
  Object.assign(openLink, { href, textContent: name, title: name });
  Object.assign(downloadLink, { href, download: name, title: "Download", ariaLabel: `Download ${name}` });
  return item;
}

function getOutputUrl(name) {
  return `outputs/${encodeURIComponent(name)}`;
}
