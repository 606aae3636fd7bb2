// What the server answers, for the type checker. src/explorer/questions.h has the questions.

/** Stored episodes that are not yet in the index, and so are missing from this answer. */
interface Indexed {
  pending: number;
}

interface About {
  version: string;
  home: string;
  serves_sandboxes: boolean;
  flags: string[];
}

interface AgentTotals {
  agent: string;
  mean: number | null;
  interval?: [number, number];
  histogram?: Bin[];
  indexed: number;
  flagged: number;
  attempted: number;
  scored: number;
  errors: number;
  cancelled: number;
}

interface RunRow {
  run: string;
  created: string;
  targets: string[];
  agents: AgentTotals[];
  planned: number;
  outcomes: number;
  running: boolean;
  served: boolean;
  regrade: string | null;
}

interface RunList extends Indexed {
  total: number;
  runs: RunRow[];
}

interface Bin {
  from: number;
  to: number;
  count: number;
  lowest: number;
  highest: number;
}

interface VersionMean {
  first: number;
  last: number;
  count: number;
  mean: number;
}

interface RunFigures extends RunRow, Indexed {
  rate: number | null;
  busy_seconds: number;
  median_seconds: number | null;
  slowest: EpisodeRow[];
  phases: { type: string; seconds: number }[];
  stops: Record<string, number>;
  faults: Record<string, number>;
  flags: Record<string, number>;
  versions: VersionMean[];
}

interface Flight {
  episode: string;
  task: string;
  agent: string;
  repeat: number;
  attempt: number;
  started: string;
  seconds: number;
  events: number;
  steps: { id: string; type: string; seconds: number; needs: string[] }[];
  sandboxes: { step: string; image: string | null }[];
}

interface LiveRun {
  in_flight: number;
  sandboxes: number;
  episodes: Flight[];
  policy?: { version: number; paused: boolean };
}

interface Ending {
  run: string;
  episode: string;
  task: string;
  agent: string;
  status: string;
  reward: number | null;
  stop: string | null;
  fault: string | null;
  error: string | null;
  repeat: number;
  attempt: number;
  from: string | null;
  regraded: string | null;
  started: string;
  seconds: number;
}

interface EpisodeRow extends Ending {
  turns: number;
  flags: string[];
  retried: boolean;
}

interface Score {
  score: number | null;
  weight?: number;
  gate?: boolean;
  reason?: string | null;
  penalty?: number;
  [more: string]: unknown;
}

interface Outcome extends Ending {
  rewards: Record<string, unknown> | null;
  grading: string | null;
  replaced: string[];
  warnings: string[];
  image: string | null;
  world: string | null;
  seed: number;
  group?: string;
  policy?: { oldest_version: number; newest_version: number } | null;
  untrainable?: string | null;
  usage: { turns: number; input_tokens: number; output_tokens: number; cost: number };
}

interface Picture {
  mime_type: string;
  base64: string;
}

interface ToolCall {
  name: string;
  arguments: Record<string, unknown>;
  raw_arguments?: string;
}

interface RowChange {
  app: string;
  table: string;
  op: string;
  key: Record<string, unknown>;
  roles: string[];
  old?: Record<string, unknown>;
  new?: Record<string, unknown>;
}

interface FileChanges {
  changed: { path: string; change: string; size?: number }[];
  more: number;
  partial?: boolean;
}

interface WorldInput {
  time: string;
  tool?: string;
  operation?: string;
  role?: string;
}

/** The members of every kind of event. docs/outcomes.md says which kind has which. */
interface EventData {
  text?: string;
  reasoning?: string;
  tool_calls?: ToolCall[];
  images?: Picture[];
  name?: string;
  is_error?: boolean;
  exit_status?: number;
  timed_out?: boolean;
  reward?: number;
  id?: string;
  type?: string;
  seconds?: number;
  needs?: string[];
  skipped?: unknown;
  error?: string;
  files?: FileChanges;
  state?: string;
  check?: string;
  output?: string;
  problem?: string;
  changes?: RowChange[];
  inputs?: { time: string; inputs: WorldInput[] };
  clock?: { start: string; end: string };
  firings?: { time: string; trigger: string; error?: string }[];
  more_firings?: number;
}

interface EpisodeEvent {
  id: number;
  kind: string;
  role: string;
  agent?: string;
  supporting?: boolean;
  time: string;
  data: EventData;
}

interface Flag {
  flag: string;
  event: number | null;
  detail: string;
  count: number;
}

interface StoredEpisode {
  outcome: Outcome;
  flags: Flag[];
  events: EpisodeEvent[];
}

interface LiveEpisode {
  run: string;
  episode: Flight;
  events: EpisodeEvent[];
}

interface Place {
  total: number;
  position: number | null;
  previous: EpisodeRow | null;
  next: EpisodeRow | null;
}

interface Relatives {
  group: EpisodeRow[];
  group_size: number;
  family: EpisodeRow[];
  family_size: number;
}

interface Pairing {
  difference: number | null;
  interval: [number, number] | null;
  mean_a: number | null;
  mean_b: number | null;
  pairs: number;
  broken: number;
  unscored: number;
  unpaired: number;
  same_versions: boolean;
}

interface Comparison extends Pairing, Indexed {
  same_seed: boolean;
  total: number;
  better: number;
  worse: number;
  tasks: (Pairing & { task: string })[];
}

interface Audit {
  audit: string;
  created: string;
  targets: string[];
  folder: string | null;
  seconds: number;
  complete: boolean;
  tasks: number;
  sound: number;
  flawed: number;
  unknown: number;
  findings: number;
}

interface Finding {
  probe: string;
  detail: string;
  fix?: string;
  replay?: string;
  reason?: string;
}

interface AuditReport {
  task: string;
  sound: boolean | null;
  findings: Finding[];
  waived?: Finding[];
  notes?: Finding[];
  error?: string | null;
}

interface Schema {
  type?: string | string[];
  description?: string;
  enum?: unknown[];
  default?: unknown;
  properties?: Record<string, Schema>;
  required?: string[];
}

interface Tool {
  name: string;
  description?: string;
  inputSchema: Schema;
}

interface Trial {
  trial: string;
  description: string | null;
  clock: string;
  apps: { name: string; description: string | null; outside: boolean; tools: string[] }[];
  roles: { name: string; card: { deterministic?: boolean }; tools: Tool[] }[];
}

interface ToolAnswer {
  is_error: boolean;
  text: string;
  images?: Picture[];
  seconds: number;
  clock: string;
  changes: RowChange[];
  more_changes: number;
  tools: Tool[];
}

/** One visit to an address. Its signal aborts when the reader leaves. */
interface Visit {
  main: HTMLElement;
  id: string;
  params: URLSearchParams;
  signal: AbortSignal;
  about: About;
}

type Child = Node | string | number | null | undefined | false | Child[];
type Query = Record<string, string | number | boolean | null | undefined>;
