-- Checks and counts one request, atomically for all replicas. A count of 0 only reads.
-- Returns {requests today, seconds to wait}: a wait of 0 admits, and -1 means the day is spent.
local day_key, minute_key = KEYS[1], KEYS[2]
local now, count, per_minute, per_day, unshared, known = unpack(ARGV)
now, count, per_minute, per_day = tonumber(now), tonumber(count), tonumber(per_minute), tonumber(per_day)

local used = tonumber(redis.call("GET", day_key))
if not used then
  -- Redis may have come back empty. What the replica knows must not become a fresh budget.
  used = tonumber(known)
elseif tonumber(unshared) ~= 0 then
  used = math.max(used + tonumber(unshared), tonumber(known))
end

local function minute_wait()
  local excess, seconds, counts = count - per_minute, {}, {}
  local fields = redis.call("HGETALL", minute_key)
  for i = 1, #fields, 2 do
    local second = tonumber(fields[i])
    if second <= now - 60 then
      redis.call("HDEL", minute_key, fields[i])
    else
      seconds[#seconds + 1], counts[second] = second, tonumber(fields[i + 1])
      excess = excess + counts[second]
    end
  end
  if excess <= 0 then return 0 end
  table.sort(seconds)
  for _, second in ipairs(seconds) do
    excess = excess - counts[second]
    if excess <= 0 then return second + 60 - now end
  end
  return 60
end

local wait = 0
if count > 0 and per_day >= 0 and used + count > per_day then
  wait = -1
elseif count > 0 and per_minute >= 0 then
  wait = minute_wait()
end
if wait == 0 then
  used = used + count
  if per_minute >= 0 then
    redis.call("HINCRBY", minute_key, now, count)
    redis.call("EXPIRE", minute_key, 120)
  end
end
redis.call("SET", day_key, used, "EX", 2 * 86400)
return {used, wait}
