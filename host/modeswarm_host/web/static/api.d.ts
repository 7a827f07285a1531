// The API's answers, as the Python views give them. This file serves only the type check; no browser loads it.

interface Channel {
  name: string;
  unit: string;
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
  notices: string[];
}

interface Concern {
  kind: string;
  text: string;
  device: string | null;
  mode: number | null;
}

interface Fleet {
  group: string;
  groups: string[];
  join: string;
  pending: boolean;
  model: number;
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
  segments: { start: number; end: number; seconds: Record<string, number> }[] | null;
}

interface ModeHours {
  mode: number;
  seconds: number;
  earlier_seconds: number;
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
  kind: "reading" | "relation" | "mode" | "stay" | "starts" | "wear";
  start: number;
  end: number | null;
  reason: string;
  channels: Blame[];
  excerpt_seconds: number[];
  acknowledged: boolean;
  note: string;
}

interface Alarms {
  alarms: Alarm[];
  notices: Alarm[];
  withdrawn: Alarm[];
}

/** What the address can hold. `rank` is the mode by which devices are ranked. */
type Route = Partial<
  Record<"group" | "view" | "device" | "search" | "mode" | "offset" | "from" | "to" | "last" | "by" | "rank", string>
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
  map(group?: string): Promise<PrototypeMap>;
  device(id: string, group?: string): Promise<DeviceDetail>;
  change(method: string, path: string, query: object, body?: object): Promise<unknown>;
  upload(file: File, query: object): Promise<{ text?: string; warnings?: string[] }>;
}

type Child = Node | string | number | boolean | null | undefined | Child[];
