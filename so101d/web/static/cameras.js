import { follow, pause } from "./api.js";
import { byId, element, write } from "./dom.js";

const figures = new Map();

async function watch(name, figure) {
  const canvas = figure.querySelector("canvas");
  const wanted = () => figure.isConnected && !document.hidden;
  const draw = async (jpeg) => {
    if (jpeg.size) {
      const picture = await createImageBitmap(jpeg);
      Object.assign(canvas, { width: picture.width, height: picture.height });
      canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture);
    }
    figure.classList.toggle("dark", !jpeg.size);
    return wanted();
  };
  while (figure.isConnected) {
    const live = document.body.dataset.link === "live";
    if (live && wanted()) await follow(`cameras/${encodeURIComponent(name)}`, draw);
    figure.classList.add("dark");
    await pause();
  }
}

export function showCameras(cameras) {
  for (const [name, figure] of figures) {
    if (Object.hasOwn(cameras, name)) continue;
    figure.remove();
    figures.delete(name);
  }
  for (const [name, { frame_age_ms: age }] of Object.entries(cameras)) {
    if (!figures.has(name)) {
      const caption = element("figcaption", "", element("b", "", name), element("span", ""));
      figures.set(name, element("figure", "card dark", element("canvas", ""), caption));
      byId("arm").parentElement.before(figures.get(name));
      watch(name, figures.get(name));
    }
    const text = age === null ? "" : age < 1000 ? `${age.toFixed(0)} ms` : `${(age / 1000).toFixed(0)} s`;
    write(figures.get(name).querySelector("span"), text);
  }
}
