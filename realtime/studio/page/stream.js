// The WebSocket client. It draws the server's frames on a canvas, and reconnects while the page is open.

const RECONNECT_DELAY_MS = 1000;

// Returns the function that sends a message.
export function connectStream(canvas, { onMessage, onFrame, onOpen, onClose } = {}) {
  const context = canvas.getContext("bitmaprenderer");
  let socket;
  let drawQueue = Promise.resolve();

  async function drawFrame(jpeg, sourceSocket) {
    try {
      const bitmap = await createImageBitmap(jpeg);
      if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
        Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
      }
      context.transferFromImageBitmap(bitmap);
      onFrame?.();
    } finally {
      if (sourceSocket === socket) sendMessage({ shown: true });
    }
  }

  function openSocket() {
    socket = new WebSocket(new URL("socket", location.href.replace(/^http/, "ws")));
    socket.onopen = () => onOpen?.();
    socket.onmessage = ({ data, target }) => {
      if (data instanceof Blob) drawQueue = drawQueue.then(() => drawFrame(data, target)).catch(reportError);
      else onMessage?.(JSON.parse(data));
    };
    socket.onclose = () => {
      onClose?.();
      setTimeout(openSocket, RECONNECT_DELAY_MS);
    };
  }

  // Returns false if the socket is not open.
  function sendMessage(message) {
    if (socket.readyState !== WebSocket.OPEN) return false;
    socket.send(message instanceof Blob ? message : JSON.stringify(message));
    return true;
  }

  openSocket();
  return sendMessage;
}
