// As vendors.py, for the Node clients.
require("./loopback.cjs");
const { spawn } = require("node:child_process");
const { createInterface } = require("node:readline");

const { GATEWAY_URL, PAGE, DENIED_PAGE } = process.env;

async function tavilyMcp(key, name, args) {
  const server = spawn("node", ["-r", "./loopback.cjs", "node_modules/tavily-mcp/build/index.js"], {
    cwd: __dirname,
    env: { ...process.env, TAVILY_API_KEY: key },
  });
  const send = (message) => server.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  send({ id: 1, method: "initialize", params: hello });
  send({ id: 2, method: "tools/call", params: { name, arguments: args } });
  for await (const line of createInterface(server.stdout)) {
    const { id, result, error } = line.startsWith("{") ? JSON.parse(line) : {};
    if (id !== 2) continue;
    server.kill();
    if (error || result.isError) throw new Error(JSON.stringify(error ?? result));
    return result;
  }
}

const clients = {
  tavily_js(apiKey) {
    const client = require("@tavily/core").tavily({ apiKey, apiBaseURL: `${GATEWAY_URL}/tavily` });
    return [() => client.search("fox"), (url) => client.extract([url])];
  },
  exa_js(key) {
    const client = new (require("exa-js").Exa)(key, `${GATEWAY_URL}/exa`);
    return [() => client.search("fox"), (url) => client.getContents([url])];
  },
  tavily_mcp: (key) => [
    () => tavilyMcp(key, "tavily_search", { query: "fox" }),
    (url) => tavilyMcp(key, "tavily_extract", { urls: [url] }),
  ],
};

const outcome = (promise) => promise.then(JSON.stringify, (error) => `raised ${error.constructor.name}: ${error.message}`);

(async () => {
  const make = clients[process.argv[2]];
  const [search, read] = make("key-agent");
  const got = { search: await outcome(search()), read: await outcome(read(PAGE)) };
  got.denied = await outcome(read(DENIED_PAGE));
  for (const key of ["wrong", "spent", "barred"]) got[key] = await outcome(make(`key-${key}`)[0]());
  console.log(JSON.stringify(got));
})();
