-- Checks and counts one request, atomically for all replicas. A count of 0 only reads.
-- Returns {requests today, its version, seconds to wait}. A wait of 0 admits, and -1 means that
-- the day is spent.
local day_key, minute_key, stretches_key = KEYS[1], KEYS[2], KEYS[3]
local now, count, per_minute, per_day, known, known_version, stretch = unpack(ARGV, 1, 7)
now, count, per_minute, per_day = tonumber(now), tonumber(count), tonumber(per_minute), tonumber(per_day)
known, known_version = tonumber(known), tonumber(known_version)

local used = tonumber(redis.call("GET", day_key))
local version = tonumber(redis.call("HGET", stretches_key, "version")) or 0
if not used or version < known_version then
  -- Redis has been flushed or has gone back to a snapshot. That must not be a fresh budget.
  used, version = math.max(used or 0, known), math.max(version, known_version)
end

-- A replica says what it served in each earlier stretch. Commands that it gave up on may have run.
for i = 8, #ARGV, 3 do
  local stored, heard = tonumber(redis.call("HGET", stretches_key, ARGV[i])) or 0, tonumber(ARGV[i + 1])
  local counted = math.abs(stored) > math.abs(heard) and stored or heard
  used, version = used + tonumber(ARGV[i + 2]) - counted, version + 1
  redis.call("HSET", stretches_key, ARGV[i], ARGV[i + 2])
end

local function minute_wait()
  local excess, seconds, counts = count - per_minute, {}, {}
  local fields = redis.call("HGETALL", minute_key)
  for i = 1, #fields, 2 do
    local second = tonumber(fields[i])
    -- A second in the future is from a clock that has since been corrected.
    if second <= now - 60 or second > now + 60 then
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
if wait == 0 and count ~= 0 then
  used, version = used + count, version + 1
  redis.call("HINCRBY", stretches_key, stretch, count)
  if per_minute >= 0 then
    redis.call("HINCRBY", minute_key, now, count)
    redis.call("EXPIRE", minute_key, 120)
  end
end
redis.call("SET", day_key, used, "EX", 2 * 86400)
redis.call("HSET", stretches_key, "version", version)
redis.call("EXPIRE", stretches_key, 2 * 86400)
return {used, version, wait}
