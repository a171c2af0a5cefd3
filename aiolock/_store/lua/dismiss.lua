-- Ends the wait for all vanished holders, known or not. See vanished.lua. Replies 'held' if there were any, else 'gone'.
-- uses: base, channels, audience, vanished
local now = microseconds()
local recorded = call('zrangebyscore', vanished, int(now), '+inf', 'limit', '0', '1')[1]
local vacant = call('exists', name) == 0
local heard = (recorded or vacant) and listeners(held_channel(), '?') or 0
if not recorded and heard <= (not noted('taken') and noted('silent') or 0) then return 'gone' end
call('del', vanished)
note('dismissed', now)
if vacant and heard > 0 then note('silent', heard, MINUTE_MS) end
return 'held'
