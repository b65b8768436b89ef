// Opens a log at its line, and follows its end for as long as the reader stays there.
"use strict";

const NEAR_THE_END = 40; // pixels
let follows = false;
let placedAt = 0; // the log is elsewhere only if the reader has scrolled

function theLog() {
  return document.getElementById("log");
}

function centre(element) {
  const box = element.parentElement;
  box.scrollTop = element.offsetTop - Math.max(0, box.clientHeight - element.offsetHeight) / 2;
}

function isAtEnd(log) {
  return "last" in log.dataset && log.scrollTop + log.clientHeight >= log.scrollHeight - NEAR_THE_END;
}

function setFollowing(log, wanted) {
  [follows, placedAt] = [wanted, log.scrollTop];
  document.querySelector("main").classList.toggle("follows", follows);
}

function noteScrolling() {
  const log = theLog();
  if (log && log.scrollTop !== placedAt) setFollowing(log, isAtEnd(log));
}

function linkTo(line) {
  return `${theLog().dataset.base}&line=${line}#L${line}`;
}

function placeLog() {
  const log = theLog();
  if (!log) return;
  const asked = new URL(location).searchParams;
  const [, anchor] = location.hash.match(/^#L([1-9]\d{0,8})$/) ?? [];
  const line = document.getElementById(`L${anchor ?? log.dataset.opensAt}`);
  if (line) centre(line);
  else if (anchor && asked.get("line") !== anchor) location.replace(linkTo(anchor));
  else log.scrollTop = log.scrollHeight;
  // Whoever came for a line or a match keeps it in view.
  const stays = line && (anchor || asked.has("line") || asked.get("q"));
  setFollowing(log, !stays && isAtEnd(log));
  document.querySelectorAll(".matches [aria-current]").forEach(centre);
}

document.addEventListener("updating", ({ detail: address }) => {
  noteScrolling();
  const log = theLog();
  if (log) address.searchParams.set("from", follows ? log.dataset.pastAnyEnd : log.dataset.first);
});

document.addEventListener("replacing", (event) => {
  const old = theLog();
  if (!old) return document.addEventListener("replaced", placeLog, { once: true });
  noteScrolling();
  const top = [...old.querySelectorAll(".line")].find((line) => line.offsetTop >= old.scrollTop);
  // The reader left the end while these lines were on their way.
  if (!follows && top && !event.detail.querySelector(`#${top.id}`)) return event.preventDefault();
  const gap = top?.offsetTop - old.scrollTop;
  const matchesAt = document.querySelector(".matches div")?.scrollTop;
  const restore = () => {
    const log = theLog();
    log.scrollTop = follows || !top ? log.scrollHeight : document.getElementById(top.id).offsetTop - gap;
    setFollowing(log, follows);
    document.querySelector(".matches div")?.scrollTo(0, matchesAt);
  };
  document.addEventListener("replaced", restore, { once: true });
});

document.addEventListener("click", (event) => {
  const log = theLog();
  if (event.target.matches(".line > a")) {
    // A line's number makes the address a lasting link to it, and nothing moves.
    event.preventDefault();
    document.querySelector(".line.chosen")?.classList.remove("chosen");
    event.target.parentElement.classList.add("chosen");
    history.replaceState(null, "", linkTo(event.target.textContent));
    setFollowing(log, false);
  } else if (event.target.matches("#end") && "last" in log.dataset) {
    event.preventDefault();
    log.scrollTop = log.scrollHeight;
    setFollowing(log, true);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  document.getElementById({ n: "next", N: "previous" }[event.key])?.click();
});

document.addEventListener("scroll", noteScrolling, { capture: true });
addEventListener("hashchange", placeLog);
addEventListener("load", placeLog);
