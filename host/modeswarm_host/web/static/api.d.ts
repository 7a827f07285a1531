// The API's answers, as the Python views give them. This file serves only the type check; no browser loads it.

interface Channel {
  name: string;
  unit: string;
}

interface Count {
  modes: number;
  confidence: number;
  unsure: boolean;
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

interface Lane {
  device: string;
  starts: number[];
  modes: (number | null)[];
  end: number;
}

interface FleetEvent {
  at: number;
  kind: string;
  mode: number;
  device: string | null;
  text: string;
}

interface Timeline {
  lanes: Lane[];
  events: FleetEvent[];
}

interface DeviceDetail {
  device: Device;
  channels: Channel[];
  prototypes: number[][];
  weights: number[];
  lane?: Lane;
}

interface DeviceSelection {
  group?: string;
  search: string;
  mode: string;
  offset: number;
  limit: number;
}

/** Where the page gets its data: a running host, or the answers that a report holds. */
interface FleetData {
  isLive: boolean;
  fleet(selection: DeviceSelection): Promise<Fleet>;
  timeline(selection: DeviceSelection): Promise<Timeline>;
  map(group?: string): Promise<PrototypeMap>;
  device(id: string, group?: string): Promise<DeviceDetail>;
  change(method: string, path: string, query: object, body?: object): Promise<unknown>;
}

type Child = Node | string | number | boolean | null | undefined | Child[];

declare const Plotly: {
  react(element: HTMLElement, traces: object[], layout: object, config: object): void;
  Plots: { resize(element: HTMLElement): void };
};
