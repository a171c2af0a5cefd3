-- Ahead of acquire.lua on a Redlock's server, where nobody queues: keeps a free name for the waiter that has waited
-- longest, so that rivals who are nearer can't starve it. KEYS[4]: the dibs. ARGV[9]: the waiter's ticket, which is
-- the same on every server, or 0 if it has not waited long. ARGV[10]: that ticket, however long it has waited.
-- ARGV[11]: '1' if the caller holds a majority already, so that it is the holder who listens here.
do
  local dibs, ticket = KEYS[4], tonumber(ARGV[9])
  -- Its waiters leave no key, so without a last fence the end of a long hold would look like a flush.
  if call('exists', name, vanished) > 0 and call('pttl', KEYS[3]) < 10000 and call('pexpire', KEYS[3], '60000') == 0 then
    redis.pcall('set', KEYS[3], '0', 'px', '60000')
  end
  local first = tonumber(call('hget', dibs, 'ticket'))
  if ticket > 0 and ticket <= (first or ticket) then
    call('hset', dibs, 'ticket', ARGV[9])
    call('pexpire', dibs, '6000') -- until its next look
  elseif first and ARGV[11] ~= '1' and call('exists', name) == 0 then
    local left = math.min(call('pttl', dibs), 1000) -- all that it costs if that waiter is dead
    call('pexpire', dibs, int(left))
    return {'nothing', left, microseconds(), 0, false, false, 0, 0, -1}
  end
end
