// Loaded before a Node client. Every TLS connection goes to the gateway, and nowhere else.
const tls = require("node:tls");

const connect = tls.connect;
exports.strays = [];
tls.connect = (options, ...rest) => {
  if (!["google.serper.dev", "api.tavily.com"].includes(options.host)) exports.strays.push(options.host);
  const gateway = { host: "127.0.0.1", port: Number(process.env.GATEWAY_TLS_PORT) };
  return connect({ ...options, servername: options.host, ...gateway }, ...rest);
};
