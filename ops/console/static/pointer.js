// Refuses a press on a decision's button that came up under the pointer, until the pointer has
// left it. The page loads this before any button exists, so no press can come first.
"use strict";

const SLIP_PX = 12; // How far a hand strays between two presses that it means as one.
const decisionButtons = () => [...document.querySelectorAll(".decision button[name]")];
const lastPlace = () => JSON.parse(sessionStorage.getItem("pointer"));

// Where the pointer was when buttons last appeared or moved. It is null once the pointer has left.
let resting = null;

function isUnder(button, place) {
  if (!place) return false;
  const box = button.getBoundingClientRect();
  const outside = Math.max(box.left - place.x, place.x - box.right, box.top - place.y, place.y - box.bottom);
  return outside <= SLIP_PX;
}

function release() {
  resting = null;
  for (const hint of document.querySelectorAll(".decision .hint")) hint.hidden = true;
}

function follow(event) {
  const place = { x: event.clientX, y: event.clientY };
  sessionStorage.setItem("pointer", JSON.stringify(place));
  if (!resting || document.readyState !== "complete") return;
  if (!decisionButtons().some((each) => isUnder(each, resting) && isUnder(each, place))) release();
}

function refuseStrayPress(event) {
  const button = event.target.closest(".decision button");
  const byKeyboard = event.type === "click" && event.detail === 0;
  if (!button || byKeyboard || !isUnder(button, resting)) return;
  event.preventDefault();
  button.form.querySelector(".hint").hidden = false;
}

// Makes a change to the page, and guards each button that it adds or moves.
function guardingButtons(change) {
  const placeOf = (button) => JSON.stringify(button.getBoundingClientRect());
  const places = new Map(decisionButtons().map((each) => [each, placeOf(each)]));
  const pointer = lastPlace();
  const aimedAt = decisionButtons().filter((each) => isUnder(each, pointer));
  change();
  for (const button of decisionButtons()) {
    if (places.get(button) === placeOf(button) || aimedAt.includes(button)) continue;
    if (isUnder(button, pointer)) resting = pointer;
    // A finger may be on its way down, and a new cover starts its time again.
    const cover = button.form.querySelector(".cover");
    cover.replaceWith(cover.cloneNode());
  }
}

resting = lastPlace();
for (const type of ["pointermove", "pointerdown"]) document.addEventListener(type, follow);
// Whoever scrolls or types is no longer in the middle of a double click.
for (const type of ["wheel", "pointercancel", "input"]) document.addEventListener(type, release);
// A refused press must not take the focus either, where Enter would complete it.
for (const type of ["mousedown", "click"]) document.addEventListener(type, refuseStrayPress);

addEventListener("pageshow", (event) => {
  if (event.persisted) resting = lastPlace();
  if (!lastPlace()) return;
  // The pointer's place is known, so the buttons elsewhere need not wait.
  for (const cover of document.querySelectorAll(".cover")) {
    for (const animation of cover.getAnimations()) animation.finish();
  }
});
