// E2B's JavaScript SDK against Rollcage. test_e2b_sdks.py runs this, and names the module in SDK_MODULE.
import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

const e2b = await import(process.env.SDK_MODULE);
const { Sandbox } = e2b;
const isNewest = process.env.SDK_AGE === "newest";

function check(name, body, options = {}) {
  test(name, { timeout: 60_000 }, async () => {
    const box = await Sandbox.create(options);
    try {
      await body(box);
    } finally {
      await box.kill();
    }
  });
}

async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 1500);
    await sleep(20);
  }
}

// Waits for the connection to close: killing a sandbox resets the answers that it has not finished.
async function statusOf(options) {
  let status;
  await once(
    http.get(options, (answer) => (status = answer.resume().statusCode)),
    "close",
  );
  return status;
}

const output = async (box, command, options) => (await box.commands.run(command, options)).stdout.trim();

check(
  "commands give their output and status",
  async (box) => {
    assert.equal(
      await output(box, "echo $A $B $USER é; pwd", { envs: { B: "2" } }),
      "1 2 user é\n/home/user",
    );
    assert.equal(await output(box, "whoami", { user: "root" }), "root");
    await assert.rejects(box.commands.run("echo bad >&2; exit 3"), { exitCode: 3, stderr: "bad\n" });
    await assert.rejects(box.commands.run("sleep 100", { timeoutMs: 300 }), e2b.TimeoutError);
    const numbers = [...Array(40).keys()].map(String);
    assert.deepEqual(await Promise.all(numbers.map((n) => output(box, `echo ${n}`))), numbers);
  },
  { envs: { A: "1" } },
);

check("a background command is listed, fed, rejoined and killed", async (box) => {
  const first = await box.commands.run("cat", { background: true, stdin: true });
  await first.disconnect();
  assert.deepEqual(
    (await box.commands.list()).map((info) => info.pid),
    [first.pid],
  );
  const again = await box.commands.connect(first.pid);
  await box.commands.sendStdin(first.pid, "one");
  if (isNewest) {
    const input = box.commands.streamInput(first.pid);
    await input.send(" two");
    await input.close();
  }
  await box.commands.closeStdin(first.pid);
  assert.equal((await again.wait()).stdout, isNewest ? "one two" : "one");
  const sleeper = await box.commands.run("sleep 100", { background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), { exitCode: -1 });
  assert.equal(await box.commands.kill(sleeper.pid), false);
});

check("a terminal is resized", async (box) => {
  const screen = [];
  const terminal = await box.pty.create({ cols: 80, rows: 24, onData: (bytes) => screen.push(bytes) });
  await box.pty.resize(terminal.pid, { cols: 120, rows: 40 });
  await box.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(Buffer.concat(screen).toString(), /40 120\r\n/);
});

check("files come back as they were written", async (box) => {
  const noise = randomBytes(2 << 20);
  for (const options of [{}, { gzip: true }, { useOctetStream: true }]) {
    assert.equal((await box.files.write("a/data", new Blob([noise]), options)).path, "/home/user/a/data");
    assert.ok(noise.equals(await box.files.read("a/data", { format: "bytes" })));
  }
  await box.files.write("streamed", new Blob([noise]).stream());
  const stream = await box.files.read("streamed", { format: "stream" });
  assert.ok(noise.equals(Buffer.from(await new Response(stream).arrayBuffer())));
  await box.files.write("empty", "");
  assert.equal(await box.files.read("empty"), "");
  const names = ["a b", 'quo"te', "back\\slash", "ünï/cödé"];
  await box.files.write(names.map((path) => ({ path, data: path })));
  assert.deepEqual(await Promise.all(names.map((name) => box.files.read(name))), names);
});

check("entries are described, listed, moved and removed", async (box) => {
  assert.deepEqual(
    [await box.files.makeDir("top/inner"), await box.files.makeDir("top/inner")],
    [true, false],
  );
  await box.files.write("top/inner/file", "12345", { metadata: { kind: "note" } });
  const { size, type, owner, metadata } = await box.files.getInfo("top/inner/file");
  assert.deepEqual([size, type, owner, metadata], [5, "file", "user", { kind: "note" }]);
  assert.deepEqual(
    (await box.files.list("top", { depth: 2 })).map((entry) => entry.name),
    ["inner", "file"],
  );
  assert.equal((await box.files.rename("top", "moved")).type, "dir");
  await box.files.remove("moved");
  assert.equal(await box.files.exists("moved"), false);
  await assert.rejects(box.files.read("moved"), e2b.FileNotFoundError);
  await assert.rejects(
    box.files.watchDir("moved", () => {}),
    e2b.FileNotFoundError,
  );
});

