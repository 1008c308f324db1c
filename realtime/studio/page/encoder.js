// A worker that encodes frames as JPEG. It also runs a timer, because browsers throttle those of a hidden tab.

const canvas = new OffscreenCanvas(1, 1);
const context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });

onmessage = async ({ data: frame }) => {
  if (canvas.width !== frame.width || canvas.height !== frame.height) {
    Object.assign(canvas, { width: frame.width, height: frame.height });
  }
  context.drawImage(frame, 0, 0);
  frame.close();
  postMessage(await canvas.convertToBlob({ type: "image/jpeg", quality: 0.85 }));
};

setInterval(() => postMessage("timer"), 1000 / 30);
