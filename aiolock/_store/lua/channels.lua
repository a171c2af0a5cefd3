-- Messages. A refusal must not abort the script, whose earlier writes would stay.
-- uses: base
-- gives: PUBLISH, publish, held_channel, redisson_channel
local PUBLISH = CLUSTER and redis.REDIS_VERSION and 'spublish' or 'publish'

-- Returns how many heard it, or nil if it is refused.
local function publish(channel, message) return tonumber(redis.pcall(PUBLISH, channel, message)) end

-- Channels know no db, so holders of the name in another one would hear it too.
local function held_channel() return queue .. ':held:' .. DB end

local function redisson_channel()
  return 'redisson_lock__channel:' .. (name:find('{', 1, true) and name or '{' .. name .. '}')
end
