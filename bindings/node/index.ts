/// <reference lib="esnext.disposable" preserve="true" />

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { Readable } from "node:stream";
import { types } from "node:util";

/** How to open a store. */
export interface Options {
  /** What a store in memory starts from: a snapshot, or any other file that `gluestore import` reads. It is loaded once in a process. */
  snapshot?: string;
  /** Refuse, fold and page as AWS does. */
  strict?: boolean;
  /** The catalog's account. The default is 123456789012. */
  account?: string;
  /** The catalog's region. The default is us-east-1. */
  region?: string;
  /** A branch to work on, in place of `main`. */
  branch?: string;
  /** Never change the file. */
  readOnly?: boolean;
  /** How many seconds a write waits for one of another process. The default is 10. */
  busyTimeout?: number;
  /** The file of keys that encrypt connection passwords. The default is the store's path and `.keys`. */
  keys?: string;
  /** Folders or `s3://bucket/prefix` for Iceberg metadata. New tables go in the first. */
  warehouse?: string[];
  /** Folders, `s3://bucket/prefix` or `s3://bucket=FOLDER` that `StartCrawler` may read. */
  data?: string[];
}

/** What the AWS SDK gives a handler. */
export interface HttpRequest {
  path: string;
  headers: Record<string, string>;
  body?: unknown;
}

/** What a client of the AWS SDK v3 takes as `requestHandler`. */
export interface RequestHandler {
  handle(
    request: HttpRequest,
    options?: { abortSignal?: { aborted: boolean; addEventListener?: unknown } },
  ): Promise<{ response: { statusCode: number; headers: Record<string, string>; body: unknown } }>;
  updateHttpClientConfig(): void;
  httpHandlerConfigs(): Record<string, never>;
}

/** All that a client of the AWS SDK v3 needs to call a store. */
export interface ClientConfig {
  region: string;
  credentials: { accessKeyId: string; secretAccessKey: string };
  endpoint: string;
  requestHandler: RequestHandler;
}

/** An open store. Calls run in threads of their own, and a write is durable when its promise is fulfilled. */
export interface Store extends AsyncDisposable {
  /** Answers one request to Glue or Lake Formation. The answer is Glue's JSON, so its times are seconds since the epoch. */
  call<Answer = Record<string, unknown>>(operation: string, request?: object): Promise<Answer>;
  /** For `new GlueClient({ region, credentials, requestHandler })`. The client's region chooses the catalog. */
  readonly requestHandler: RequestHandler;
  /** For `new GlueClient(store.clientConfig)`: the handler, the store's region and dummy keys. */
  readonly clientConfig: ClientConfig;
  /** Waits for the calls under way, and closes the store. */
  close(): Promise<void>;
}

/** A call that was refused or failed. */
export class GluestoreError extends Error {
  override readonly name: string = "GluestoreError";

  constructor(
    /** Glue's name for it, such as `EntityNotFoundException`. Where Glue has none, it is the store's own, such as `Damaged`. */
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

interface Reply {
  statusCode: number;
  headers: Record<string, string>;
  body: Buffer;
}

interface Request {
  path: string;
  target?: string;
  authorization?: string;
  members?: string[];
}

interface Abort {
  trigger(): void;
}

interface Handle {
  address(): [string, string];
  send(request: Request, body: Uint8Array, abort?: Abort): Promise<Reply>;
  close(): Promise<void>;
}

function load(): { Handle: new (path: string | undefined, options: string) => Handle; Abort: new () => Abort } {
  const platform = `${process.platform}-${process.arch}`;
  const file = join(__dirname, `gluestore.${platform}.node`);
  if (!existsSync(file)) throw new Error(`this package of gluestore was not built for ${platform}; run npm pack there`);
  return createRequire(__filename)(file);
}

const native = load();

function errorIn(json: string): GluestoreError {
  const { __type, Message } = JSON.parse(json) as { __type: string; Message: string };
  return new GluestoreError(__type, Message);
}

/** The native module puts Glue's JSON in the message of its errors. */
function rethrow(error: unknown): never {
  const message = (error as Error).message;
  throw message.startsWith("{") ? errorIn(message) : error;
}

/** Writes times and bytes as Glue's JSON has them. */
function plain(this: Record<string, unknown>, name: string, value: unknown): unknown {
  const original = this[name];
  if (types.isDate(original)) return original.getTime() / 1000;
  return types.isUint8Array(original) ? Buffer.from(original).toString("base64") : value;
}

function header(request: HttpRequest, name: string): string | undefined {
  return Object.entries(request.headers).find(([own]) => own.toLowerCase() === name)?.[1];
}

function storeOn(handle: Handle): Store {
  const running = new Set<Promise<unknown>>();

  async function send(request: Request, body: unknown, abort?: Abort): Promise<Reply> {
    const reply = handle.send(request, types.isUint8Array(body) ? body : Buffer.from((body ?? "") as string), abort);
    running.add(reply);
    return reply.catch(rethrow).finally(() => running.delete(reply));
  }

  const requestHandler: RequestHandler = {
    async handle(request, options) {
      const signal = options?.abortSignal as Partial<AbortSignal> | undefined;
      const aborted = (): Error => Object.assign(new Error("Request aborted"), { name: "AbortError" });
      if (signal?.aborted) throw aborted();
      const abort = signal && new native.Abort();
      const trigger = (): void => abort?.trigger();
      signal?.addEventListener?.("abort", trigger);
      const [target, authorization] = [header(request, "x-amz-target"), header(request, "authorization")];
      const reply = await send({ path: request.path, target, authorization }, request.body, abort).finally(() =>
        signal?.removeEventListener?.("abort", trigger),
      );
      // A write that was stored before it could be stopped is still reported.
      if (signal?.aborted && reply.statusCode !== 200) throw aborted();
      return { response: { ...reply, body: Readable.from([reply.body]) } };
    },
    updateHttpClientConfig(): void {},
    httpHandlerConfigs: () => ({}),
  };

  async function close(): Promise<void> {
    while (running.size > 0) await Promise.allSettled(running);
    await handle.close().catch(rethrow);
  }

  const [account, region] = handle.address();
  return {
    async call<Answer>(operation: string, request: object = {}): Promise<Answer> {
      const reply = await send(
        { path: "/", target: operation, members: Object.keys(request) },
        JSON.stringify(request, plain),
      );
      if (reply.statusCode !== 200) throw errorIn(reply.body.toString());
      return JSON.parse(reply.body.toString()) as Answer;
    },
    requestHandler,
    clientConfig: {
      region,
      credentials: { accessKeyId: account, secretAccessKey: "unused" },
      endpoint: "http://localhost",
      requestHandler,
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}

/** Opens or creates the store at `path`, or makes one in memory. */
export function open(path?: string, options?: Options): Store;
export function open(options: Options): Store;
export function open(first?: string | Options, second?: Options): Store {
  const [path, options] = typeof first === "string" ? [first, second] : [undefined, first ?? second];
  // A URL would read as no options at all, and so as a store that is lost on exit.
  if (options !== undefined && (typeof options !== "object" || "href" in options || types.isUint8Array(options))) {
    throw new TypeError("open takes a path as a string, and then an object of options");
  }
  try {
    return storeOn(new native.Handle(path, JSON.stringify(options ?? {})));
  } catch (error) {
    rethrow(error);
  }
}
