-- Ends the wait for all vanished holders, known or not. See vanished.lua. Replies 'held' if it found any, else 'gone'.
-- uses: base, channels, audience, vanished
local now = microseconds()
local recorded = call('zrangebyscore', vanished, int(now), '+inf', 'limit', '0', '1')[1]
local vacant = call('exists', name) == 0
local heard = (recorded or vacant) and listeners(held_channel(), '?') or 0
if not recorded and heard <= (not noted('taken') and noted('silent') or 0) then
  if vacant then -- a hold that is too young to listen may yet try to record itself
    call('zrem', vanished, 'dismissed') -- once a script has written, a full server lets it go on
    note('dismissed', now)
  end
  return 'gone'
end
call('del', vanished)
note('dismissed', now)
if vacant and heard > 0 then note('silent', heard, MINUTE_MS) end
return 'held'
