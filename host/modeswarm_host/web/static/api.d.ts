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
  resting_mode: string;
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
}

interface Cut {
  mode: number;
  when: string;
  text: string;
}

interface Threshold {
  channel: string;
  limit: number;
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
  }[];
  resting_mode: number | null;
  pause: number;
  fragment_pause: number;
}

interface Preview {
  warnings: string[];
  channels: string[];
  ignored: Record<string, string>;
  guesses: { time: string[] };
  roles: Channel[];
  balance: string[];
  may_be_context: boolean;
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

/** What the address can hold. `rank` is the mode by which devices are ranked, and `plot` a channel that
 * the plot must show. */
type Route = Partial<
  Record<
    "group" | "view" | "device" | "search" | "mode" | "offset" | "from" | "to" | "last" | "by" | "rank" | "plot",
    string
  >
>;

interface Query {
  group?: string;
  search?: string;
  mode?: string;
  device?: string;
  from?: string;
  to?: string;
  offset?: number;
  limit?: number;
}

/** Where the page gets its data: a running host, or the answers that a report holds. */
interface FleetData {
  isLive: boolean;
  fleet(query: Query): Promise<Fleet>;
  events(group?: string): Promise<FleetEvent[]>;
  history(query: Query): Promise<Hours>;
  alarms(query: Query): Promise<Alarms | null>;
  incidents(query: Query): Promise<Incidents | null>;
  // biome-ignore lint/suspicious/noExplicitAny: each caller knows its route's answer
  get(path: string, query: object): Promise<any>;
  trends: Trend[];
  rank?: number | null;
  map(group?: string): Promise<PrototypeMap>;
  device(id: string, group?: string): Promise<DeviceDetail>;
  // biome-ignore lint/suspicious/noExplicitAny: the same
  change(method: string, path: string, query: object, body?: object): Promise<any>;
  upload(file: File, query: object, signal: AbortSignal): Promise<Preview>;
}

type Child = Node | string | number | boolean | null | undefined | Child[];
