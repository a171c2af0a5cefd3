-- What the kinds of lock, the roll call and the queue share.
local NOBODY = 'nobody' -- a reservation for it leaves room for no one
local TURN_MS = 2000 -- how long a reservation lasts
local QUEUE_MS = '30000' -- how long either outlives its last waiter

-- By the version digit of the uuid that an owner starts with.
local function is_format_2(owner) return owner:sub(15, 15) == '8' end

-- A refusal must not abort the script.
local function publish(channel, message) redis.pcall(PUBLISH, channel, message) end

-- As publish(). Returns how many heard it, or nil where they may be listening on another node.
local function reach(channel, message)
  local heard = listeners(channel, message)
  if PUBLISH == 'spublish' or not CLUSTER then return heard end
end
