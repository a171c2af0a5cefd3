-- Ends what vote.lua keeps for `ticket`. Replies 'held' if there was such a thing, else 'gone'.
local ticket = unpack(ARGV)
-- uses: base, channels
local priority = KEYS[6]
if call('hget', priority, 'ticket') ~= ticket then return 'gone' end
call('del', priority)
if call('exists', name) == 0 then publish(redisson_channel(), '0') end
return 'held'
