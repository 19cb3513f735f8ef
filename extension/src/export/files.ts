/** From a picture to a file on the user's disk. */

const PNG_SCALE = 3; // sharp on a projector
const LONGEST_PNG_SIDE = 8192; // browsers refuse a much larger canvas

function sourceOf(picture: SVGSVGElement): string {
  return new XMLSerializer().serializeToString(picture);
}

export function svgOf(picture: SVGSVGElement): Blob {
  return new Blob([sourceOf(picture)], { type: "image/svg+xml" });
}

export async function pngOf(picture: SVGSVGElement): Promise<Blob> {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(sourceOf(picture))}`;
  await image.decode();
  const scale = Math.min(PNG_SCALE, LONGEST_PNG_SIDE / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(image.width * scale, image.height * scale);
  canvas.getContext("2d")!.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/png" });
}

export function download(file: Blob, name: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000); // once the browser has surely read it
}
