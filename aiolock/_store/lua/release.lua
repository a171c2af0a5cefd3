-- Removes whatever `owner` has (a hold, a turn, a place in the queue) and passes the name on.
-- A hold that is younger than `min_hold` ms stays for the rest of that time. Replies 'held' if it was one, else 'gone'.
local owner, mode, min_hold = unpack(ARGV)
-- uses: base, channels

-- A short cut for a mutex that nobody of ours waits for.
local alone = not min_hold and call('exists', queue, vanished) == 0
if alone and not SHARED and type(redis.pcall('hget', name, owner)) == 'string' then
  call('del', name, roll)
  publish(redisson_channel(), '0')
  publish(queue .. ':left', '0')
  return 'held'
end

-- The same for a permit or a read.
-- uses: KIND
if alone and SHARED then
  open()
  if not reserved(owner) and remove(owner) then
    publish(queue .. ':left', '0')
    return 'held'
  end
end

-- uses: leaving
min_hold = tonumber(min_hold or '')
local held = leave(owner, mode, min_hold)
forget_vanished(owner)
if pass_on(held, min_hold) then wake_redisson() end
return held and 'held' or 'gone'
