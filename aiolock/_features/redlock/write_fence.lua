-- Records a Redlock's fence here, if `owner` has the lock here. Replies 'held' or 'gone'.
-- Any later majority includes a server that did, so its fence is higher whatever the clocks say.
local owner, fence = unpack(ARGV)
-- uses: base, fence
if type(redis.pcall('hget', name, owner)) ~= 'string' then return 'gone' end
record_fence(tonumber(fence), microseconds(), true)
call('hset', name, HOLDER, fence .. call('hget', name, HOLDER):match(' .*'))
return 'held'
