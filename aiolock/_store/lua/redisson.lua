-- All that it takes to share a name with Redisson.
-- uses: base, channels, audience
-- gives: REDISSON_MODE, is_redisson_lock, yield_to_redisson, left_to_redisson

-- Its read-write lock takes a hash without a field `mode` as free. Format 1 skips a value that starts so.
local REDISSON_MODE = '- - 0 aiolock'

local function is_redisson_lock()
  local field = call('hlen', name) == 1 and call('hgetall', name)
  return field and #field[1] > 33 and field[1]:find('^[%x%-]+:%-?%d+$') and field[2]:find('^%d+$')
end

-- Its waiters are in no queue, and take the name only when it is free. So while our queue lasts, ask every 0.4 s
-- whether any listens, and if so leave the name free for a moment. Takes and returns when we last did each.
local function yield_to_redisson(asked, yielded, first_ticket)
  local now, since = microseconds(), asked or first_ticket
  if not since or (asked and math.abs(now - asked) < 400000) then return asked, yielded end
  asked = math.abs(now - since) < 400000 and since or now
  call('hset', roll, 'asked', int(asked))
  call('pexpire', roll, QUEUE_MS)
  if asked ~= now or (reach(redisson_channel(), '0') or 0) == 0 then return asked, yielded end
  call('hset', roll, 'yielded', int(now))
  return asked, now
end

-- The ms that are left of that moment, if any.
local function left_to_redisson(yielded)
  local left = yielded and math.ceil((yielded - microseconds()) / 1000) + 100 or 0
  if left > 0 and left <= 100 then return left end
end
