-- The roll call, which finds out at one time every waiting client that has frozen or gone.
-- `called` is when, in microseconds. A client is 1 once it has tried since then, and 0 if it has missed a turn.
-- The same hash keeps `asked` and `yielded` for redisson.lua.
-- uses: base, channels
-- gives: called, asked, yielded, answer_of, mark, end_roll, call_roll
local times = call('hmget', roll, 'called', 'asked', 'yielded')
local called, asked, yielded = tonumber(times[1]), tonumber(times[2]), tonumber(times[3])

if called and called > microseconds() then called = nil end -- the clock has stepped back

local function answer_of(client) return called and call('hget', roll, client) end

local function mark(client, answer)
  if not called then return end
  call('hset', roll, client, answer)
  call('pexpire', roll, QUEUE_MS)
end

local function end_roll()
  called = nil
  call('del', roll)
end

local function call_roll()
  end_roll()
  called = microseconds()
  mark('called', int(called))
  publish(queue, '0') -- has each client's first waiter ask now
end
