// The browser's camera, sent to the server one frame at a time. Frames are dropped while two are in flight.

const MAX_FRAMES_IN_FLIGHT = 2;
const ERROR_MESSAGES = {
  NotAllowedError: "Camera permission was denied. Allow it in the address bar, then try again.",
  NotFoundError: "The browser has found no camera.",
  NotReadableError: "The camera is in use by another program.",
};

export class Camera {
  #video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
  #encoder = new Worker("encoder.js");
  #inFlightCount = 0;
  #streamPromise = null;
  #onError;

  // onError receives a message, or "" when the error no longer applies.
  constructor(sendMessage, onError) {
    this.#onError = onError;
    this.#encoder.onmessage = ({ data }) => {
      if (data === "timer") {
        if (document.hidden) this.#captureFrame();
      } else if (!sendMessage(data)) {
        this.acknowledgeFrame();
      }
    };
    const onVideoFrame = () => {
      this.#captureFrame();
      this.#video.requestVideoFrameCallback(onVideoFrame);
    };
    this.#video.requestVideoFrameCallback(onVideoFrame);
  }

  startCapture([width, height]) {
    this.#streamPromise ??= this.#openStream({ width, height, frameRate: 30 });
  }

  stopCapture() {
    this.#streamPromise?.then((stream) => stream?.getTracks().forEach((track) => track.stop()));
    this.#streamPromise = null;
    this.#video.srcObject = null;
    this.#inFlightCount = 0;
    this.#onError("");
  }

  acknowledgeFrame() {
    this.#inFlightCount = Math.max(0, this.#inFlightCount - 1);
  }

  async #openStream(constraints) {
    try {
      const stream = await navigator.mediaDevices.getUserMedia({ video: constraints });
      stream.getVideoTracks()[0].onended = () => this.#onError("The camera has stopped.");
      this.#video.srcObject = stream;
      this.#video.play().catch(() => {}); // rejected if stopCapture runs first
      return stream;
    } catch (error) {
      this.#onError(ERROR_MESSAGES[error.name] ?? `The camera did not open: ${error.message}`);
    }
  }

  async #captureFrame() {
    const hasFrame = this.#streamPromise && this.#video.readyState >= HTMLMediaElement.HAVE_CURRENT_DATA;
    if (!hasFrame || this.#inFlightCount >= MAX_FRAMES_IN_FLIGHT) return;
    this.#inFlightCount++;
    try {
      const frame = await createImageBitmap(this.#video);
      this.#encoder.postMessage(frame, [frame]);
    } catch {
      this.acknowledgeFrame();
    }
  }
}
