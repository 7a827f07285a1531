// The API's answers, as the Python views give them. This file serves only the type check; no browser loads it.

interface Channel {
  name: string;
  unit: string;
  role?: string;
}

interface Count {
  modes: number;
  confidence: number;
  unsure: boolean;
  edited: boolean;
  plausible: Record<string, number>;
  level: number;
  fixed: number | null;
  min_share: number | null;
  has_coarser: boolean;
  has_finer: boolean;
  channels_without_say: string[];
  runs_where: string;
}

interface Rule {
  name: string;
  when: string;
  is_taught?: boolean;
}

interface Knowledge {
  ignored_channels: string[];
  sizes_differ: boolean;
  rules: Rule[];
  merges: Record<string, number>[][];
  splits: Record<string, number>[];
  context_channels: string[];
  sensitivity: number;
  energy: string;
  counted_channels: string[];
  renamed_channels: Record<string, string>;
  roles: Record<string, string>;
  units: Record<string, string>;
  examples: Example[];
  cycle_pause: number | null;
  cycle_seconds: number | null;
  cycle_kwh: number | null;
  programmes: Programme[];
  shifts: string[];
  dismissed: { kind: string; device: string; start: number | null }[];
  limits: string[];
  services: [string, number][];
  normal_periods: number[][];
  exceptions: number[][];
  timezone: string;
  price: number | null;
  currency: string;
}

interface Example {
  device: string;
  mode: string;
  start: number;
  end: number;
}

interface Trial {
  sentences: string[];
  changes: { name: string; seconds_before: number; seconds: number }[];
  relabelled_seconds: number;
  moved_seconds: number;
  devices: number;
}

interface Cut {
  mode: number;
  when: string;
  text: string;
}

interface Readings {
  axis: Axis;
  start: number;
  end: number;
  times: number[];
  channels: Record<string, (number | null)[]>;
  thinned: boolean;
  modes: number[][];
  advice: string;
}

interface Trend {
  channel: string;
  mode: number;
  days: number[];
  end: number;
  devices: Record<string, (number | null)[]>;
}

interface Cycles {
  cycles: {
    device: string;
    start: number;
    end: number;
    seconds: number;
    energy_kwh: number | null;
    modes: Record<string, number>;
    unlike: string;
    programme: number | null;
  }[];
  programmes: (Programme & { id: number; cycles: number })[];
  resting_mode: number | null;
  pause: number;
  blip_seconds: number;
  rests_in_gaps: boolean;
}

interface Preview {
  warnings: string[];
  channels: string[];
  ignored: Record<string, string>;
  guesses: { time: string[] };
  roles: Channel[];
  balance: string[];
  may_be_context: boolean;
  is_of_another_kind: boolean;
  fitting_group: string;
  fitting_device: string;
  notices: string[];
  rows: number;
  start: number | null;
  end: number | null;
  plot: Record<string, number[]>;
  devices: string[];
}

interface Mode {
  id: number;
  name: string;
  description: string;
  colour: number;
  accepted: boolean;
  share: number;
  devices: number;
  devices_now: number;
  centre: Record<string, number>;
  spread: Record<string, number>;
  place: Record<string, number>;
  accepted_share: number;
  by_rule: boolean;
  resting: boolean;
  moved: boolean;
}

interface Device {
  id: string;
  samples: number;
  pooled: boolean;
  online: boolean | null;
  health: string;
  detail: string;
  mode: number | null;
  unfamiliar: boolean;
  seen_at: number | null;
  shares: Record<string, number>;
  status_since: number | null;
  shelved_until: number | null;
  version: string;
  retired: boolean;
  unjudged: string;
  archive_since: number | null;
  archive_bytes: number | null;
  reworked: number | null;
  exact_since: number | null;
  notices: string[];
}

interface Concern {
  kind: string;
  text: string;
  device: string | null;
  mode: number | null;
  lost?: string[];
  gained?: string[];
}

interface Fleet {
  group: string;
  groups: string[];
  join: string;
  pending: boolean;
  reworked: number | null;
  model: number;
  timezone: string;
  version: string;
  energy: string;
  channels: Channel[];
  count: Count | null;
  knowledge: Knowledge;
  counted_at: number | null;
  modes: Mode[];
  past_modes: Mode[];
  devices: Device[];
  attention: Concern[];
  false_alarms: string;
  can_undo_normal: boolean;
  has_recordings: boolean;
  steps: { places: Record<string, number>[]; titles: string[] }[];
  totals: { devices: number; selected: number; online: number; samples: number };
}

interface PrototypeMap {
  points: number[][];
  weights: number[];
  modes: (number | null)[];
  origin: number[];
  axes: number[][];
  explained: number[];
}

interface FleetEvent {
  at: number;
  kind: string;
  mode: number;
  device: string | null;
  text: string;
}

interface Part {
  id: string;
  name: string;
  start: number | null;
  end: number | null;
  rows: number | null;
  added_at: number | null;
  notices: string[];
  shared_with: string[];
  balance: string[];
  unknown: [number, number, string][];
}

