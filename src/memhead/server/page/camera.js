// Taking a photo with the device's camera.

import { openDialog } from "./dialogs.js";
import { button, h } from "./dom.js";

const REASONS = {
  NotAllowedError: "The browser may not use the camera. Allow it in the site’s settings, or choose photos instead.",
  NotFoundError: "No camera was found. Connect one, or choose photos instead.",
};

/** Cameras call every photo the same, and a name is how the user tells them apart. */
function asItem(blob) {
  const time = new Date().toLocaleString("sv").replaceAll(":", ".");
  const file = new File([blob], `Photo ${time}.jpg`, { type: blob.type });
  return { file, path: file.name };
}

async function takePhoto() {
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: { ideal: 1280 } } }).catch((error) => {
    throw new Error(REASONS[error.name] ?? "The camera does not start. Close any other program that uses it.");
  });
  const video = h("video.camera", { srcObject: stream, autoplay: true, muted: true, playsInline: true, "aria-label": "What the camera sees" });
  let photo = null;
  await openDialog({
    title: "Take a photo",
    body: video,
    confirm: "Take it",
    async action() {
      await video.play();
      const canvas = h("canvas", { width: video.videoWidth, height: video.videoHeight });
      canvas.getContext("2d").drawImage(video, 0, 0);
      photo = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
    },
  });
  for (const track of stream.getTracks()) track.stop();
  return photo ? [asItem(photo)] : null;
}

/** A page may watch the camera only on HTTPS and localhost. Elsewhere a phone's own camera app serves. */
export function cameraButton(onItems) {
  const input = h("input", { type: "file", hidden: true, accept: "image/*", "data-kind": "camera" });
  input.setAttribute("capture", "environment");
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (file) onItems(Promise.resolve([asItem(file)]));
  };
  return h("span", button("Take a photo", () => (navigator.mediaDevices ? onItems(takePhoto()) : input.click())), input);
}
