-- Checks every answer. In the body, @ becomes a new number and % one of five hundred.
local body, expected, forbidden, sent = os.getenv("BODY"), os.getenv("EXPECT"), os.getenv("FORBID"), 0
local run = os.getenv("RUN")
local threads = {}
wrong = 0
wrk.method = os.getenv("METHOD")

function setup(thread)
  threads[#threads + 1] = thread
end

function request()
  sent = sent + 1
  local distinct = body:gsub("@", run .. "-" .. sent)
  if wrk.method == "GET" then
    return wrk.format(nil, wrk.path .. "?" .. distinct)
  end
  return wrk.format(nil, nil, nil, (distinct:gsub("%%", tostring(sent % 500))))
end

function response(status, _, answer)
  local leaked = forbidden ~= "" and answer:find(forbidden, 1, true)
  if status ~= 200 or leaked or not answer:find(expected, 1, true) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.timeout + threads[1]:get("wrong")
  io.write(string.format(
    '\n{"rate": %f, "errors": %d, "median_ms": %f, "max_ms": %f}\n',
    summary.requests / summary.duration * 1e6, errors, latency:percentile(50) / 1e3, latency.max / 1e3
  ))
end
