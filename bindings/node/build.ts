// Builds the native module for this platform, and puts it beside index.js. An argument names a library that is already built.

import { execFileSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { join } from "node:path";

interface Message {
  target?: { name: string };
  filenames?: string[];
}

function build(): string {
  const flags = ["build", "--release", "--locked", "--message-format", "json-render-diagnostics"];
  const output = execFileSync("cargo", flags, {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
    maxBuffer: 1 << 28,
  });
  const messages = output
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as Message);
  const library = messages.find((message) => message.target?.name === "gluestore_node")?.filenames?.[0];
  if (library === undefined) throw new Error("Cargo built no library");
  return library;
}

copyFileSync(process.argv[2] ?? build(), join(__dirname, `gluestore.${process.platform}-${process.arch}.node`));
