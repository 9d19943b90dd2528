/** See `bundle/mod.rs`. */
interface Bundle {
  files: Record<string, Resource>;
}

interface Resource {
  mime: string;
  data: string;
  pieces: string[];
  blank_lines: number;
  needs: string[];
  problems: string[];
}

/** See `sandbox.rs`, as for `FromApp`. */
interface Launch {
  /** A page, or the module of `run_js`. */
  path: string;
  hash: string;
  stored: string;
}

type Level = "log" | "warn" | "error";

type FromApp =
  | { log: [Level, string] }
  | { pong: { view: number[]; content: number[] } }
  | { stored: string }
  | { open: { path: string; hash: string } }
  | "settled"
  | "leaving";

type Post = (message: FromApp) => void;
