// Every page works without this, but for the live tail. It only ever inserts what the server has rendered.
"use strict";

const REFRESH_MS = 3000;
const TYPING_MS = 200;
const TAIL_PAUSE_MS = 300;
const MAX_TAILED = 500;
const AT_HINTS = { offset: "offset", time: "2026-03-01 14:30, or 15m" };

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Null if it fails. A session that has ended leads to the login.
async function load(url, signal) {
  try {
    const response = await fetch(url, { signal });
    if (response.redirected) location.reload();
    const text = await response.text();
    document.getElementById("stale").hidden = response.ok;
    return response.ok && !response.redirected ? new DOMParser().parseFromString(text, "text/html") : null;
  } catch {
    if (!signal?.aborted) document.getElementById("stale").hidden = false;
    return null;
  }
}

let latestRefresh = 0;

async function refresh(isAskedFor) {
  const number = ++latestRefresh;
  const page = await load(location.href);
  if (!page || number !== latestRefresh) return;
  const selection = getSelection();
  for (const part of document.querySelectorAll("[data-live], #gaps")) {
    const fresh = page.getElementById(part.id);
    const isInUse = part.querySelector(":focus-visible, :active") || (!selection.isCollapsed && selection.containsNode(part, true));
    if (fresh && !fresh.isEqualNode(part) && (isAskedFor || !isInUse)) {
      const scrolled = part.querySelector(".scroll")?.scrollLeft;
      part.replaceWith(fresh);
      if (scrolled) fresh.querySelector(".scroll")?.scrollTo(scrolled, 0);
    }
  }
}

async function keepFresh() {
  while (document.querySelector("[data-live]")) {
    await pause(REFRESH_MS);
    if (!document.hidden) await refresh(false);
  }
}

function searchAsTyped(input) {
  let timer;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      const url = new URL(location.href);
      url.searchParams.set(input.name, input.value);
      url.searchParams.delete(input.name.replace(/q$/, "page"));
      history.replaceState(null, "", url);
      refresh(true);
    }, TYPING_MS);
  });
}

function showAtWhenNeeded(select) {
  const label = select.form.querySelector("[data-at]");
  const input = label.querySelector("input");
  const follow = () => {
    label.hidden = input.disabled = !(select.value in AT_HINTS);
    input.placeholder = AT_HINTS[select.value] ?? "";
  };
  select.addEventListener("change", follow);
  follow();
}

async function tail(button, signal) {
  const records = document.getElementById("records");
  while (!signal.aborted) {
    const news = (await load(`${button.dataset.url}&after=${button.dataset.after}`, signal))?.getElementById("news");
    if (news && !signal.aborted) {
      button.dataset.after = news.dataset.after;
      if (news.children.length) records.querySelector(".empty")?.remove();
      records.prepend(...news.children);
      while (records.children.length > MAX_TAILED) {
        records.lastElementChild.remove();
        document.querySelector(".pager")?.remove(); // It would leave a gap.
      }
    }
    await pause(news ? TAIL_PAUSE_MS : REFRESH_MS);
  }
}

function toggleTail(button) {
  let running = null;
  button.addEventListener("click", () => {
    running?.abort();
    running = running ? null : new AbortController();
    button.setAttribute("aria-pressed", Boolean(running));
    if (running) tail(button, running.signal);
  });
}

// Unlike the link itself, the way back keeps what was typed into a form.
function goBack(link) {
  link.addEventListener("click", (event) => {
    if (!document.referrer.startsWith(`${location.origin}/`) || history.length < 2) return;
    event.preventDefault();
    history.back();
  });
}

document.querySelectorAll(".search input[type=search]").forEach(searchAsTyped);
document.querySelectorAll("select[data-needs-at]").forEach(showAtWhenNeeded);
document.querySelectorAll("#tail").forEach(toggleTail);
document.querySelectorAll("[data-back]").forEach(goBack);
keepFresh();
