-- Messages. A refusal must not abort the script, whose earlier writes would stay.
-- uses: base
-- gives: publish, listeners, reach, held_channel
local PUBLISH = CLUSTER and redis.REDIS_VERSION and 'spublish' or 'publish'

-- Returns how many heard it, or nil if it is refused.
local function publish(channel, message) return tonumber(redis.pcall(PUBLISH, channel, message)) end

-- The same, but for those who listen to a pattern, and so also hear a channel that nobody uses.
local function listeners(channel, message)
  local heard = publish(channel, message)
  if not heard or heard == 0 or PUBLISH == 'spublish' then return heard end
  return heard - (publish(channel .. ':nobody', '') or 0)
end

-- The same, but nil also where some may be listening on another node.
local function reach(channel, message)
  local heard = listeners(channel, message)
  if PUBLISH == 'spublish' or not CLUSTER then return heard end
end

-- Channels know no db, so holders of the name in another one would hear it too.
local function held_channel() return queue .. ':held:' .. DB end
