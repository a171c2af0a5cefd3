-- Starts every script that takes all of a name's keys. Only a shared lock has an index.
-- gives: call, int, microseconds, name, queue, last_fence, roll, vanished, index, HOLDER, TURN, KIND
-- gives: NOBODY, TURN_MS, QUEUE_MS
local call = redis.call
local name, queue, last_fence, roll, vanished, index = unpack(KEYS)
local HOLDER, TURN, KIND = 'aiolock:holder', 'aiolock:turn', 'aiolock:kind'
local NOBODY, TURN_MS = 'nobody', 2000 -- a reservation for it leaves room for no one; how long one lasts
local QUEUE_MS = '30000' -- how long the queue and the roll outlive their last waiter

-- Every number that a command takes as an integer goes through this: Redis 7.2.0 to 7.2.4 would write 1e+8.
local function int(number) return string.format('%.0f', number) end

local time -- read once, as newer servers stop the clock for a script anyway
local function microseconds()
  time = time or call('time')
  return time[1] * 1000000 + time[2]
end
