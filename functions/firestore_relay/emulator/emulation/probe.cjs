// Loaded into firebase-tools, which has no API that tells whether an event or a task is pending.
// It reaches into its internals, and pins/package-lock.json pins their version.
const http = require("http");
const path = require("path");
require("../ports.cjs");

const emulator = (name) => require(path.join(path.dirname(process.argv[1]), "../emulator", name));
const wrap = ({ prototype }, method, around) => {
  const original = prototype[method];
  prototype[method] = function (...args) {
    return around(this, () => original.apply(this, args), ...args);
  };
};

const workQueues = new Set();
const taskQueues = new Set();
let functions;
let calls = 0;
let markers = 0;
let publishing = 0;
let muted = false;

wrap(emulator("functionsEmulator").FunctionsEmulator, "connect", (self, connect) => (functions = self) && connect());
wrap(emulator("workQueue").WorkQueue, "submit", (queue, submit) => workQueues.add(queue) && submit());
wrap(emulator("taskQueue").TaskQueue, "enqueue", (queue, enqueue) => taskQueues.add(queue) && enqueue());
wrap(emulator("eventarcEmulator").EventarcEmulator, "triggerEventFunction", (_, deliver) => {
  publishing++;
  return deliver().finally(() => publishing--);
});
wrap(emulator("functionsEmulator").FunctionsEmulator, "handleHttpsTrigger", (_, call, request, response) => {
  if (request.params.trigger_name === "firestore-relay-marker") {
    markers++;
  } else if (!muted) {
    calls++;
    return call();
  }
  response.sendStatus(204);
});

const pending = () => [
  ...[...workQueues].flatMap((queue) => [...queue.running, ...queue.getState().queuedWork]),
  ...[...taskQueues].filter((queue) => queue.isActive()).map((queue) => queue.key),
  ...(publishing ? ["a custom event"] : []),
];

// firebase-tools watches no .env file, and never removes a function that a reload no longer finds.
const reload = async () => {
  for (const backend of functions.staticBackends) await functions.loadTriggers(backend);
};
wrap(emulator("functionsEmulator").FunctionsEmulator, "discoverTriggers", async (self, discover, backend) => {
  const found = await discover();
  for (const [key, record] of Object.entries(self.triggers)) {
    if (record.backend === backend && !found.some(({ id }) => id === record.def.id)) delete self.triggers[key];
  }
  return found;
});

http
  .createServer(async (request, response) => {
    const what = request.url.slice(1);
    if (what === "reload") await reload();
    if (what === "muted") muted = request.method === "PUT";
    if (what === "hurry") for (const queue of taskQueues) queue.config.retryConfig.maxBackoffSeconds = 0.1;
    response.end(JSON.stringify({ calls, markers, pending: pending() }));
  })
  .listen(Number(process.env.FIRESTORE_RELAY_PROBE_PORT), "127.0.0.1")
  .unref();
