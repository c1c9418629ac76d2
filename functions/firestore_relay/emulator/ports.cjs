// Loaded into firebase-tools, which finds a port free and only later starts the Python process that binds it.
// Two functions or two suites that start together could get the same port, and so each other's requests.
// This reserves each port in the way of ports.py.
const { randomInt } = require("crypto");
const dgram = require("dgram");
const net = require("net");

const portfinder = require("module").createRequire(process.argv[1])("portfinder");
const RESERVED_MS = 300_000; // By then the process listens, or firebase-tools has given up on it.

const reserve = (port) =>
  new Promise((resolve) => {
    const reservation = dgram.createSocket("udp4").unref();
    setTimeout(() => reservation.close(), RESERVED_MS).unref();
    reservation.on("error", () => resolve(false)).bind(port, "127.0.0.1", () => resolve(true));
  });
const isFree = (port) =>
  new Promise((resolve) => {
    const server = net.createServer().on("error", () => resolve(false));
    server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
  });

portfinder.getPortPromise = async () => {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(11_000, 16_000);
    if ((await reserve(port)) && (await isFree(port))) return port;
  }
  throw new Error("No port from 11000 to 15999 is free on 127.0.0.1.");
};
