-- Starts every script but the renewals. KEYS: the lock, its queue, those that the script names, and the set of
-- vanished.lua.
local call, name, queue, vanished = redis.call, KEYS[1], KEYS[2], KEYS[#KEYS]
local HOLDER, TURN, KIND = 'aiolock:holder', 'aiolock:turn', 'aiolock:kind'
local PUBLISH = CLUSTER and redis.REDIS_VERSION and 'spublish' or 'publish'

-- Every number that a command takes as an integer goes through this: Redis 7.2.0 to 7.2.4 would write 1e+8.
local function int(number) return string.format('%.0f', number) end

local function microseconds()
  local time = call('time')
  return time[1] * 1000000 + time[2]
end

-- Channels know no db, so holders of the name in another one would hear it too.
local function held_channel() return queue .. ':held:' .. DB end

local function redisson_channel()
  return 'redisson_lock__channel:' .. (name:find('{', 1, true) and name or '{' .. name .. '}')
end
