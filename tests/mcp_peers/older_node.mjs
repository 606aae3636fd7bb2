// The conformance tool imports fs.globSync, which came with Node 22, for a command that these tests do not use.
import fs from "node:fs";
import { register } from "node:module";

const source = (text) => `data:text/javascript,${encodeURIComponent(text)}`;
const patched = source(`
  export * from "node:fs";
  export { default } from "node:fs";
  export function globSync() { throw new Error("fs.globSync needs Node 22"); }
`);

if (!fs.globSync) {
  register(
    source(`
    export const resolve = (name, context, next) =>
      /^(node:)?fs$/.test(name) && context.parentURL?.includes("/conformance-")
        ? { url: ${JSON.stringify(patched)}, shortCircuit: true }
        : next(name, context);
  `),
  );
}
