// Fetches the host's answers, or takes a report's recorded ones, and turns clicks into requests.
"use strict";

const REFRESH = 1500;
const recorded = $("recorded") && JSON.parse($("recorded").textContent);
const live = !recorded;
const state = { fleet: null, map: null, mapKey: "", drawnKey: "", offset: 0, everyChannel: false, turn: 0 };
const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

async function request(method, path, query = {}, body = undefined) {
  const given = Object.entries({ group: route().group, ...query }).filter(([, value]) => value || value === 0);
  const url = new URL(`api/${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const response = await fetch(url, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
  if (!response.ok) throw Object.assign(new Error((await response.json()).detail), { status: response.status });
  return response.status === 200 && response.json();
}

function recall(path, { search = "", mode, offset, limit, id }) {
  const { fleet, timeline } = recorded;
  const devices = fleet.devices.filter((d) => d.id.toLowerCase().includes(search.toLowerCase()) && (!mode || d.shares[mode] >= 0.005));
  if (path === "fleet") return { ...fleet, devices: devices.slice(offset, offset + limit), totals: { ...fleet.totals, selected: devices.length } };
  if (path !== "device") return recorded[path];
  const [device, lane] = [fleet.devices.find((d) => d.id === id), timeline.lanes.find((l) => l.device === id)];
  return device && { device, lane, channels: fleet.channels };
}

const get = live ? (path, query) => request("GET", path, query) : recall;

async function refresh() {
  const turn = ++state.turn;
  const wanted = { search: $("search").value, mode: $("filter").value, offset: state.offset, limit: PAGE };
  try {
    const id = route().device;
    const [fleet, timeline, detail] = await Promise.all([get("fleet", wanted), get("timeline", wanted), id && get("device", { id })]);
    const mapKey = [fleet.group, fleet.counted_at].join();
    const map = mapKey === state.mapKey ? state.map : await get("map", {});
    if (turn !== state.turn) return;
    Object.assign(state, { fleet, map, mapKey });
    show(fleet, timeline, detail);
    fill($("link"), live ? h("span.badge.ok", {}, "live") : "Replay report");
  } catch (error) {
    if (error.status === 404) location.hash = ""; // the group or the device was forgotten
    fill($("link"), h("span.badge.alarm", { title: error.message }, "the host is not answering"));
  }
}

function show(fleet, timeline, detail) {
  const any = fleet.totals.devices > 0;
  const overview = any && !detail;
  const visible = {
    group: any, empty: !any, top: overview || fleet.attention.length > 0 && !any, count: any, modes: overview, devices: overview,
    device: detail, middle: fleet.count && state.map.points.length, events: live && !detail, exports: live,
  };
  for (const [id, shown] of Object.entries(visible)) $(id).hidden = !shown;
  document.title = `${fleet.count ? `${counted(fleet.count.modes, "mode")} · ${fleet.group} · ` : ""}modeswarm`;
  fillSelect($("group"), (live ? fleet.groups : [fleet.group]).map((name) => [name, name]), fleet.group);
  fillSelect($("filter"), [["", "Any mode"], ...fleet.modes.map((mode) => [String(mode.id), mode.name])], $("filter").value);
  const { devices, online, samples } = fleet.totals;
  fill($("totals"), any && present([counted(devices, "device"), live && `${online.toLocaleString("en")} online`, counted(samples, "sample")]).join(" · "));
  fill($("join"), fleet.join);
  fill($("count"), countCard(fleet, live));
  fill($("attention"), attentionCard(fleet, live));
  fill($("modes"), modeCards(fleet, live, state.everyChannel));
  fill($("events"), eventsCard(fleet, timeline.events));
  fill($("roster"), roster(fleet, timeline, state.offset, live));
  fill($("device"), detail && devicePage(fleet, detail, timeline.events, live));
  const query = any ? `?${new URLSearchParams({ group: fleet.group })}` : "";
  const links = { "Modes as CSV": `api/modes.csv${query}`, "Devices as CSV": `api/devices.csv${query}`, API: "openapi.json", Metrics: "metrics" };
  fill($("exports"), Object.entries(links).map(([text, href]) => h("a", { href }, text)));

  const ink = getComputedStyle(document.body).color;
  const drawnKey = JSON.stringify([state.mapKey, fleet.modes.map((mode) => mode.name), $("axis-x").value, $("axis-y").value, route().device, ink]);
  if (visible.middle && drawnKey !== state.drawnKey) {
    drawMap(fleet, state.map, detail?.prototypes && detail);
    Plotly.Plots.resize($("map"));
    state.drawnKey = drawnKey;
  }
}

const change = (method, path, body, query) => request(method, path, { group: state.fleet.group, ...query }, body);
const editMode = (id, edit) => change("PATCH", `modes/${id}`, edit);

const actions = {
  theme() {
    const dark = localStorage.theme ? localStorage.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    document.documentElement.dataset.theme = localStorage.theme = dark ? "light" : "dark";
  },
  level({ by }) {
    const { level, min_share } = state.fleet.count;
    return change("PUT", "wish", { level: level + +by, min_share });
  },
  best: () => change("PUT", "wish", {}),
  accept: ({ mode }) => editMode(mode, { accepted: !findMode(state.fleet, +mode).accepted }),
  acceptAll: () => Promise.all(state.fleet.modes.map((mode) => editMode(mode.id, { accepted: true }))),
  rename({ mode }) {
    $("name").value = nameOf(state.fleet, +mode);
    $("rename").onsubmit = () => void attempt(() => editMode(mode, { name: $("name").value }));
    $("rename").showModal();
    $("name").select();
  },
  cancel: () => $("rename").close(),
  channels: () => (state.everyChannel = !state.everyChannel),
  page: ({ by }) => (state.offset = Math.max(0, state.offset + +by)),
  async forget() {
    if (!confirm(`Forget ${route().device} and what it has learned? If it is still running, it comes back.`)) return;
    await change("DELETE", "device", undefined, { id: route().device });
    location.hash = new URLSearchParams({ group: state.fleet.group });
  },
};

async function attempt(action) {
  try {
    await action();
    $("problem").hidden = true;
  } catch (error) {
    fill($("problem"), `That did not work: ${error.message}`);
    $("problem").hidden = false;
  }
  await refresh();
}

function startOver() {
  state.offset = 0;
  return refresh();
}

document.addEventListener("click", ({ target }) => {
  const data = target.closest("[data-act]")?.dataset;
  if (data) attempt(() => actions[data.act](data));
});
$("group").onchange = () => (location.hash = new URLSearchParams({ group: $("group").value }));
$("search").oninput = $("filter").onchange = startOver;
$("axis-x").onchange = $("axis-y").onchange = refresh;
onhashchange = () => startOver().then(() => scrollTo(0, 0));
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

(async function poll() {
  if (!document.hidden || !state.fleet) await refresh();
  if (live) setTimeout(poll, REFRESH);
})();
