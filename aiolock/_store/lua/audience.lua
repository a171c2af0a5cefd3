-- Messages whose hearers are counted.
-- uses: channels
-- gives: listeners, reach

-- As publish(), less those who listen to a pattern, and so also hear a channel that nobody uses.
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
