-- Publishes, and returns how many heard it on this server, or nil if that is refused. Those who also hear a channel
-- that nobody uses listen to a pattern, and don't count.
local function listeners(channel, message)
  local heard = tonumber(redis.pcall(PUBLISH, channel, message))
  if not heard or heard == 0 or PUBLISH == 'spublish' then return heard end
  return heard - (tonumber(redis.pcall(PUBLISH, channel .. ':nobody', '')) or 0)
end
