// The npm client with its default host. TLS connections go to the gateway, and nowhere else.
const tls = require("node:tls");

const connect = tls.connect;
const strays = [];
tls.connect = (options, ...rest) => {
  if (options.host !== "google.serper.dev") strays.push(options.host);
  const gateway = { host: "127.0.0.1", port: Number(process.env.GATEWAY_TLS_PORT) };
  return connect({ ...options, servername: options.host, ...gateway }, ...rest);
};

const { Serper } = require("serper");

async function ask(query) {
  const apiKey = process.env.SERPER_API_KEY;
  const unchanged = new Serper({ apiKey });
  const repointed = new Serper({ apiKey, basePath: process.env.GATEWAY_URL });
  return JSON.stringify([await unchanged.search(query), await repointed.news(query)]);
}

(async () => console.log(JSON.stringify({ mixed: await ask("mixed"), denied: await ask("denied"), strays })))();
