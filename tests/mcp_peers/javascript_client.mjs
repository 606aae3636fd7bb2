// javascript_client.mjs NODE_MODULES MODE... < {"urls": [...], "command": [...]}: what the official client sees.
import { readFileSync } from "node:fs";

const [modules, ...modes] = process.argv.slice(2);
const given = JSON.parse(readFileSync(0, "utf8"));
const load = async (...paths) =>
  Object.assign(
    {},
    ...(await Promise.all(paths.map((path) => import(`${modules}/@modelcontextprotocol/${path}`)))),
  );

async function look(mode, overHttp) {
  const isOlder = mode === "1.x";
  const sdk = isOlder
    ? await load(
        ...["client/index", "client/stdio", "client/streamableHttp", "types"].map(
          (name) => `sdk/dist/esm/${name}.js`,
        ),
      )
    : await load("client/dist/index.mjs", "client/dist/stdio.mjs");
  const transport = overHttp
    ? new sdk.StreamableHTTPClientTransport(new URL(given.urls.pop()))
    : new sdk.StdioClientTransport({
        command: given.command[0],
        args: given.command.slice(1),
        env: given.env,
      });
  const client = new sdk.Client(
    { name: "test", version: "1" },
    isOlder ? {} : { versionNegotiation: { mode } },
  );
  const notification = isOlder ? sdk.ToolListChangedNotificationSchema : "notifications/tools/list_changed";
  const changed = new Promise((resolve) => client.setNotificationHandler(notification, resolve));
  const call = (name, values = {}) => client.callTool({ name, arguments: values });
  const seen = {};

  if (isOlder) {
    const remember = transport.setProtocolVersion?.bind(transport);
    transport.setProtocolVersion = (version) => {
      seen.version = version;
      remember?.(version);
    };
  }
  await client.connect(transport);
  seen.version ??= client.getNegotiatedProtocolVersion();
  if (mode === "auto") {
    await client.listen({ toolsListChanged: true });
  } else {
    await client.ping();
    await client.setLoggingLevel("info");
  }
  seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
  const echoes = await Promise.all([..."aé\n"].map((text) => call("notes_echo", { text })));
  seen.echoes = echoes.map((echo) => echo.content[0].text);
  seen.picture = (await call("notes_picture")).content;
  seen.refused = (await call("vault_list")).isError;
  await call("notes_add", { text: "open up" });
  await changed;
  seen.unlocked = (await call("vault_list")).content[0].text;
  await client.close();
  return seen;
}

for (const mode of modes) {
  for (const overHttp of [true, false]) {
    console.log(JSON.stringify(await look(mode, overHttp)));
  }
}
