-- A short cut ahead of acquire.lua, for a name that nobody holds or waits for. Defining the functions that
-- the other cases need costs a third of the script's time.
if ARGV[5] == '0' and call('exists', name, queue, vanished) == 0 then
  local now = microseconds()
  local fence, last = record_fence(now, now)
  -- A holder from under 200 ms ago doesn't listen yet, so there is nobody to ask. A Redlock's fence tells no such time.
  local free = last and not ARGV[9] and now >= last and now - last < 200000
  if not free then
    local holders = tonumber(redis.pcall(PUBLISH, held_channel(), '')) or 0
    free = holders == 0 and (last or (tonumber(redis.pcall(PUBLISH, waiters_channel(), '0')) or 0) == 0)
  end
  if free then
    call('hset', name, ARGV[1], '1', HOLDER, describe(fence, now, ARGV[6]))
    call('pexpire', name, ARGV[3])
    return fence
  end
  -- The next script must not take this for a grant.
  if last then call('set', KEYS[3], int(last), 'keepttl') else call('del', KEYS[3]) end
end
