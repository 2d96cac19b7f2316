import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import process from "node:process";
import { test } from "node:test";
import { setImmediate } from "node:timers";
import { fileURLToPath, URL } from "node:url";

import { Glue, GlueClient, paginateGetPartitions } from "@aws-sdk/client-glue";

import { open } from "../dist/index.js";

// Nothing listens there, so a request that left the process would fail.
process.env.AWS_ENDPOINT_URL = "http://127.0.0.1:9";
process.env.AWS_EC2_METADATA_DISABLED = "true";

const lake = fileURLToPath(new URL("../../../examples/lake.json", import.meta.url));
const folder = () => mkdtempSync(join(tmpdir(), "gluestore-"));
const credentials = { accessKeyId: "test", secretAccessKey: "test" };

test("a store in a file keeps what it acknowledged, also while it is being closed", async () => {
  const path = join(folder(), "lake.gluestore");
  const store = open(path);
  const calls = Array.from({ length: 40 }, (_, nth) =>
    store.call("CreateDatabase", { DatabaseInput: { Name: `d${nth}` } }),
  );
  await Promise.all([store.close(), store.close(), ...calls]);
  await assert.rejects(store.call("GetDatabases"), { message: /has been closed/ });
  await store.close();
  assert.equal((await open(path, { readOnly: true }).call("GetDatabases")).DatabaseList.length, 40);
});

test("errors have a code", async () => {
  await assert.rejects(open().call("GetDatabase", { Name: "lake" }), {
    name: "GluestoreError",
    code: "EntityNotFoundException",
  });
  await assert.rejects(open().call("GetDatabases", { maxResults: 1 }), { message: /maxResults/ });
  await assert.rejects(open().call("Nonsense"), { code: "UnknownOperationException" });
  const path = join(folder(), "notes.txt");
  writeFileSync(path, "These are not the pages of a store.");
  assert.throws(() => open(path), { code: "NotAStore" });
  assert.throws(() => open({ stirct: true }), { code: "InvalidInputException", message: /stirct/ });
  assert.throws(() => open(new URL("file:///lake.gluestore")), TypeError);
});

test("call takes a Date", async () => {
  const store = open({ snapshot: lake });
  await store.call("CreateTable", {
    DatabaseName: "lake",
    TableInput: { Name: "t", LastAccessTime: new Date(86400e3) },
  });
  assert.equal((await store.call("GetTable", { DatabaseName: "lake", Name: "t" })).Table.LastAccessTime, 86400);
});

test("the SDK pages, fails and chooses a catalog as over HTTP", async () => {
  const store = open({ snapshot: lake });
  const client = new GlueClient({ region: "us-east-1", credentials, requestHandler: store.requestHandler });
  const pages = [];
  for await (const page of paginateGetPartitions(
    { client, pageSize: 5 },
    { DatabaseName: "lake", TableName: "events" },
  )) {
    pages.push(page.Partitions.length);
  }
  assert.deepEqual(pages, [5, 5, 2]);
  const glue = new Glue(store.clientConfig);
  assert.ok((await glue.getTable({ DatabaseName: "lake", Name: "events" })).Table.CreateTime instanceof Date);
  await assert.rejects(glue.createDatabase({ DatabaseInput: { Name: "lake" } }), { name: "AlreadyExistsException" });
  assert.deepEqual((await new Glue({ ...store.clientConfig, region: "eu-west-1" }).getDatabases({})).DatabaseList, []);
  await glue.deleteDatabase({ Name: "lake" });
  assert.equal((await open({ snapshot: lake }).call("GetDatabases")).DatabaseList.length, 2);
});

test("the event loop turns during a call", async () => {
  const store = open({ snapshot: lake });
  const Columns = Array.from({ length: 50000 }, (_, nth) => ({ Name: `c${nth}`, Type: "int" }));
  let [turns, isDone] = [0, false];
  const call = store.call("CreateTable", {
    DatabaseName: "lake",
    TableInput: { Name: "wide", StorageDescriptor: { Columns } },
  });
  const turn = () => isDone || (turns++, setImmediate(turn));
  setImmediate(turn);
  await call.finally(() => (isDone = true));
  assert.ok(turns > 1);
});

test("the manual's example is examples/with_sdk.mjs, and runs", async () => {
  const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url), "utf8");
  const example = read("examples/with_sdk.mjs");
  assert.ok(read("docs/bindings.md").includes(example));
  const options = { cwd: new URL("..", import.meta.url), input: example.replace('"gluestore"', '"./dist/index.js"') };
  assert.equal(execFileSync(process.execPath, ["--input-type=module"], options).toString(), "lake\n");
});
