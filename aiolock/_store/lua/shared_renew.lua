-- Renews one entry of a read-write lock or a semaphore (see shared.lua), after renew_base.lua.
-- KEYS[2]: the index of expiries.lua. It is left out while the slot migrates, and is then built anew.
local expiry, mode, stored_count, about = stored:match('^(%d+) (%S+) (%d+) (.*)')
local time = redis.call('time')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if not expiry or stored_count == '0' or tonumber(expiry) < now then return gone() end
if ttl == 0 and count == '0' then return 1 end

expiry = tonumber(expiry)
if ttl > 0 then expiry = math.max(math.min(expiry, now + math.max(usual, longest_in(about))), now + ttl) end
if ttl > usual then about = extended(about, ttl) end
expiry = string.format('%.0f', expiry)
local last = string.format('%.0f', math.max(tonumber(expiry), now + redis.call('pttl', name)))
-- The key's TTL first: once a script has written, a full server lets it go on.
redis.call('pexpireat', name, last)
redis.call('hset', name, owner, expiry .. ' ' .. mode .. ' ' .. (count == '0' and stored_count or count) .. ' ' .. about)
if not KEYS[2] then
  redis.call('hdel', name, 'aiolock:indexed')
elseif redis.call('hget', name, 'aiolock:indexed') then
  redis.call('zadd', KEYS[2], 'xx', expiry, owner)
  redis.call('pexpireat', KEYS[2], last)
end
return 1
