// Loaded into the Firebase CLI, to keep a test's deploy on the test's own two ports.
const net = require("net");
const path = require("path");

const [standIn, discovery] = process.env.DEPLOY_TEST_PORTS.split(",").map(Number);

// Discovery finds port 8081 free and binds it only later, so it could get another run's functions.
const portfinder = require(require.resolve("portfinder", { paths: [path.dirname(process.argv[1])] }));
portfinder.getPortPromise = async () => discovery;

// A few addresses of the CLI are fixed, and no variable overrides them.
const { connect } = net.Socket.prototype;
net.Socket.prototype.connect = function (...args) {
  const { host, port } = args.flat()[0];
  if (!["127.0.0.1", "localhost"].includes(host) || ![standIn, discovery].includes(Number(port))) {
    console.log(`The deploy tried to leave the stand-in, for ${host}:${port}`);
    process.exit(99);
  }
  return connect.apply(this, args);
};