check("signed URLs need no headers", async (box) => {
  const form = new FormData();
  form.append("file", new Blob(["signed"]), "ignored");
  assert.equal((await fetch(await box.uploadUrl("a b"), { method: "POST", body: form })).status, 200);
  const url = await box.downloadUrl("a b", { useSignatureExpiration: 60 });
  assert.equal(await (await fetch(url)).text(), "signed");
});

check("a watch streams changes", async (box) => {
  const events = [];
  await box.files.makeDir("watched/below");
  const watch = await box.files.watchDir("watched", (event) => events.push(event), { recursive: true });
  await box.commands.run("echo x > watched/below/file; rm watched/below/file");
  await until(() => events.length >= 3);
  await watch.stop();
  assert.deepEqual(
    events.map((event) => event.type),
    ["create", "write", "remove"],
  );
  assert.equal(events[0].name, "below/file");
});

check("git and metrics", async (box) => {
  await box.git.init("work", { initialBranch: "main" });
  await box.files.write("work/file", "text");
  await box.git.add("work");
  await box.git.commit("work", "first", { authorName: "A", authorEmail: "a@example.org" });
  assert.equal((await box.git.status("work")).isClean, true);
  assert.ok((await box.getMetrics()).at(-1).diskUsed > 0);
});

check("a sandbox ends at its timeout, and says so to a command", async (box) => {
  const sleeper = await box.commands.run("sleep 100", { background: true });
  await box.setTimeout(1000);
  await assert.rejects(sleeper.wait(), /killed or reached its end of life/);
  assert.equal(await box.isRunning(), false);
  await assert.rejects(Sandbox.connect(box.sandboxId), e2b.SandboxNotFoundError);
  await assert.rejects(box.commands.run("true"), /was not found|not running anymore/);
});

check(
  "a sandbox is paused, by a call or at its timeout",
  async (box) => {
    await box.files.write("state", "kept");
    assert.deepEqual([await box.pause(), await box.pause()], [true, false]);
    await box.connect({ timeoutMs: 1000 });
    await until(async () => (await box.getInfo()).state === "paused");
    assert.equal(await (await Sandbox.connect(box.sandboxId)).files.read("state"), "kept");
  },
  { lifecycle: { onTimeout: "pause" } },
);

check("snapshots and forks are listed by their metadata", async (box) => {
  const metadata = { "a key&": `${randomUUID()} 100% a+b=é` };
  await box.files.write("state", "kept");
  const { snapshotId } = await box.createSnapshot();
  assert.deepEqual(
    (await box.listSnapshots().nextItems()).map((each) => each.snapshotId),
    [snapshotId],
  );
  const copy = await Sandbox.create(snapshotId, { metadata });
  const family = [copy, ...(await copy.fork({ count: 2 }))];
  const pages = Sandbox.list({ query: { metadata, state: ["running", "paused"] }, limit: 2 });
  const found = [...(await pages.nextItems()), ...(await pages.nextItems())];
  assert.deepEqual(found.map((info) => info.sandboxId).sort(), family.map((each) => each.sandboxId).sort());
  for (const each of family) {
    assert.equal(await each.files.read("state"), "kept");
    await each.kill();
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
});

check(
  "network options and getHost",
  async (box) => {
    const probe = "for host in a b; do curl -so /dev/null $host.example && echo $host; done; true";
    assert.equal(await output(box, probe), "a");
    await box.updateNetwork({ allowInternetAccess: false });
    assert.equal(await output(box, probe), "");
    await assert.rejects(box.updateNetwork({ denyOut: ["44.0.0.1"] }), /only some addresses/);

    await box.commands.run("python3 -m http.server -b 127.0.0.1 8000", { background: true });
    const host = box.getHost(8000);
    const options = { host: "127.0.0.1", port: host.split(":")[1], headers: { host }, agent: false };
    await until(async () => (await statusOf(options)) === 200);
  },
  { network: { allowOut: ["a.example"], denyOut: [e2b.ALL_TRAFFIC] } },
);