interface DeviceDetail {
  parts: Part[];
  device: Device;
  channels: Channel[];
  prototypes: number[][];
  weights: number[];
}

type Axis = "dates" | "seconds" | "rows";

interface Usage {
  mode: number;
  seconds: number;
  starts: number;
  share: number;
  usual_stay: number | null;
  longest_stay: number | null;
  energy_kwh: number | null;
  estimated: boolean;
  relabelled_seconds: number;
}

interface DeviceHours {
  device: string;
  running: Running | null;
  earlier: Running | null;
  shifts: Running[];
  usage: Usage[];
  unknown_seconds: number;
  seconds_without_energy: number;
  segments: { start: number; end: number; seconds: Record<string, number> }[] | null;
}

interface ModeHours {
  mode: number;
  seconds: number;
  earlier_seconds: number;
  earlier_energy_kwh: number;
  earlier_starts: number;
  by_period: number[];
  by_hour_of_week: number[];
}

interface Hours {
  axis: Axis;
  start: number;
  end: number;
  by: string | null;
  edges: number[];
  modes: ModeHours[];
  devices: DeviceHours[];
  transitions: number[][];
  earlier_start: number;
}

interface Blame {
  name: string;
  expected: number;
  tolerance: number;
  readings: number[];
}

interface Alarm {
  id: number;
  device: string;
  kind: "reading" | "relation" | "mode" | "stay" | "starts" | "wear" | "limit" | "unjudged";
  start: number;
  end: number | null;
  reason: string;
  channels: Blame[];
  excerpt_seconds: number[];
  acknowledged: boolean;
  note: string;
  normal: boolean;
}

interface Incident
  extends Pick<Alarm, "id" | "device" | "kind" | "start" | "end" | "reason" | "acknowledged" | "note"> {
  seconds: number;
  summary: string;
  settled: boolean;
  state: "in_alarm" | "waiting" | "settled" | "closed";
  outlook: string;
  closed_by: string;
  live: boolean;
  last_in_alarm: number;
  channels: string[];
  worst: number;
  alarms: number[];
}

interface Incidents {
  incidents: Incident[];
  total: number;
  open: number;
}

interface Alarms {
  alarms: Alarm[];
  notices: Alarm[];
  withdrawn: Alarm[];
  total: number;
}

interface Finding {
  kind: "change" | "unlike_peers";
  device: string;
  mode: number;
  start: number | null;
  end: number | null;
  channels: { name: string; expected: number; actual: number }[];
  summary: string;
  extra_kwh: number | null;
  extra_cost: number | null;
}

interface Question extends Time {
  device: string;
  at: number;
  mode: number;
}

interface Running extends Time {
  device: string;
  seconds: number;
  resting_seconds: number;
  starts: number;
  energy_kwh: number | null;
  resting_energy_kwh: number | null;
  cost: number | null;
  shift: string | null;
  planned_share: number | null;
}

interface Programme {
  name: string;
  seconds: number;
  energy_kwh: number | null;
  middle: number;
}

interface Time {
  start: number;
  end: number;
}

/** The time that the history spans. `axis` is null if no reading has a date. */
interface Extent extends Time {
  axis: Axis | null;
  is_growing: boolean;
}

/** What the address can hold. `rank` is the mode by which devices are ranked. */
type Route = Partial<
  Record<
    | (
        | "group"
        | "view"
        | "device"
        | "search"
        | "mode"
        | "offset"
        | "from"
        | "to"
        | "period"
        | "by"
        | "rank"
        | "finding"
      )
    // Of the plot of readings, the trend and the map
    | ("plot" | "formula" | "tool" | "level" | "side" | "rows" | "trend" | "within" | "across" | "up"),
    string
  >
>;
type RouteChanges = Partial<Record<keyof Route, string | number>>;

interface Query {
  search?: string;
  mode?: string;
  device?: string;
  offset?: number;
  limit?: number;
}

/** All that a section is drawn from. `picked` names the devices, `query` adds the time, and `page` cuts the list. */
interface Context {
  address: string;
  route: Route;
  view: string;
  fleet: Fleet;
  extent: Extent;
  time: Time;
  picked: Query;
  query: object;
  page: Query;
  ask(path: string, query?: object, keptMs?: number): Promise<Answer>;
}

interface ChartListeners {
  stretch?(start: number, end: number, chart: { draw(): void }): void;
  lines?(places: number[]): void;
}

// biome-ignore lint/suspicious/noExplicitAny: each caller knows its route's answer
type Answer = any;

/** Where the page gets its data: a running host, or the answers that a report holds. */
interface FleetData {
  isLive: boolean;
  get(path: string, query: Query & Record<string, Answer>): Promise<Answer>;
  change(method: string, path: string, query: object, body?: object, signal?: AbortSignal): Promise<Answer>;
}

type Child = Node | string | number | boolean | null | undefined | Child[];
