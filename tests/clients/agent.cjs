// The npm client, with its default host and with the gateway's.
const { strays } = require("./loopback.cjs");
const { Serper } = require("serper");

async function ask(query) {
  const apiKey = process.env.SERPER_API_KEY;
  const unchanged = new Serper({ apiKey });
  const repointed = new Serper({ apiKey, basePath: process.env.GATEWAY_URL });
  return JSON.stringify([await unchanged.search(query), await repointed.news(query)]);
}

(async () => console.log(JSON.stringify({ mixed: await ask("mixed"), denied: await ask("denied"), strays })))();
