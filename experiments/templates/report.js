// Each PNG is in the page once. Its repeats, the wipes and the crops copy from that one.
for (const copy of document.querySelectorAll("img[data-same]")) {
  copy.src = document.getElementById(copy.dataset.same).src;
}
document.querySelector("nav details").open = matchMedia("(min-width: 1100px)").matches;

function paint(canvas, image, crop) {
  const [x, y, width, height] = crop ?? [0, 0, image.naturalWidth, image.naturalHeight];
  Object.assign(canvas, { width, height });
  canvas.getContext("2d").drawImage(image, -x, -y);
}

function setUp(gallery) {
  const picture = (index) => gallery.querySelector(`img[data-index="${index}"]`);
  const crops = JSON.parse(gallery.dataset.crops);
  for (const canvas of gallery.querySelectorAll("canvas[data-crop]")) {
    paint(canvas, picture(canvas.dataset.picture), crops[canvas.dataset.crop]);
  }
  const wipe = gallery.querySelector(".wipe");
  if (!wipe) return;
  const slider = wipe.querySelector("input");
  slider.oninput = () => wipe.style.setProperty("--at", `${slider.value}%`);
  slider.oninput();
  for (const choice of gallery.querySelectorAll("select")) {
    const canvas = wipe.querySelector(`.${choice.dataset.side}`);
    choice.onchange = () => paint(canvas, picture(choice.selectedIndex));
    choice.onchange();
  }
}

addEventListener("load", () => document.querySelectorAll(".gallery").forEach(setUp));
