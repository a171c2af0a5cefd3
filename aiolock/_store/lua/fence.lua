-- KEYS[3]: the last fence. Records a fence, or the next one above the last if `exact` is false, and returns it
-- and the last.
local function record_fence(fence, now, exact)
  local last = tonumber(call('set', KEYS[3], int(fence), 'px', '60000', 'get'))
  if last and last >= fence then fence = exact and last or last + 1 end
  -- Keep it until the clock is a minute past it.
  if fence > now then call('set', KEYS[3], int(fence), 'px', int(60000 + math.ceil((fence - now) / 1000))) end
  return fence, last
end

-- A Redlock's waiters are in no queue.
local function waiters_channel() return ARGV[9] and redisson_channel() or queue end

local function describe(fence, now, who)
  return string.format('%.0f %.0f ', fence, math.floor(now / 1000)) .. who
end
