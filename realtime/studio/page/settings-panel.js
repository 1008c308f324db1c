// The controls whose names are keys of the server's settings.

import { getElement, setText, skipRepeats } from "./dom.js";

const SHORT_EDGES = [null, 400, 320, 256, 192, 144]; // the size slider's steps, from the finest strokes to the boldest
const INITIAL_PERSON_ALPHA = 0.5;
const OTHER_REGIONS = { background: "on people", person: "on the background" };

export class SettingsPanel {
  #form = getElement("studio");

  constructor(sendCommand) {
    const changeSetting = (name, value) => sendCommand("change", { values: { [name]: value } });
    this.#form.onsubmit = (event) => event.preventDefault();
    this.#form.addEventListener("input", ({ target }) => {
      if (!target.name) return;
      const value = getControlValue(target);
      showSliderValue(target.name, value);
      changeSetting(target.name, value);
    });
    getElement("has-person-alpha").oninput = ({ target }) =>
      changeSetting("person_alpha", target.checked ? INITIAL_PERSON_ALPHA : null);
  }

  showState({ settings, ranges, sources, styles, extraStyles }) {
    this.#showRanges(ranges);
    this.#showSources(sources);
    this.#showStyles(styles);
    const isMaskFile = Boolean(settings.mask) && !Object.hasOwn(OTHER_REGIONS, settings.mask);
    getElement("mask-file").value = isMaskFile ? settings.mask : "file";
    Object.assign(getElement("mask-file").parentElement, { hidden: !isMaskFile, title: settings.mask });
    for (const [name, value] of Object.entries(settings)) {
      const control = this.#form.elements[name];
      if (control) setControlValue(control, value);
      showSliderValue(name, value);
    }
    const hasRegions = Boolean(settings.mask && settings.second);
    getElement("separate-row").hidden = !hasRegions;
    setText(getElement("separate-label"), `Use it ${OTHER_REGIONS[settings.mask] ?? "outside the mask"}`);
    getElement("blend-row").hidden = !settings.second || (hasRegions && settings.separate);
    getElement("extra-styles").hidden = !extraStyles.length;
    setText(getElement("extra-styles"), `Also in use: ${extraStyles.join(", ")}`);
    getElement("has-person-alpha").checked = settings.person_alpha !== null;
    getElement("person-alpha-row").hidden = settings.person_alpha === null;
    getElement("react-band-row").hidden = getElement("react-floor-row").hidden = settings.react === null;
  }

  #showRanges = skipRepeats((ranges) => {
    for (const [name, [min, max]] of Object.entries(ranges)) {
      if (this.#form.elements[name]) Object.assign(this.#form.elements[name], { min, max });
    }
  });

  #showSources = skipRepeats((sources) => {
    getElement("source").replaceChildren(...sources.map(([id, label]) => new Option(label, id)));
  });

  #showStyles = skipRepeats((styles) => {
    const options = styles.map(({ name, label }) => new Option(label, name));
    getElement("second").replaceChildren(new Option("No second style", ""), ...options);
  });
}

function showSliderValue(name, value) {
  const output = getElement(`${name}-value`);
  if (!output) return;
  if (name === "size") setText(output, value ? `${value}p` : "finest");
  else setText(output, `${Math.round(100 * value)}%`);
}

function getControlValue({ name, type, value, checked }) {
  if (name === "size") return SHORT_EDGES[value];
  if (type === "checkbox") return checked;
  return type === "range" ? Number(value) : value || null;
}

function setControlValue(control, value) {
  if (control instanceof RadioNodeList) {
    for (const radio of control) radio.checked = radio.value === (value ?? "");
  } else if (control.name === "size") {
    // A preset may have a size between two steps.
    control.value = value ? Math.max(0, SHORT_EDGES.findLastIndex((edge) => edge >= value)) : 0;
  } else if (control.type === "checkbox") {
    control.checked = value;
  } else if (typeof value === "boolean") {
    control.value = Number(value); // the ends of an amount
  } else if (control.value !== String(value ?? "")) {
    control.value = value ?? ""; // only on a change, or an open menu would lose its highlighted option
  }
}
